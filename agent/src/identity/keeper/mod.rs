//! The leader's loop. Each step looks at the join Secret and the hub, does what is due, and stores the result.
//! A change of the join Secret cuts a step short, so every `await` here leaves a state that the next step can go on from.

mod check;
mod departure;
mod join;
mod renew;

use super::{
    Failure,
    credential::Credential,
    request::{Attempt, SLOWEST_POLL},
    store::{Identity, Store},
};
use crate::{Context, Membership};
use check::Access;
use jiff::SignedDuration;
use lanyard_api::{
    identity::join::{JoinSettings, JoinStatus, Phase},
    token::TokenId,
};
use lanyard_daemon::retry::Backoff;
use renew::Renewal;
use std::time::Duration;
use tokio::time::Instant;

type Settings = Result<JoinSettings, Failure>;

struct Keeper<'a> {
    context: &'a Context,
    store: &'a Store,
    identity: Identity,
    /// The kubeconfig that the rest of the agent uses.
    in_use: String,
    settings_version: String,
    joining: Option<Attempt>,
    /// The token that was refused while the credential worked, and why.
    passed_over: Option<(TokenId, String)>,
    renewal: Renewal,
    access: Access,
    /// How far the hub's clock is ahead of ours.
    clock_offset: SignedDuration,
    pace: Pace,
}

/// When the next step starts.
struct Pace {
    wake_at: Instant,
    polls: Backoff,
    retries: Backoff,
}

impl Default for Pace {
    fn default() -> Self {
        Self { wake_at: Instant::now(), polls: Backoff::up_to(SLOWEST_POLL), retries: Backoff::default() }
    }
}

impl Pace {
    fn wake_by(&mut self, when: Instant) {
        self.wake_at = self.wake_at.min(when);
    }

    fn try_again(&mut self, after: &Failure) {
        let backoff = if after.is_waiting() { &mut self.polls } else { &mut self.retries };
        let when = Instant::now() + backoff.next_delay();
        self.wake_by(when);
    }

    fn start_over(&mut self) {
        *self = Self { wake_at: self.wake_at, ..Self::default() };
    }
}

/// Returns once a departure, or the join after one, is stored.
pub(super) async fn run(context: &Context, store: &Store) {
    store.synced().await;
    let at_start = store.load().membership();
    let mut keeper = Keeper {
        context,
        store,
        identity: Identity::default(),
        in_use: String::new(),
        settings_version: String::new(),
        joining: None,
        passed_over: None,
        renewal: Renewal::default(),
        access: Access::default(),
        clock_offset: SignedDuration::ZERO,
        pace: Pace::default(),
    };
    let mut logged = None;
    loop {
        let round = async {
            let failure = keeper.step().await.err();
            if let Some(failure) = &failure {
                keeper.pace.try_again(failure);
                if logged.as_ref() != Some(failure) {
                    tracing::warn!(error = ?failure.message, "failed; will retry");
                }
            }
            let membership = keeper.identity.membership();
            // The cluster can leave and join again within one step, and then only the context shows it.
            let has_changed = membership != at_start || membership != *context.membership.borrow();
            if has_changed && failure.is_none() {
                return true;
            }
            logged = failure;
            let _ = tokio::time::timeout_at(keeper.pace.wake_at, store.identity_changed()).await;
            false
        };
        let has_changed = tokio::select! {
            biased;
            () = store.settings_changed() => false,
            has_changed = round => has_changed,
        };
        if has_changed {
            return;
        }
    }
}

impl Keeper<'_> {
    async fn step(&mut self) -> Result<(), Failure> {
        self.pace.wake_at = Instant::now() + Duration::from_hours(1);
        if self.identity.credential.is_none() {
            let stored = self.store.load();
            if stored.credential.is_some() || self.identity.pending_key.is_none() {
                self.identity = stored;
            }
        }
        let (version, settings) = self.store.settings();
        if version != self.settings_version {
            (self.settings_version, self.joining, self.access) = (version, None, Access::default());
            self.pace.start_over();
        }
        self.commit().await?;
        let standing = if self.credential().is_some() {
            self.maintain(&settings).await
        } else {
            Some(self.first_join(&settings).await)
        };
        if let Some((phase, trouble)) = standing {
            let (reason, message) = trouble.map_or_else(
                || ("Joined".to_owned(), self.joined_message(&settings)),
                |failure| (failure.reason, lanyard_api::conditions::cut(&failure.message, 2048)),
            );
            let (cluster, settings_version) = (self.context.cluster().to_string(), self.settings_version.clone());
            self.identity.status = Some(JoinStatus { phase, reason, message, cluster, settings_version });
        }
        self.commit().await
    }

    /// Whoever meant to replace a leaked credential must learn that it still stands.
    fn joined_message(&self, settings: &Settings) -> String {
        let token = settings.as_ref().ok().and_then(|settings| settings.token.as_ref());
        let note = match self.passed_over.as_ref().filter(|(id, _)| token.is_some_and(|token| token.id() == id)) {
            Some((id, why)) => format!(", with its earlier credential; token {id} was not used, because {why}"),
            None => String::new(),
        };
        lanyard_api::conditions::cut(&format!("joined the hub as {}{note}", self.context.cluster()), 2048)
    }

    /// The stored credential, if it is for the name that the agent runs under and that cluster has not left.
    fn credential(&self) -> Option<&Credential> {
        let credential = self.identity.credential.as_ref().filter(|_| !self.has_departed());
        credential.filter(|credential| credential.subject.cluster == *self.context.cluster())
    }

    async fn first_join(&mut self, settings: &Settings) -> (Phase, Option<Failure>) {
        // An agent that was given another name still keeps the grants that it got under the old one.
        if let Some(earlier) = self.identity.credential.clone().filter(|_| !self.has_departed()) {
            self.look_for_tombstone_with(&earlier).await;
        }
        match self.join(settings).await {
            Ok(()) => (Phase::Joined, None),
            Err(failure) => self.held_up(failure),
        }
    }

    fn held_up(&mut self, failure: Failure) -> (Phase, Option<Failure>) {
        self.pace.try_again(&failure);
        (if failure.is_passing() { Phase::Joining } else { Phase::Refused }, Some(failure))
    }

    /// `None` leaves the status as it is.
    async fn maintain(&mut self, settings: &Settings) -> Option<(Phase, Option<Failure>)> {
        self.check_if_due(settings).await;
        if self.has_departed() {
            return Some(self.first_join(settings).await);
        }
        let trouble = self.access.current.clone();
        let mut unanswered = None;
        if let Some(token) = self.unused_token(settings).filter(|_| self.access.lets_token_be_tried()) {
            self.passed_over = None;
            match self.join(settings).await {
                Ok(()) => return Some((Phase::Joined, None)),
                Err(failure) if trouble.is_some() => return Some(self.held_up(failure)),
                Err(failure) if failure.leaves_request_open() => {
                    self.pace.try_again(&failure);
                    unanswered = Some(failure);
                }
                // Only a rejoin token replaces an identity that works.
                Err(failure) => {
                    self.passed_over = Some((token.id().clone(), failure.message));
                    self.be_done_with_token(settings);
                }
            }
        }
        match trouble {
            None => {
                self.renew_if_due().await;
                Some((
                    Phase::Joined,
                    self.access.settings.clone().or_else(|| self.renewal.failure.clone()).or(unanswered),
                ))
            }
            // An API server that is starting up refuses everyone for a moment.
            Some(_) if !self.access.is_confirmed() => None,
            Some(failure) if failure.is_rejection() => {
                Some((Phase::Refused, self.access.settings.clone().or(Some(failure))))
            }
            Some(failure) => {
                // An outage neither ends a membership nor restores one.
                let was_refused = self.identity.status.as_ref().is_some_and(|status| {
                    status.phase == Phase::Refused && status.cluster == self.context.cluster().as_str()
                });
                Some((
                    if was_refused { Phase::Refused } else { Phase::Joined },
                    self.access.settings.clone().or(Some(failure)),
                ))
            }
        }
    }

    /// Stores the identity, and only then hands its credential to the rest of the agent.
    async fn commit(&mut self) -> Result<(), Failure> {
        self.report();
        if self.has_departed() {
            self.announce_departure();
        }
        self.store.save(&self.identity).await?;
        // Parts that have seen a departure never get a credential again: they start anew after the next join.
        if *self.context.membership.borrow() == Membership::Departed {
            return Ok(());
        }
        let Some(credential) = self.credential() else { return Ok(()) };
        let kubeconfig = credential.to_kubeconfig();
        if kubeconfig != self.in_use {
            if let Err(error) = self.context.hub.replace(credential.config()?) {
                return Err(Failure::of_hub(&error));
            }
            self.in_use = kubeconfig;
        }
        Ok(())
    }
}
