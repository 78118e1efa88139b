//! Cluster: a member as the hub sees it, in Karmada's shape.

use crate::conditions::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// True while the agent reports a healthy member; the shim sets it to Unknown when the agent falls silent.
pub const READY: &str = "Ready";

/// How the cluster is attached to the hub.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "cluster.karmada.io",
    version = "v1alpha1",
    kind = "Cluster",
    status = "ClusterStatus",
    category = "lanyard"
)]
#[kube(
    doc = "A member of the fleet. Its labels decide which selectors reach it. Deleting it takes it out of the fleet."
)]
#[kube(printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.kubernetesVersion"}"#)]
#[kube(printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.syncMode"}"#)]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The UID of the member's kube-system namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Who opens the connection. Lanyard's members always pull.
    pub sync_mode: SyncMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SyncMode {
    #[default]
    Pull,
    Push,
}

/// What the agent last reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The version of the member's API server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// Ready is True while the agent reports a healthy member, and Unknown after 40 s of silence.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Objects that Lanyard applied and that no Work wants any more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub orphans: Option<Orphans>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Orphans {
    /// How many there are.
    pub count: usize,
    /// The first 200.
    pub items: Vec<Orphan>,
}

impl Orphans {
    pub const MAX_ITEMS: usize = 200;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Orphan {
    /// The object's API group and version.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace; absent if it is cluster-scoped.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The Work that last listed it.
    pub work: String,
    /// Why it stayed: its Work vanished from the hub (WorkMissing), was made anew or went back a generation without it
    /// (WorkReplaced), or went with its namespace or CRD (HubTornDown); or its kind holds data (HoldsData).
    pub reason: OrphanReason,
    /// When the agent noticed.
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OrphanReason {
    WorkMissing,
    WorkReplaced,
    HubTornDown,
    HoldsData,
}

#[test]
fn chart_has_the_cluster_crd() {
    crate::crd_file::assert_current(<Cluster as kube::CustomResourceExt>::crd());
}
