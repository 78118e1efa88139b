//! When a permission needs its next pass.

use jiff::Timestamp;
use lanyard_daemon::Next;
use std::time::Duration;

/// Timers stand still while a machine is suspended and ignore a corrected clock, so a long wait is taken in steps.
const RECHECK_EXPIRY_EVERY: Duration = Duration::from_secs(60);

/// When the next pass is due, unless something changes before.
#[derive(Default)]
pub struct Schedule {
    within: Option<Duration>,
    pub retry: bool,
}

impl Schedule {
    pub fn within(&mut self, wait: Duration) {
        self.within = Some(self.within.map_or(wait, |sooner| sooner.min(wait)));
    }

    pub fn at_expiry(&mut self, expiry: Timestamp) {
        let wait = Duration::try_from(expiry.duration_since(Timestamp::now())).unwrap_or_default();
        self.within(wait.min(RECHECK_EXPIRY_EVERY));
    }

    pub fn next(self) -> Next {
        match self.within {
            Some(wait) if self.retry => Next::RetryWithin(wait),
            Some(wait) => Next::After(wait),
            None if self.retry => Next::Retry,
            None => Next::Done,
        }
    }
}
