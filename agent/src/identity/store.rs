//! The agent's two Secrets on the member. Every later release must read the identity Secret's keys.

use super::{Failure, Key, credential::Credential};
use crate::{Context, Membership, context::COMPONENT};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Client, Resource,
    api::{Patch, PatchParams, PostParams},
    runtime::watcher,
};
use lanyard_api::{
    ClusterName,
    identity::{
        CaBundle, Reason, Trust,
        join::{IDENTITY_SECRET, JoinSettings, JoinStatus, Phase, STATUS_ANNOTATION},
    },
    names::digest,
    token::Token,
};
use lanyard_daemon::{
    Cache, ObjectKey,
    cache::Version,
    errors::found,
    events::{self, Severity},
    read::guarded,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use tokio::sync::Notify;

pub const NOT_JOINED: &str = "not joined yet";
const KUBECONFIG: &str = "kubeconfig";
const PENDING_KEY: &str = "pendingKey";
const NOTES: &str = "notes";

/// What the identity Secret holds.
#[derive(Clone, Default)]
pub struct Identity {
    pub credential: Option<Credential>,
    /// The key of a join that is under way.
    pub pending_key: Option<Key>,
    pub notes: Notes,
    pub status: Option<JoinStatus>,
}

/// Times are the hub's.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    pub issued_at: Option<Timestamp>,
    /// A digest of the last token that the agent is done with, so that an unregistered cluster does not join again.
    pub used_token: String,
    /// A digest of the address and trust last taken from the join Secret. They are taken once, so that an old pin
    /// left there cannot undo a CA rotation.
    pub applied_settings: String,
    /// A digest of the CA bundle last taken from cluster-info.
    pub published_ca: String,
    pub ca_changed_at: Option<Timestamp>,
    /// When the agent read the credential's Tombstone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub departed_at: Option<Timestamp>,
}

/// For [`Notes::used_token`].
pub fn token_digest(token: &Token) -> String {
    digest([token.bearer().expose_secret()])
}

/// For [`Notes::applied_settings`].
pub fn settings_digest(settings: &JoinSettings) -> String {
    let trust = match &settings.trust {
        Trust::Bundle(bundle) => bundle.pem(),
        Trust::Pins(pins) => pins.to_string(),
    };
    digest([settings.server.as_str(), &trust])
}

/// For [`Notes::published_ca`].
pub fn ca_digest(bundle: &CaBundle) -> String {
    digest(bundle.der())
}

/// What the join Secret says. A version is its resourceVersion.
#[derive(Clone)]
pub enum JoinSecret {
    /// With the Secret's namespace and name.
    Missing(String),
    Invalid {
        version: String,
        failure: Failure,
    },
    Valid {
        version: String,
        settings: JoinSettings,
    },
}

impl JoinSecret {
    /// Empty if the Secret is missing.
    pub fn version(&self) -> &str {
        match self {
            Self::Missing(_) => "",
            Self::Invalid { version, .. } | Self::Valid { version, .. } => version,
        }
    }

    pub fn settings(&self) -> Result<&JoinSettings, Failure> {
        match self {
            Self::Missing(name) => {
                let message =
                    format!("the Secret {name} does not exist: create it with the keys server, token and caCertHash");
                Err(Failure::refused(Reason::NoSettings, message))
            }
            Self::Invalid { failure, .. } => Err(failure.clone()),
            Self::Valid { settings, .. } => Ok(settings),
        }
    }
}

impl Identity {
    pub fn of(secret: &Secret) -> Self {
        let text = |key| str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok();
        Self {
            credential: text(KUBECONFIG).and_then(Credential::from_kubeconfig),
            pending_key: text(PENDING_KEY).and_then(Key::from_pem),
            notes: text(NOTES).and_then(|notes| serde_json::from_str(notes).ok()).unwrap_or_default(),
            status: JoinStatus::of(secret),
        }
    }

    /// A departure lasts until the next join. It outlives a restart and the Tombstone.
    pub fn membership(&self) -> Membership {
        if self.notes.departed_at.is_some() { Membership::Departed } else { Membership::Member }
    }

    /// `None` removes a key. A kubeconfig that does not parse is left for a person to look at.
    fn data(&self) -> BTreeMap<&'static str, Option<ByteString>> {
        let bytes = |text: &str| ByteString(text.into());
        let mut data = BTreeMap::from([
            (PENDING_KEY, self.pending_key.as_ref().map(|key| bytes(key.pem().expose_secret()))),
            (NOTES, Some(bytes(&json!(self.notes).to_string()))),
        ]);
        data.extend(self.credential.as_ref().map(|credential| (KUBECONFIG, Some(bytes(&credential.to_kubeconfig())))));
        data
    }
}

/// Ready means joined under this name.
pub fn readiness(secret: &Secret, cluster: &ClusterName) -> Result<(), String> {
    let Identity { credential, status, .. } = Identity::of(secret);
    match status.filter(|status| status.cluster == cluster.as_str() && status.phase != Phase::Joined) {
        Some(status) => Err(format!("{}: {}", status.reason, status.message)),
        None if credential.is_some_and(|credential| credential.subject.cluster == *cluster) => Ok(()),
        None => Err(NOT_JOINED.to_owned()),
    }
}

pub fn only(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

pub struct Store {
    client: Client,
    api: Api<Secret>,
    join: Watched,
    identity: Watched,
}

struct Watched {
    key: ObjectKey,
    cache: Cache<Secret>,
    changed: Notify,
}

impl Watched {
    async fn watch(&self, api: &Api<Secret>) -> ! {
        let notify = |_: &ObjectKey, old: Option<&Secret>, new: Option<&Secret>| {
            if old != new {
                self.changed.notify_one();
            }
        };
        self.cache.watch(api.clone(), only(&self.key.name), |secret| secret, notify).await
    }
}

impl Store {
    pub fn new(context: &Context) -> Self {
        let watched = |name: &str| Watched {
            key: ObjectKey::new(context.namespace(), name),
            cache: Cache::default(),
            changed: Notify::new(),
        };
        Self {
            client: context.member.client(),
            api: Api::namespaced(context.member.client(), context.namespace()),
            join: watched(&context.options.identity.join_secret),
            identity: watched(IDENTITY_SECRET),
        }
    }

    pub async fn watch(&self) -> ! {
        tokio::select! {
            never = self.join.watch(&self.api) => never,
            never = self.identity.watch(&self.api) => never,
        }
    }

    pub async fn synced(&self) {
        tokio::join!(self.join.cache.synced(), self.identity.cache.synced());
    }

    pub async fn settings_changed(&self) {
        self.join.changed.notified().await;
    }

    /// Resolves when someone else has changed or deleted the identity Secret.
    pub async fn identity_changed(&self) {
        self.identity.changed.notified().await;
    }

    pub fn join_secret(&self) -> JoinSecret {
        let key = &self.join.key;
        let Some(secret) = self.join.cache.get(key) else { return JoinSecret::Missing(key.to_string()) };
        let version = secret.metadata.resource_version.clone().unwrap_or_default();
        match JoinSettings::of(&secret) {
            Ok(settings) => JoinSecret::Valid { version, settings },
            Err(error) => {
                let failure = Failure::refused(Reason::InvalidSettings, format!("in the Secret {key}, {error}"));
                JoinSecret::Invalid { version, failure }
            }
        }
    }

    pub fn load(&self) -> Identity {
        self.identity.cache.get(&self.identity.key).map(|secret| Identity::of(&secret)).unwrap_or_default()
    }

    /// Writes nothing if the Secret says so already. A new status also goes to the log and into an Event.
    pub async fn save(&self, identity: &Identity) -> Result<(), Failure> {
        let stored = self.load();
        if stored.data() == identity.data() && stored.status == identity.status {
            return Ok(());
        }
        let secret = self.write(identity).await.map_err(|error| Failure::of_member("store the identity", &error))?;
        if let Some(JoinStatus { phase, reason, message, .. }) = &identity.status
            && stored.status.is_none_or(|old| (&old.reason, &old.message) != (reason, message))
        {
            let is_normal = matches!(reason, Reason::Joined | Reason::Waiting);
            let reason = reason.to_string();
            let severity = if is_normal {
                tracing::info!(?phase, ?reason, detail = ?message, "join status");
                Severity::Normal
            } else {
                tracing::warn!(?phase, ?reason, detail = ?message, "join status");
                Severity::Warning
            };
            events::record(&self.client, COMPONENT, secret.object_ref(&()), severity, &reason, message);
        }
        // The caller knows all that it wrote, and every key is its own, so there is nobody to tell.
        let version = Version::of(&secret.metadata);
        self.identity.cache.insert_own_write(self.identity.key.clone(), version, secret, |_, _, _| {});
        Ok(())
    }

    async fn write(&self, identity: &Identity) -> kube::Result<Secret> {
        let status = identity.status.as_ref().map(|status| json!(status).to_string());
        let data = identity.data();
        let patch = json!({"metadata": {"annotations": {STATUS_ANNOTATION: status}}, "data": data});
        let patched = guarded(&self.api).patch(IDENTITY_SECRET, &PatchParams::default(), &Patch::Merge(patch)).await;
        if let Some(secret) = found(patched, IDENTITY_SECRET)? {
            return secret.decoded().map_err(|undecodable| kube::Error::Service(undecodable));
        }
        let mut secret = Secret::default();
        secret.metadata.name = Some(IDENTITY_SECRET.to_owned());
        secret.metadata.annotations = status.map(|status| BTreeMap::from([(STATUS_ANNOTATION.to_owned(), status)]));
        let present = data.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        secret.data = Some(present.collect());
        self.api.create(&PostParams::default(), &secret).await
    }
}
