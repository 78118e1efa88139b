//! Prints progress, also while waiting for a cluster.

use crate::output;
use anyhow::bail;
use lanyard_daemon::errors::{code, describe};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Prints one line. A closed stdout is ignored, so that it does not leave an installation half done.
pub fn say(text: impl std::fmt::Display) {
    let _ = output::line(output::printable(&text.to_string()));
}

pub enum Progress {
    Done,
    /// What it is waiting for.
    Waiting(String),
}

/// Polls until done, and prints each new reason to wait. Returns the last reason if time runs out. An API server that
/// cannot be reached is one more reason to wait.
pub async fn poll(
    limit: Duration,
    step: &str,
    check: impl AsyncFn() -> anyhow::Result<Progress>,
) -> anyhow::Result<Progress> {
    let (start, mut last_printed) = (Instant::now(), String::new());
    loop {
        let reason = match check().await {
            Ok(Progress::Done) => return Ok(Progress::Done),
            Ok(Progress::Waiting(reason)) => reason,
            Err(error) if error.downcast_ref().is_some_and(|error| code(error).is_none_or(|code| code >= 500)) => {
                describe(error.as_ref())
            }
            Err(error) => return Err(error),
        };
        if reason != last_printed {
            say(format_args!("[{step}] {reason}"));
        }
        if start.elapsed() >= limit {
            return Ok(Progress::Waiting(reason));
        }
        last_printed = reason;
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(200), Duration::from_secs(2))).await;
    }
}

/// As [`poll`], where running out of time is an error that ends with `remedy`.
pub async fn wait(
    limit: Duration,
    step: &str,
    remedy: &str,
    check: impl AsyncFn() -> anyhow::Result<Progress>,
) -> anyhow::Result<()> {
    match poll(limit, step, check).await? {
        Progress::Done => Ok(()),
        Progress::Waiting(reason) => {
            bail!("not done after {} s: {}. {remedy}", limit.as_secs(), output::printable(&reason))
        }
    }
}
