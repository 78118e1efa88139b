//! ClusterPermission: roles and bindings for one cluster, in Open Cluster Management's shape.

mod bindings;
pub mod plan;
mod status;

pub use bindings::{Binding, Content, ListedBinding, Scope};
pub use status::*;

use crate::selector::LabelSelector;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
/// Roles and bindings that one ClusterPermission may list, chosen so that it fits one object with its status.
pub const MAX_OBJECTS: usize = 1500;
/// The agent keeps the spec in one Secret, to repair and expire grants while the hub is away.
pub const MAX_SPEC_BYTES: usize = 700_000;

/// The roles and bindings to keep on the member. A name that is left out defaults to this object's name.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "rbac.open-cluster-management.io", version = "v1alpha1", kind = "ClusterPermission", namespaced)]
#[kube(status = "ClusterPermissionStatus", category = "lanyard")]
#[kube(
    doc = "RBAC for one member cluster. It lives in karmada-es-<cluster>. Removing or emptying it revokes what it granted."
)]
#[kube(
    printcolumn = r#"{"name":"Applied","type":"string","jsonPath":".status.conditions[?(@.type==\"AppliedRBACManifestWork\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterPermissionSpec {
    /// A ClusterRole to create, named after this object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_role: Option<ClusterRole>,
    /// One ClusterRoleBinding. Ignored when clusterRoleBindings has entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_role_binding: Option<ClusterRoleBinding>,
    /// ClusterRoleBindings to create.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_role_bindings: Vec<ClusterRoleBinding>,
    /// Roles to create, each named after this object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<Role>,
    /// RoleBindings to create.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub role_bindings: Vec<RoleBinding>,
    /// If true, status says whether the roles that the bindings name exist. The bindings are created either way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validate: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterRole {
    /// What the role allows.
    pub rules: Vec<PolicyRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Role {
    /// The member's namespace to create it in. Give this or namespaceSelector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Creates it in every namespace of the member that matches, now or later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// What the role allows.
    pub rules: Vec<PolicyRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterRoleBinding {
    /// The binding's name on the member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The ClusterRole to bind; by default, the one named after this object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role_ref: Option<RoleRef>,
    /// Who gets the role. Ignored when subjects has entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    /// Who gets the role, when there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subjects: Option<Vec<Subject>>,
    /// When the agent removes the binding, whether or not it can reach the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RoleBinding {
    /// The binding's name on the member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The member's namespace to create it in. Give this or namespaceSelector. The namespace is never created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Creates it in every namespace of the member that matches, now or later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// The role to bind. With kind alone, it is the role of that kind named after this object.
    pub role_ref: RoleRef,
    /// Who gets the role. Ignored when subjects has entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    /// Who gets the role, when there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subjects: Option<Vec<Subject>>,
    /// When the agent removes the binding, whether or not it can reach the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RoleRef {
    /// rbac.authorization.k8s.io. Give it together with name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
    /// Role or ClusterRole.
    pub kind: RoleKind,
    /// The role's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl RoleRef {
    pub fn cluster_role(name: &str) -> Self {
        Self { api_group: Some(RBAC_GROUP.to_owned()), kind: RoleKind::ClusterRole, name: Some(name.to_owned()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum RoleKind {
    Role,
    ClusterRole,
}

impl RoleKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Role => "Role",
            Self::ClusterRole => "ClusterRole",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Subject {
    /// User, Group or ServiceAccount.
    pub kind: String,
    /// The name as the member's API server authenticates it.
    pub name: String,
    /// rbac.authorization.k8s.io for a User or Group, empty for a ServiceAccount; it may be left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
    /// A ServiceAccount's namespace on the member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PolicyRule {
    /// The allowed verbs; * allows all.
    pub verbs: Vec<String>,
    /// The resources' API groups; the empty string is the core group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    /// Resources by plural name, or resource/subresource.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    /// Limits the rule to objects with these names. Leave the key out to allow every name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub resource_names: Option<Vec<String>>,
    /// URL paths that are not resources, such as /metrics. Only in a ClusterRole.
    #[serde(default, rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub non_resource_urls: Vec<String>,
}
