//! The two Secrets in an agent's namespace: what it is told, and what it says about its join.

use super::{HubAddress, InvalidCaBundle, InvalidHubAddress, InvalidPin, Reason, Trust};
use crate::token::{InvalidToken, Token};
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

/// The default name of the Secret with the [`JoinSettings`].
pub const JOIN_SECRET: &str = "lanyard-join";
/// The Secret that the agent keeps its key and credential in.
pub const IDENTITY_SECRET: &str = "lanyard-identity";
/// On the identity Secret: a [`JoinStatus`] as JSON.
pub const STATUS_ANNOTATION: &str = "lanyard.dev/join-status";

#[derive(Clone, Debug)]
pub struct JoinSettings {
    pub server: HubAddress,
    pub trust: Trust,
    /// Not needed once the agent has joined.
    pub token: Option<Token>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidSettings {
    #[error("key server: {0}")]
    Server(InvalidHubAddress),
    #[error("key token: {0}")]
    Token(InvalidToken),
    #[error("key caCertHash: {0}")]
    Pin(InvalidPin),
    #[error("key caBundle: {0}")]
    Bundle(InvalidCaBundle),
    #[error("set caCertHash or caBundle, so that the agent can tell the hub from an impostor")]
    NoTrust,
    #[error("no certificate in caBundle matches caCertHash: correct or remove one of them")]
    Disagree,
}

impl JoinSettings {
    pub fn of(secret: &Secret) -> Result<Self, InvalidSettings> {
        let text = |key: &str| {
            let text = String::from_utf8_lossy(&secret.data.as_ref()?.get(key)?.0).into_owned();
            (!super::trimmed(&text).is_empty()).then_some(text)
        };
        let server = text("server").unwrap_or_default().parse().map_err(InvalidSettings::Server)?;
        let token = text("token").map(|text| text.parse()).transpose().map_err(InvalidSettings::Token)?;
        let pins = text("caCertHash").map(|text| text.parse()).transpose().map_err(InvalidSettings::Pin)?;
        let bundle = text("caBundle").map(|text| text.parse()).transpose().map_err(InvalidSettings::Bundle)?;
        let trust = match (bundle, pins) {
            (Some(bundle), None) => Trust::Bundle(bundle),
            (None, Some(pins)) => Trust::Pins(pins),
            (Some(bundle), Some(pins)) => Trust::Bundle(bundle.pinned(&pins).ok_or(InvalidSettings::Disagree)?),
            (None, None) => return Err(InvalidSettings::NoTrust),
        };
        Ok(Self { server, trust, token })
    }
}

/// How the agent's join stands. Also in `/readyz`, the log, and an Event at each change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JoinStatus {
    pub phase: Phase,
    pub reason: Reason,
    /// The cause and the remedy.
    pub message: String,
    /// The name that the agent runs under.
    pub cluster: String,
    /// The resourceVersion of the join Secret that the agent had read; empty if there was none.
    #[serde(default)]
    pub settings_version: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Under way, or held up by something that may pass, such as an unreachable hub.
    Joining,
    /// The agent has a credential. It stays so in a hub outage; the reason then says what fails.
    Joined,
    /// A person must act: the settings are wrong, the hub said no, it no longer takes the credential, or the cluster
    /// has left the fleet.
    Refused,
}

impl JoinStatus {
    /// Reads the status from the Secret [`IDENTITY_SECRET`].
    pub fn of(identity: &Secret) -> Option<Self> {
        serde_json::from_str(identity.metadata.annotations.as_ref()?.get(STATUS_ANNOTATION)?).ok()
    }

    /// Whether this is about the join Secret as it is now, and not left from an earlier attempt.
    pub fn speaks_of(&self, join: &Secret) -> bool {
        join.metadata.resource_version.as_ref() == Some(&self.settings_version)
    }
}
