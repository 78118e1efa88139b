//! Trading a token for an identity.

use super::{
    Keeper, Settings,
    check::{Access, settings_digest},
    renew::Renewal,
};
use crate::identity::{
    Applicant, Failure, Key, discovery,
    request::{Attempt, Issued},
    store::Notes,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt, core::PartialObjectMeta};
use lanyard_api::{
    identity::{Trust, join::JoinSettings, request::KEY_RETIRED},
    names::digest,
    token::Token,
};
use lanyard_daemon::read::guarded;
use secrecy::ExposeSecret;
use tokio::time::Instant;

fn token_digest(token: &Token) -> String {
    digest([token.bearer().expose_secret()])
}

impl Keeper<'_> {
    pub(super) fn unused_token<'s>(&self, settings: &'s Settings) -> Option<&'s Token> {
        let token = settings.as_ref().ok()?.token.as_ref()?;
        (token_digest(token) != self.identity.notes.used_token).then_some(token)
    }

    pub(super) fn be_done_with_token(&mut self, settings: &Settings) {
        if let Some(token) = self.unused_token(settings) {
            self.identity.notes.used_token = token_digest(token);
        }
        (self.joining, self.identity.pending_key) = (None, None);
    }

    pub(super) async fn join(&mut self, settings: &Settings) -> Result<(), Failure> {
        if let Some(departure) = self.departure().filter(|_| self.unused_token(settings).is_none()) {
            return Err(departure);
        }
        let valid = settings.as_ref().map_err(Failure::clone)?;
        let token = self.unused_token(settings).ok_or_else(|| self.why_no_token())?;
        let attempt = match &mut self.joining {
            Some(attempt) => attempt,
            None => {
                let attempt = self.prepare(valid, token).await?;
                self.joining.insert(attempt)
            }
        };
        let Issued { credential, at } = attempt.poll().await.inspect_err(|failure| {
            if failure.reason == KEY_RETIRED {
                (self.joining, self.identity.pending_key) = (None, None);
            }
        })?;
        self.identity.credential = Some(credential);
        self.identity.notes =
            Notes { issued_at: Some(at), applied_settings: settings_digest(valid), ..Notes::default() };
        self.be_done_with_token(settings);
        (self.renewal, self.access) = (Renewal::default(), Access::default());
        self.pace.start_over();
        self.pace.wake_by(Instant::now());
        Ok(())
    }

    async fn prepare(&mut self, settings: &JoinSettings, token: &Token) -> Result<Attempt, Failure> {
        let is_same_hub = settings_digest(settings) == self.identity.notes.applied_settings;
        let hub = match self.identity.credential.as_ref().filter(|_| is_same_hub) {
            Some(credential) => {
                // A caBundle may be a load balancer's, which no token can be checked against.
                if let Trust::Pins(_) = settings.trust {
                    discovery::check_token(&credential.endpoint, token).await?;
                }
                credential.endpoint.clone()
            }
            None => discovery::locate(&settings.server, &settings.trust, token.hub_ca(), Some(token)).await?,
        };
        let namespaces = guarded(&Api::<PartialObjectMeta<Namespace>>::all(self.context.member.client()));
        let system = namespaces.get("kube-system").await;
        let system = system.map_err(|error| Failure::of_member("read the namespace kube-system", &error))?;
        let key = match &self.identity.pending_key {
            Some(key) => key.clone(),
            None => self.identity.pending_key.insert(Key::generate()?).clone(),
        };
        // The hub ties the token's use to this key, so it must outlive a crash.
        self.commit().await?;
        let (cluster, member_id) = (self.context.cluster().clone(), system.uid().unwrap_or_default());
        Attempt::join(
            &hub,
            token,
            Applicant { cluster, member_id, key },
            self.context.options.identity.credential_lifetime,
        )
    }

    fn why_no_token(&self) -> Failure {
        match &self.identity.credential {
            Some(other) => Failure::refused(
                "NameChanged",
                format!(
                    "this member joined as {0}, not {1}: set clusterName={0}, or run `lanyard unregister {0}` and give \
                     the agent a new token",
                    other.subject.cluster,
                    self.context.cluster()
                ),
            ),
            None => Failure::refused(
                "NoToken",
                "the agent has no credential and no unused token: put one from `lanyard token create` in the join Secret",
            ),
        }
    }
}
