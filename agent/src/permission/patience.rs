//! How long a report is held back for something that most often passes in a moment.

use std::time::Duration;
use tokio::time::Instant;

/// Remembers since when a condition has held without a break.
#[derive(Default)]
pub struct Patience(Option<Instant>);

impl Patience {
    /// How much longer to wait, if the condition holds and has not yet done so for `limit`.
    pub fn remaining(&mut self, holds: bool, limit: Duration) -> Option<Duration> {
        self.0 = holds.then(|| self.0.unwrap_or_else(Instant::now));
        limit.checked_sub(self.0?.elapsed()).filter(|rest| !rest.is_zero())
    }

    pub fn is_waiting(&self) -> bool {
        self.0.is_some()
    }
}

#[tokio::test(start_paused = true)]
async fn it_runs_out_at_the_limit_and_starts_again_after_a_break() {
    let (mut patience, second) = (Patience::default(), Duration::from_secs(1));
    assert_eq!(patience.remaining(true, 2 * second), Some(2 * second));
    tokio::time::advance(second).await;
    assert_eq!(patience.remaining(true, 2 * second), Some(second));
    tokio::time::advance(second).await;
    assert_eq!(patience.remaining(true, 2 * second), None);
    assert_eq!(patience.remaining(false, 2 * second), None);
    assert_eq!(patience.remaining(true, 2 * second), Some(2 * second));
}
