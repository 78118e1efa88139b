//! Who an agent is, how it knows its hub, and where both sides say how a join stands.

mod address;
pub mod hub_info;
pub mod join;
mod reason;
pub mod request;
pub mod seal;
mod subject;
mod trust;

pub use address::{HubAddress, InvalidHubAddress};
pub use reason::Reason;
pub use subject::{AGENT_GROUP, AgentId, Subject};
pub use trust::{CaBundle, InvalidCaBundle, InvalidPin, Pin, Pins, Trust};

use serde::{Deserialize, Serialize};

/// What kind of credential a hub gives its agents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Certificate,
    ServiceAccount,
}

impl std::str::FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "certificate" => Ok(Self::Certificate),
            "service-account" | "serviceAccount" => Ok(Self::ServiceAccount),
            _ => Err("use certificate or service-account".to_owned()),
        }
    }
}

/// Without what editors and `echo` put around a value.
pub(crate) fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}
