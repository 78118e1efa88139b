//! Replacing a credential before it ends, and reporting its expiry.

use super::Keeper;
use crate::{
    context::CredentialReport,
    identity::{
        Failure,
        credential::Credential,
        request::Attempt,
        schedule::{Schedule, default_lifetime},
    },
};
use jiff::Timestamp;
use lanyard_daemon::metrics::register;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use std::{sync::LazyLock, time::Duration};
use tokio::time::Instant;

struct Metrics {
    expiry: Gauge,
    overdue: Gauge,
    renewals: Counter,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    expiry: register("credential_expiry_timestamp_seconds", "When the hub certificate expires; 0 for a token"),
    overdue: register("credential_renewal_overdue", "1 while the hub credential should have been renewed already"),
    renewals: register("credential_renewals", "Renewals of the hub credential"),
});

#[derive(Default)]
pub struct Renewal {
    attempt: Option<Attempt>,
    not_before: Option<Instant>,
    refusals: u32,
    /// Why the last attempt was refused.
    pub failure: Option<Failure>,
}

impl Keeper<'_> {
    pub(super) fn hub_time(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(self.clock_offset).unwrap_or(now)
    }

    fn schedule(&self) -> Option<Schedule> {
        let (Credential { proof, endpoint, .. }, notes) = (self.credential()?, &self.identity.notes);
        // A credential that came without its notes is renewed at once.
        let issued_at = notes.issued_at.unwrap_or(Timestamp::UNIX_EPOCH);
        let nominal = self.context.options.identity.credential_lifetime.unwrap_or(default_lifetime(proof.mode()));
        Some(Schedule {
            issued_at,
            ends_at: proof.expires_at().or_else(|| issued_at.checked_add(nominal).ok())?,
            seed: u64::from_str_radix(proof.digest().get(..16)?, 16).ok()?,
            ca_changed_at: notes.ca_changed_at,
            issuer_has_successor: proof.issuer_has_successor(&endpoint.ca),
        })
    }

    pub(super) async fn renew_if_due(&mut self) {
        let Some(schedule) = self.schedule() else { return };
        let left = Duration::try_from(schedule.due().duration_since(self.hub_time())).unwrap_or_default();
        let pause = self.renewal.not_before.map(|when| when.saturating_duration_since(Instant::now()));
        let wait = left.max(pause.unwrap_or_default());
        if !wait.is_zero() {
            return self.pace.wake_by(Instant::now() + wait);
        }
        match self.renew().await {
            Ok(()) => {
                self.renewal = Renewal::default();
                self.pace.start_over();
                self.pace.wake_by(Instant::now());
            }
            Err(failure) if self.renewal.attempt.is_some() && failure.leaves_request_open() => {
                self.pace.try_again(&failure);
                self.renewal.failure = (!failure.is_passing()).then_some(failure);
            }
            Err(failure) => {
                let when = Instant::now() + schedule.retry_after(self.renewal.refusals);
                let refusals = self.renewal.refusals.saturating_add(1);
                self.renewal = Renewal { attempt: None, not_before: Some(when), refusals, failure: Some(failure) };
                self.pace.wake_by(when);
            }
        }
    }

    async fn renew(&mut self) -> Result<(), Failure> {
        let Some(current) = self.credential().cloned() else { return Ok(()) };
        let (client, lifetime) = (self.context.hub.client(), self.context.options.identity.credential_lifetime);
        let attempt = match &mut self.renewal.attempt {
            Some(attempt) => attempt,
            none => none.insert(Attempt::renewal(client, &current, lifetime)?),
        };
        let issued = attempt.poll().await?;
        self.renewal.attempt = None;
        let renewed = Credential { proof: issued.credential.proof, ..current };
        // A signer whose CA the API server does not trust must not cost the agent a credential that works.
        if self.try_out(&renewed).await.is_err_and(|failure| failure.is_rejection()) {
            let message = "the hub does not accept the credential that it has just issued: check that its API server \
                           trusts its signer's CA";
            return Err(Failure::refused("RenewalUnusable", message));
        }
        tracing::info!(expires = renewed.proof.expires_at().map(tracing::field::display), "renewed the credential");
        METRICS.renewals.inc();
        (self.identity.credential, self.identity.notes.issued_at) = (Some(renewed), Some(issued.at));
        Ok(())
    }

    pub(super) fn report(&mut self) {
        let Some(schedule) = self.schedule() else { return };
        let expires_at = self.credential().and_then(|credential| credential.proof.expires_at());
        let left = Duration::try_from(schedule.overdue().duration_since(self.hub_time()));
        if let Ok(left) = left {
            self.pace.wake_by(Instant::now() + left);
        }
        // Until the hub has been asked, nothing is known of its clock.
        let cause =
            self.access.current.as_ref().or(self.renewal.failure.as_ref()).map(|failure| failure.message.clone());
        let unanswered =
            || self.renewal.attempt.as_ref().map(|_| "the hub has not answered the agent's CSR".to_owned());
        let overdue = cause.or_else(unanswered).filter(|_| left.is_err());
        METRICS.expiry.set(expires_at.map_or(0, Timestamp::as_second));
        METRICS.overdue.set(overdue.is_some().into());
        let report = Some(CredentialReport { expires_at, overdue });
        self.context.report.send_if_modified(|all| std::mem::replace(&mut all.credential, report.clone()) != report);
    }
}
