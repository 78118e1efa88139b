//! Tombstone: how an agent learns that its cluster has left, after it has lost every other right on the hub.

use crate::{ClusterName, identity::Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which cluster the identity was the agent of.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "lanyard.dev", version = "v1alpha1", kind = "Tombstone", category = "lanyard")]
#[kube(doc = "Tells the agent whose ID is this name that it has left the fleet. That agent revokes every grant.")]
#[kube(printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.cluster"}"#)]
#[kube(printcolumn = r#"{"name":"Member","type":"string","jsonPath":".spec.memberID"}"#)]
#[kube(printcolumn = r#"{"name":"Keep-Until","type":"string","jsonPath":".spec.keepUntil"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct TombstoneSpec {
    /// The name that the cluster had. Another cluster may have it now.
    pub cluster: ClusterName,
    /// The UID of the member's kube-system namespace, as the agent stated it.
    #[serde(rename = "memberID")]
    pub member_id: String,
    /// When the shim deletes this Tombstone. Without it, the Tombstone stays until someone deletes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_until: Option<Time>,
}

impl Tombstone {
    pub fn is_for(&self, subject: &Subject) -> bool {
        self.metadata.name == Some(subject.id.to_string()) && self.spec.cluster == subject.cluster
    }
}

#[test]
fn a_tombstone_is_for_one_identity_of_one_cluster() {
    let subject = |cluster: &str, key: &str| Subject {
        cluster: cluster.parse().unwrap(),
        id: crate::identity::AgentId::of_key(key.as_bytes()),
    };
    let Subject { cluster, id } = subject("east", "old");
    let tombstone = Tombstone::new(&id.to_string(), TombstoneSpec { cluster, member_id: "m".into(), keep_until: None });
    for (cluster, key, expected) in [("east", "old", true), ("east", "new", false), ("west", "old", false)] {
        assert_eq!(tombstone.is_for(&subject(cluster, key)), expected, "{cluster} {key}");
    }
}

#[test]
fn chart_has_the_tombstone_crd() {
    crate::crd_file::assert_current(<Tombstone as kube::CustomResourceExt>::crd());
}
