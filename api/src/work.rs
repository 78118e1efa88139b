//! Work: manifests for one cluster, in Karmada's shape.

use crate::conditions::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// True once every manifest of the generation that it names is on the member.
pub const APPLIED: &str = "Applied";
/// False while the Work is suspended.
pub const DISPATCHING: &str = "Dispatching";
/// What an API server writes into metadata. It means nothing on another cluster, so it is left out of a manifest.
pub const SERVER_METADATA: &[&str] = &[
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// The objects to keep on the cluster whose namespace holds this Work.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "work.karmada.io", version = "v1alpha1", kind = "Work", namespaced, shortname = "wk")]
#[kube(status = "WorkStatus", category = "lanyard")]
#[kube(
    doc = "Manifests that one member cluster's agent applies, repairs and reports on. It lives in karmada-es-<cluster>."
)]
#[kube(printcolumn = r#"{"name":"Workload-Kind","type":"string","jsonPath":".spec.workload.manifests[*].kind"}"#)]
#[kube(
    printcolumn = r#"{"name":"Applied","type":"string","jsonPath":".status.conditions[?(@.type==\"Applied\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct WorkSpec {
    /// What to apply.
    #[serde(default)]
    pub workload: Workload,
    /// While true, the agent creates, updates and repairs nothing. It still reports status, and still deletes the
    /// objects if the Work is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend_dispatching: Option<bool>,
    /// If true, deleting the Work leaves its objects on the member, no longer managed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preserve_resources_on_deletion: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    /// Whole Kubernetes objects of any kind. One that a later version of the Work leaves out is deleted.
    #[serde(default)]
    #[schemars(schema_with = "objects")]
    pub manifests: Vec<Value>,
}

/// What the member last confirmed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkStatus {
    /// Applied says whether every manifest is on the member; Dispatching is False while the Work is suspended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// One entry for each manifest whose object is on the member.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub manifest_statuses: Vec<ManifestStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ManifestStatus {
    /// Which manifest this entry is about.
    pub identifier: ResourceIdentifier,
    /// The object's status on the member, or the part of it that matters for its kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "object")]
    pub status: Option<Value>,
    /// Whether the object is doing its job, by the rule for its kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceIdentifier {
    /// The manifest's position in the Work, from 0.
    pub ordinal: usize,
    /// The API group; absent for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The API version within the group.
    pub version: String,
    /// The object's kind.
    pub kind: String,
    /// The kind's plural name in URLs.
    pub resource: String,
    /// The object's namespace; absent if it is cluster-scoped.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    Healthy,
    Unhealthy,
    Unknown,
}

fn object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn objects(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "array", "items": object(generator)})
}

#[test]
fn chart_has_the_work_crd() {
    crate::crd_file::assert_current(<Work as kube::CustomResourceExt>::crd());
}
