//! When the next pass starts.

use crate::identity::{Failure, request::SLOWEST_POLL};
use lanyard_api::identity::Reason;
use lanyard_daemon::retry::Backoff;
use std::time::Duration;
use tokio::time::Instant;

const LONGEST_SLEEP: Duration = Duration::from_hours(1);

pub struct Timer {
    wake_at: Instant,
    /// For a CSR that waits for its answer.
    polls: Backoff,
    retries: Backoff,
}

impl Timer {
    pub fn new(now: Instant) -> Self {
        Self { wake_at: now, polls: Backoff::up_to(SLOWEST_POLL), retries: Backoff::default() }
    }

    /// Forgets the last pass's deadlines.
    pub fn start_pass(&mut self, now: Instant) {
        self.wake_at = now + LONGEST_SLEEP;
    }

    pub fn wake_at(&self) -> Instant {
        self.wake_at
    }

    pub fn wake_by(&mut self, deadline: Instant) {
        self.wake_at = self.wake_at.min(deadline);
    }

    pub fn retry(&mut self, failure: &Failure, now: Instant) {
        let backoff = if failure.reason == Reason::Waiting { &mut self.polls } else { &mut self.retries };
        let delay = backoff.next_delay();
        self.wake_by(now + delay);
    }

    pub fn reset_backoff(&mut self) {
        *self = Self::new(self.wake_at);
    }
}
