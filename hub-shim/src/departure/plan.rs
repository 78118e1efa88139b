//! What a departure waits for.

use k8s_openapi::api::core::v1::Namespace;
use lanyard_api::{
    cluster::{Cluster, DEPARTING, FORCE_ANNOTATION},
    conditions,
    names::first_few,
};
use std::fmt;

#[derive(Debug, PartialEq)]
pub enum Waiting {
    /// One more look, for a grant that was being written when the Cluster was deleted.
    Start,
    Grants(Vec<String>),
    /// Someone deleted the cluster's namespace, and the agent's rights with it.
    Unconfirmable,
    /// Grants or Works wait for an agent whose identity is revoked or gone.
    NoAgent,
    Works(Vec<String>),
    Identity,
    /// With what Kubernetes says is in the way.
    Namespace(Vec<String>),
    Failed(String),
}

/// Whether the cluster's agent can still confirm anything.
#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    Enrolled,
    /// Its namespace has gone, and with it the record of what the member holds.
    NamespaceDeleted,
    /// Its identity is revoked or gone.
    NoIdentity,
}

/// The agent keeps its rights until it has confirmed everything, since it needs them to confirm.
pub fn before_removing_identity(
    cluster: &Cluster,
    grants: Vec<String>,
    works: Vec<String>,
    agent: Agent,
) -> Option<Waiting> {
    if !cluster.asks_for(FORCE_ANNOTATION) {
        let has_outstanding = !grants.is_empty() || !works.is_empty();
        match agent {
            Agent::NamespaceDeleted => return Some(Waiting::Unconfirmable),
            Agent::NoIdentity if has_outstanding => return Some(Waiting::NoAgent),
            Agent::NoIdentity | Agent::Enrolled => {}
        }
    }
    let is_first_look = conditions::find(cluster.conditions(), DEPARTING).is_none();
    if !grants.is_empty() {
        Some(Waiting::Grants(grants))
    } else if !works.is_empty() {
        Some(Waiting::Works(works))
    } else if is_first_look {
        Some(Waiting::Start)
    } else {
        None
    }
}

impl Waiting {
    pub fn namespace(namespace: &Namespace) -> Self {
        let conditions = namespace.status.iter().flat_map(|status| status.conditions.iter().flatten());
        Self::Namespace(conditions.filter(|one| one.status == "True").filter_map(|one| one.message.clone()).collect())
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Start => "Started",
            Self::Grants(_) => "RevokingGrants",
            Self::Unconfirmable | Self::NoAgent => "RevocationUnconfirmed",
            Self::Works(_) => "RemovingWorks",
            Self::Identity => "RemovingIdentity",
            Self::Namespace(_) => "RemovingNamespace",
            Self::Failed(_) => "Failed",
        }
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("looking for grants and Works"),
            Self::Grants(names) => write!(f, "waiting for the agent to revoke {}", first_few(names, 3)),
            Self::Unconfirmable => f.write_str(
                "the cluster's namespace was deleted, so the agent cannot confirm any revocation: finish with \
                 `lanyard unregister --force`",
            ),
            Self::NoAgent => f.write_str(
                "the agent's identity is revoked or gone, so it cannot confirm anything: finish with `lanyard \
                 unregister --force`",
            ),
            Self::Works(names) => write!(f, "waiting for the agent to let go of the Works {}", first_few(names, 3)),
            Self::Identity => f.write_str("removing the agent's identity and rights"),
            Self::Namespace(obstacles) if obstacles.is_empty() => f.write_str("removing the cluster's namespace"),
            Self::Namespace(obstacles) => write!(f, "removing the cluster's namespace: {}", obstacles.join("; ")),
            Self::Failed(error) => write!(f, "a step failed and will be tried again: {error}"),
        }
    }
}

#[test]
fn the_identity_is_removed_only_on_a_second_look_that_finds_nothing() {
    let mut cluster = Cluster::new("east", Default::default());
    let one = || vec!["a".to_owned()];
    assert_eq!(before_removing_identity(&cluster, vec![], vec![], Agent::Enrolled), Some(Waiting::Start));
    conditions::set(&mut cluster.status.get_or_insert_default().conditions, DEPARTING, true, "Started", "", None);
    assert_eq!(before_removing_identity(&cluster, one(), one(), Agent::Enrolled), Some(Waiting::Grants(one())));
    assert_eq!(
        before_removing_identity(&cluster, vec![], vec![], Agent::NamespaceDeleted),
        Some(Waiting::Unconfirmable)
    );
    assert_eq!(before_removing_identity(&cluster, vec![], one(), Agent::NoIdentity), Some(Waiting::NoAgent));
    assert_eq!(before_removing_identity(&cluster, vec![], vec![], Agent::NoIdentity), None);
    assert_eq!(before_removing_identity(&cluster, vec![], one(), Agent::Enrolled), Some(Waiting::Works(one())));
    assert_eq!(before_removing_identity(&cluster, vec![], vec![], Agent::Enrolled), None);
}
