//! Lines of progress, and waiting with one.

use crate::output;
use anyhow::bail;
use lanyard_daemon::errors::{code, describe};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Prints one line. A reader that has gone away does not stop the work half done.
pub fn say(text: impl std::fmt::Display) {
    let _ = output::line(output::printable(&text.to_string()));
}

pub enum Look {
    Done,
    /// What it is waiting for.
    Waiting(String),
}

/// Looks until done, and prints each new reason to wait. Returns the last reason if time runs out. An API server that
/// is away is one more reason to wait.
pub async fn watch_for(
    limit: Duration,
    step: &str,
    look: impl AsyncFn() -> anyhow::Result<Look>,
) -> anyhow::Result<Look> {
    let (start, mut said) = (Instant::now(), String::new());
    loop {
        let reason = match look().await {
            Ok(Look::Done) => return Ok(Look::Done),
            Ok(Look::Waiting(reason)) => reason,
            Err(error) if error.downcast_ref().is_some_and(|error| code(error).is_none_or(|code| code >= 500)) => {
                describe(error.as_ref())
            }
            Err(error) => return Err(error),
        };
        if reason != said {
            say(format_args!("[{step}] {reason}"));
        }
        if start.elapsed() >= limit {
            return Ok(Look::Waiting(reason));
        }
        said = reason;
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(200), Duration::from_secs(2))).await;
    }
}

/// As [`watch_for`], where running out of time is an error that ends with `remedy`.
pub async fn wait(
    limit: Duration,
    step: &str,
    remedy: &str,
    look: impl AsyncFn() -> anyhow::Result<Look>,
) -> anyhow::Result<()> {
    match watch_for(limit, step, look).await? {
        Look::Done => Ok(()),
        Look::Waiting(reason) => {
            bail!("not done after {} s: {}. {remedy}", limit.as_secs(), output::printable(&reason))
        }
    }
}
