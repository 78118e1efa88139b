//! Why a step of a join or a renewal did not succeed.

use lanyard_api::ClusterName;
use lanyard_daemon::errors::describe;

const WAITING: &str = "Waiting";
const NO_SIGNER: &str = "NoSigner";
const REJECTED: &str = "CredentialRejected";
const OTHER_HUB: &str = "OtherHub";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// One word for programs.
    pub reason: String,
    /// The cause and the remedy.
    pub message: String,
    passing: bool,
}

impl Failure {
    /// Whether it may go away by itself.
    pub fn is_passing(&self) -> bool {
        self.passing
    }

    pub(super) fn passing(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into(), passing: true }
    }

    pub(super) fn refused(reason: &str, message: impl Into<String>) -> Self {
        Self { passing: false, ..Self::passing(reason, message) }
    }

    /// The hub has a request and has yet to answer.
    pub(super) fn waiting(message: String) -> Self {
        Self::passing(WAITING, message)
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.reason == WAITING
    }

    /// The hub has approved a request and does not sign it.
    pub(super) fn no_signer() -> Self {
        Self::refused(NO_SIGNER, lanyard_api::identity::hub_info::Feature::Signer.remedy())
    }

    /// Whether the same request may yet succeed.
    pub(super) fn leaves_request_open(&self) -> bool {
        self.passing || self.reason == NO_SIGNER
    }

    /// The hub answers, and does not take the agent's credential.
    pub(super) fn rejected(cause: &str) -> Self {
        let remedy = "put a token from `lanyard token create --cluster-name NAME --rejoin` in the join Secret";
        Self::refused(REJECTED, format!("{cause}: {remedy}"))
    }

    /// The join Secret names a hub with another CA than the one that issued the agent's ServiceAccount token.
    pub(super) fn other_hub() -> Self {
        let message = "the join Secret's CA is not that of the hub that issued the agent's token, so the token was not \
                       sent: check the hub's address. If the hub has a new CA, publish it in cluster-info there, or \
                       revoke the cluster and put a token from `lanyard token create --cluster-name NAME --rejoin` in \
                       the join Secret";
        Self::refused(OTHER_HUB, message)
    }

    /// Whether the agent's credential is known to be of no use at that hub.
    pub(super) fn is_rejection(&self) -> bool {
        [REJECTED, OTHER_HUB].contains(&self.reason.as_str())
    }

    pub(super) fn departed(cluster: &ClusterName) -> Self {
        let message = format!(
            "the hub says that this member, which was {cluster}, has left the fleet, so the agent revokes every grant \
             and keeps the workloads: uninstall the agent, or put a token from `lanyard token create` in the join Secret"
        );
        Self::refused("Departed", message)
    }

    pub(super) fn no_randomness() -> Self {
        Self::passing("KeyError", "the system gives no random numbers")
    }

    pub(super) fn of_member(doing: &str, error: &kube::Error) -> Self {
        Self::passing("MemberError", format!("cannot {doing}: {}", describe(error)))
    }

    /// For a call to the hub that got no answer, or one that says nothing about the agent.
    pub(super) fn of_hub(error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = describe(error);
        // hyper wraps rustls' error in a way that hides it from `source`.
        if cause.contains("invalid peer certificate") {
            let remedy = "check the hub's address; if its CA has changed, put the new caCertHash or caBundle in the \
                          join Secret, with a token from `lanyard token create --cluster-name NAME --rejoin`";
            return Self::refused(
                "HubNotTrusted",
                format!("the hub's certificate does not verify ({cause}): {remedy}"),
            );
        }
        Self::passing("HubUnreachable", format!("cannot reach the hub: {cause}"))
    }
}

impl From<rcgen::Error> for Failure {
    fn from(error: rcgen::Error) -> Self {
        Self::passing("KeyError", format!("cannot make a key or a request: {error}"))
    }
}
