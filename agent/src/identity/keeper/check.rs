//! Checking a stored credential against the hub, and following the hub to a new CA or address.

use super::{Keeper, Settings};
use crate::identity::{Failure, credential::Credential, discovery, hub};
use lanyard_api::{
    identity::{Trust, join::JoinSettings},
    names::digest,
    token::Token,
};
use lanyard_daemon::retry::Backoff;
use std::time::Duration;
use tokio::time::Instant;

/// How long the hub must keep failing before the agent says so.
const CONFIRM_AFTER: Duration = Duration::from_secs(2);

/// What the last check found.
#[derive(Default)]
pub struct Access {
    /// Why the credential does not work where the agent connects now.
    pub current: Option<Failure>,
    /// Why it does not work where a changed join Secret points.
    pub settings: Option<Failure>,
    failing_for: Option<(Instant, Instant)>,
    next_check: Option<Instant>,
    retries: Backoff,
}

impl Access {
    pub fn is_confirmed(&self) -> bool {
        self.failing_for.is_some_and(|(first, last)| last - first >= CONFIRM_AFTER)
    }

    /// A token for another hub is ignored while the present hub still accepts the credential.
    pub fn lets_token_be_tried(&self) -> bool {
        match &self.current {
            None => self.settings.is_none(),
            Some(current) => current.is_rejection() || self.settings.as_ref().is_some_and(Failure::is_rejection),
        }
    }
}

pub fn settings_digest(settings: &JoinSettings) -> String {
    let trust = match &settings.trust {
        Trust::Bundle(bundle) => bundle.pem(),
        Trust::Pins(pins) => pins.to_string(),
    };
    digest([settings.server.as_str(), &trust])
}

impl Keeper<'_> {
    pub(super) async fn check_if_due(&mut self, settings: &Settings) {
        if self.access.next_check.is_none_or(|due| due <= Instant::now()) {
            self.check(settings).await;
        }
        if let Some(due) = self.access.next_check {
            self.pace.wake_by(due);
        }
    }

    async fn check(&mut self, settings: &Settings) {
        // First, since the old address may take long to fail.
        let moved = match settings {
            Ok(settings) if settings_digest(settings) != self.identity.notes.applied_settings => {
                self.move_to(settings).await
            }
            // The join Secret may be deleted once it has served.
            Err(failure) if !self.settings_version.is_empty() => Err(failure.clone()),
            _ => Ok(()),
        };
        let probed = hub::probe(&self.context.hub.client(), self.context.cluster()).await;
        // Also after a good probe: a hub may let every user read Clusters, and the name may have a new holder.
        if probed.as_ref().err().is_none_or(Failure::is_rejection) {
            self.look_for_tombstone(self.context.hub.client()).await;
        }
        if let Ok(offset) = probed {
            self.clock_offset = offset;
            self.follow_ca().await;
        }
        let (now, interval) = (Instant::now(), self.context.options.identity.hub_check_interval);
        let access = &mut self.access;
        if probed.is_ok() && !moved.as_ref().is_err_and(Failure::is_passing) {
            *access =
                Access { next_check: Some(now + interval.mul_f64(1.0 - fastrand::f64() / 4.0)), ..Access::default() };
        } else {
            access.failing_for = probed.is_err().then(|| (access.failing_for.map_or(now, |(first, _)| first), now));
            access.next_check = Some(now + access.retries.next_delay().min(interval));
        }
        (access.current, access.settings) = (probed.err(), moved.err());
    }

    /// Takes the join Secret's address and CA, if the credential works there.
    async fn move_to(&mut self, settings: &JoinSettings) -> Result<(), Failure> {
        let carried = settings.token.as_ref().and_then(Token::hub_ca);
        let endpoint = discovery::locate(&settings.server, &settings.trust, carried, None).await?;
        let Some(current) = self.credential() else { return Ok(()) };
        let moved = current.moved_to(endpoint)?;
        if let Err(failure) = self.try_out(&moved).await {
            // The cluster may have left before its hub moved.
            if failure.is_rejection() {
                self.look_for_tombstone_with(&moved).await;
            }
            return Err(failure);
        }
        self.identity.credential = Some(moved);
        self.identity.notes.applied_settings = settings_digest(settings);
        self.commit().await
    }

    /// Takes a changed CA bundle from cluster-info, which it reads over the connection that it trusts already.
    async fn follow_ca(&mut self) {
        let Some(ca) = hub::published_ca(self.context.hub.client()).await else { return };
        let (Some(mut changed), published) = (self.credential().cloned(), digest(ca.der())) else { return };
        if published == self.identity.notes.published_ca {
            return;
        }
        if ca != changed.endpoint.ca {
            changed.endpoint.ca = ca;
            // Behind a load balancer with a certificate of its own, the published CA would lock the agent out.
            if let Err(failure) = self.try_out(&changed).await {
                tracing::debug!(error = ?failure.message, "the CA in cluster-info was not taken");
                return;
            }
            tracing::info!(ca = %changed.endpoint.ca.pins(), "took a new CA bundle from the hub");
        }
        let now = self.hub_time();
        let notes = &mut self.identity.notes;
        notes.ca_changed_at = if notes.published_ca.is_empty() { notes.issued_at } else { Some(now) };
        notes.published_ca = published;
        self.identity.credential = Some(changed);
    }

    pub(super) async fn try_out(&self, credential: &Credential) -> Result<(), Failure> {
        hub::probe(&hub::connect(credential.config()?)?.client(), self.context.cluster()).await.map(drop)
    }
}
