//! Reading what a member has confirmed from a ClusterPermission's status.

use crate::{
    conditions::{self, Truth},
    permission::{self, ClusterPermissionStatus, OBJECT_APPLIED, OBJECT_ROLE_EXISTS, ObjectStatus, reason},
};

/// The generation whose revocations the member has confirmed: it holds nothing that only an earlier one granted. Single
/// bindings may have failed, or may still be on their way.
pub fn confirmed_generation(status: &ClusterPermissionStatus) -> Option<i64> {
    let applied = conditions::find(&status.conditions, permission::APPLIED)?;
    match applied.reason.as_str() {
        reason::COMPLETE | reason::FAILED | reason::IN_PROGRESS => applied.observed_generation,
        _ => None,
    }
}

/// Each ClusterRoleBinding and RoleBinding in the member's report.
pub fn reported_bindings(status: &ClusterPermissionStatus) -> impl Iterator<Item = &ObjectStatus> {
    status.resource_status.iter().flat_map(|all| all.cluster_role_bindings.iter().chain(&all.role_bindings))
}

/// What became of one binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome<'a> {
    Held,
    /// It is on the member, and gives nothing until its role is too.
    RoleMissing,
    NamespaceMissing,
    Expired,
    Failed(&'a str),
    Unreported,
}

impl<'a> Outcome<'a> {
    pub fn of(binding: &'a ObjectStatus) -> Self {
        let Some(applied) = conditions::find(&binding.condition, OBJECT_APPLIED) else { return Self::Unreported };
        let role = conditions::find(&binding.condition, OBJECT_ROLE_EXISTS);
        match applied.reason.as_str() {
            reason::EXPIRED => Self::Expired,
            reason::NAMESPACE_MISSING => Self::NamespaceMissing,
            _ if applied.status != Truth::True.as_str() => {
                Self::Failed(if applied.message.is_empty() { &applied.reason } else { &applied.message })
            }
            _ if role.is_some_and(|role| role.status != Truth::True.as_str()) => Self::RoleMissing,
            _ => Self::Held,
        }
    }
}
