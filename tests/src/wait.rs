//! Waiting on conditions.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

/// Long enough for a loaded machine; only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Repeats `check` until it succeeds. Its last error becomes the failure, so put the value that it saw there.
pub async fn eventually<T, F: Future<Output = Result<T>>>(what: &str, check: impl FnMut() -> F) -> Result<T> {
    within(PATIENCE, what, check).await
}

/// [`eventually`], with a limit of your own.
pub async fn within<T, F: Future<Output = Result<T>>>(
    limit: Duration,
    what: &str,
    mut check: impl FnMut() -> F,
) -> Result<T> {
    let start = Instant::now();
    let mut last = anyhow!("the check never finished");
    while let Some(left) = limit.checked_sub(start.elapsed()) {
        match tokio::time::timeout(left, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        tokio::time::sleep((start.elapsed() / 8).clamp(Duration::from_millis(25), Duration::from_millis(500))).await;
    }
    Err(last.context(format!("waited {limit:?} for: {what}")))
}

/// Fails if `check` fails at any time during `period`.
pub async fn consistently<F: Future<Output = Result<()>>>(
    period: Duration,
    what: &str,
    mut check: impl FnMut() -> F,
) -> Result<()> {
    let start = Instant::now();
    loop {
        check().await.with_context(|| format!("no longer true after {:.1?}: {what}", start.elapsed()))?;
        if start.elapsed() >= period {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
