//! How the renewal of one credential stands.

use crate::identity::{Failure, schedule::Schedule};
use jiff::Timestamp;
use std::time::Duration;
use tokio::time::Instant;

#[derive(Default)]
pub struct Renewal {
    /// Whether a CSR waits for its answer.
    is_open: bool,
    not_before: Option<Instant>,
    refusals: u32,
    failure: Option<Failure>,
}

impl Renewal {
    /// Zero if a renewal is due.
    pub fn wait(&self, schedule: &Schedule, hub_time: Timestamp, now: Instant) -> Duration {
        let until_due = Duration::try_from(schedule.due().duration_since(hub_time)).unwrap_or_default();
        let pause = self.not_before.map(|when| when.saturating_duration_since(now)).unwrap_or_default();
        until_due.max(pause)
    }

    pub fn record_open(&mut self, failure: Failure) {
        self.is_open = true;
        self.failure = if failure.is_transient() { None } else { Some(failure) };
    }

    /// Returns when to try again.
    pub fn record_refusal(&mut self, failure: Failure, schedule: &Schedule, now: Instant) -> Instant {
        let retry_at = now + schedule.retry_after(self.refusals);
        self.is_open = false;
        self.not_before = Some(retry_at);
        self.refusals = self.refusals.saturating_add(1);
        self.failure = Some(failure);
        retry_at
    }

    /// Why the hub refuses to renew.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// Why the credential has not been renewed yet, if a renewal was tried.
    pub fn obstacle(&self) -> Option<String> {
        match &self.failure {
            Some(failure) => Some(failure.message.clone()),
            None if self.is_open => Some("the hub has not answered the agent's CSR".to_owned()),
            None => None,
        }
    }
}
