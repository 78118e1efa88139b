//! What the agent reports on a ClusterPermission.

use crate::conditions::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// True once the member holds exactly what the generation that it names asks for.
pub const APPLIED: &str = "AppliedRBACManifestWork";
/// Present, and False, only while the object is refused as a whole.
pub const VALIDATION: &str = "Validation";
pub const ROLES_EXIST: &str = "ValidateRolesExist";
pub const CLUSTER_ROLES_EXIST: &str = "ValidateClusterRolesExist";
/// On each object: whether it is on the member as written.
pub const OBJECT_APPLIED: &str = "Applied";
/// On a binding, with `validate`: present, and False, only while its role is missing.
pub const OBJECT_ROLE_EXISTS: &str = "RoleExists";

pub mod reason {
    /// Of [`APPLIED`](super::APPLIED).
    pub const COMPLETE: &str = "AppliedManifestWorkComplete";
    /// Some objects are not on the member; their own conditions say why.
    pub const FAILED: &str = "AppliedManifestWorkFailed";
    /// Everything that this generation revokes is gone, and some of its grants are still being written. Those are left
    /// out of `resourceStatus`.
    pub const IN_PROGRESS: &str = "InProgress";
    /// Something that this generation no longer grants is still on the member.
    pub const REVOCATION_FAILED: &str = "RevocationFailed";
    /// The spec was refused, and the member keeps the last one that was valid.
    pub const REFUSED: &str = "FailedBuildManifestWork";

    /// Of [`VALIDATION`](super::VALIDATION).
    pub const INVALID_SPEC: &str = "InvalidSpec";
    pub const NO_SUCH_CLUSTER: &str = "FailedValidationNotInManagedClusterNamespace";

    /// Of [`OBJECT_APPLIED`](super::OBJECT_APPLIED).
    pub const OBJECT_COMPLETE: &str = "AppliedManifestComplete";
    pub const OBJECT_FAILED: &str = "FailedApplyManifest";
    /// The binding's time is up and it is gone from the member.
    pub const EXPIRED: &str = "Expired";
    pub const NAMESPACE_MISSING: &str = "NamespaceMissing";
    pub const CONFLICT: &str = "Conflict";
    pub const FORBIDDEN: &str = "Forbidden";

    /// Of [`OBJECT_ROLE_EXISTS`](super::OBJECT_ROLE_EXISTS).
    pub const ROLE_NOT_FOUND: &str = "RoleNotFound";
}

/// What the member last confirmed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterPermissionStatus {
    /// AppliedRBACManifestWork says whether the member matches the generation that the condition names. Validation
    /// appears while the spec is refused. ValidateRolesExist and ValidateClusterRolesExist appear with validate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The state of each role and binding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_status: Option<ResourceStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceStatus {
    /// The ClusterRole, if there is one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cluster_roles: Vec<ObjectStatus>,
    /// Each ClusterRoleBinding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cluster_role_bindings: Vec<ObjectStatus>,
    /// Each Role.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<ObjectStatus>,
    /// Each RoleBinding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub role_bindings: Vec<ObjectStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectStatus {
    /// The object's name on the member.
    pub name: String,
    /// Its namespace; absent if it is cluster-scoped.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Applied, and RoleExists while a binding's role is missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub condition: Vec<Condition>,
}
