//! What one pass found on the member, and the status that says so. Pure.

use super::{hub::CachedPermission, rules::object_id};
use crate::apply::{ApplyError, ObjectId, Owner};
use lanyard_api::{
    conditions::{self, Condition},
    names::first_few,
    permission::{
        self as api, ClusterPermissionStatus, MAX_OBJECTS, ObjectStatus, ResourceStatus,
        plan::{RbacKind, RbacRef},
        reason,
    },
};
use lanyard_daemon::errors::code;
use std::collections::{BTreeMap, BTreeSet};

/// Objects that get a message of their own. With more, status could outgrow what the hub stores.
const EXPLAINED: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum ObjectState {
    Applied,
    /// It is still to be written, and no try has failed.
    Pending,
    Expired,
    NamespaceMissing,
    Conflict(String),
    Forbidden(String),
    /// It allows more than it should, and could be neither changed nor deleted.
    NotRevoked(String),
    Failed(String),
}

impl From<ApplyError> for ObjectState {
    fn from(error: ApplyError) -> Self {
        match &error {
            ApplyError::Foreign(_) | ApplyError::Shared(_) => Self::Conflict(error.to_string()),
            ApplyError::Api(cause) if code(cause) == Some(403) => Self::Forbidden(error.to_string()),
            ApplyError::NotRevoked(_) => Self::NotRevoked(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl ObjectState {
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Applied | Self::Pending | Self::Expired)
    }

    fn explain(&self, reference: &RbacRef) -> (&'static str, String) {
        match self {
            Self::Applied => (reason::OBJECT_COMPLETE, String::new()),
            Self::Pending => (reason::IN_PROGRESS, String::new()),
            Self::Expired => (reason::EXPIRED, String::new()),
            Self::NamespaceMissing => {
                (reason::NAMESPACE_MISSING, format!("the namespace {} does not exist", reference.namespace))
            }
            Self::Conflict(why) => (reason::CONFLICT, why.clone()),
            Self::Forbidden(why) => (reason::FORBIDDEN, why.clone()),
            Self::NotRevoked(why) | Self::Failed(why) => (reason::OBJECT_FAILED, why.clone()),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct ObjectOutcome {
    pub state: ObjectState,
    /// The role that a binding in force names.
    pub role: Option<RbacRef>,
    pub role_is_missing: bool,
}

/// An object that is no longer granted, and through which someone may still have access.
#[derive(Clone, Debug, PartialEq)]
pub struct Unrevoked {
    pub id: ObjectId,
    pub why: String,
}

/// What one pass found on the member.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    /// Whether the spec asks for missing roles to be reported.
    pub validate: bool,
    pub objects: BTreeMap<RbacRef, ObjectOutcome>,
    pub unrevoked: Vec<Unrevoked>,
    /// Why nothing can be confirmed, as a clause that follows "while".
    pub obstacle: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// The version on the hub that this pass answered.
    pub owner: Owner,
    was_deleted: bool,
    refusal: Option<String>,
    findings: Findings,
}

impl Findings {
    pub fn has_pending(&self) -> bool {
        self.objects.values().any(|object| object.state == ObjectState::Pending)
    }
}

impl Outcome {
    pub fn new(permission: &CachedPermission, mut findings: Findings) -> Self {
        let expired = findings.objects.iter_mut().filter(|(_, object)| object.state == ObjectState::Expired);
        for (reference, object) in expired {
            let id = object_id(reference);
            if let Some(Unrevoked { why, .. }) = findings.unrevoked.iter().find(|unrevoked| unrevoked.id == id) {
                object.state = ObjectState::Failed(format!("its time is up, but it could not be removed: {why}"));
            }
        }
        let refusal = if permission.is_deleted { None } else { permission.spec.clone().err() };
        Self { owner: permission.owner.clone(), was_deleted: permission.is_deleted, refusal, findings }
    }

    /// Whether the permission was deleted and nothing of it is left on the member.
    pub fn is_cleared(&self) -> bool {
        self.was_deleted && self.findings.unrevoked.is_empty() && self.findings.obstacle.is_none()
    }

    pub fn status(&self, old: &ClusterPermissionStatus) -> ClusterPermissionStatus {
        let generation = Some(self.owner.generation);
        let mut conditions = old.conditions.clone();
        let (why, message) = self.reason_and_message();
        conditions::set(&mut conditions, api::APPLIED, why == reason::COMPLETE, why, &message, generation);
        match &self.refusal {
            Some(why) => {
                conditions::set(&mut conditions, api::VALIDATION, false, reason::INVALID_SPEC, why, generation)
            }
            None => conditions::remove(&mut conditions, api::VALIDATION),
        }
        for (type_, kind, all_found, not_found) in [
            (api::ROLES_EXIST, RbacKind::Role, "AllRolesFound", "RolesNotFound"),
            (api::CLUSTER_ROLES_EXIST, RbacKind::ClusterRole, "AllClusterRolesFound", "ClusterRolesNotFound"),
        ] {
            let missing = self.missing_roles(kind);
            if !self.findings.validate {
                conditions::remove(&mut conditions, type_);
            } else if missing.is_empty() {
                conditions::set(&mut conditions, type_, true, all_found, "", generation);
            } else {
                let message = format!("The member lacks {}", first_few(missing.into_iter().map(object_id), 5));
                conditions::set(&mut conditions, type_, false, not_found, &message, generation);
            }
        }
        let has_objects = !self.findings.objects.is_empty();
        let resource_status = has_objects.then(|| self.resource_status(old.resource_status.as_ref()));
        ClusterPermissionStatus { conditions, resource_status }
    }

    fn missing_roles(&self, kind: RbacKind) -> BTreeSet<&RbacRef> {
        let bindings = self.findings.objects.values().filter(|object| object.role_is_missing);
        bindings.filter_map(|binding| binding.role.as_ref()).filter(|role| role.kind == kind).collect()
    }

    fn reason_and_message(&self) -> (&'static str, String) {
        let short = |id: &ObjectId, why: &str| format!("[{id}: {}]", conditions::cut(why, 300));
        let Findings { objects, unrevoked, obstacle, .. } = &self.findings;
        let mut failed = objects.iter().filter(|(_, object)| object.state.is_failure()).peekable();
        if !unrevoked.is_empty() {
            let left = unrevoked.iter().map(|object| short(&object.id, &object.why));
            (reason::REVOCATION_FAILED, format!("Still on the member: {}", first_few(left, 3)))
        } else if let Some(why) = obstacle {
            (reason::REVOCATION_FAILED, format!("Nothing is confirmed while {why}"))
        } else if let Some(why) = &self.refusal {
            (reason::REFUSED, format!("The spec is refused, and the member keeps the last valid one: {why}"))
        } else if self.findings.has_pending() {
            (reason::IN_PROGRESS, "What is no longer granted has gone. Some grants are still being written".to_owned())
        } else if failed.peek().is_some() {
            let failed =
                failed.map(|(reference, object)| short(&object_id(reference), &object.state.explain(reference).1));
            (reason::FAILED, format!("Not applied: {}", first_few(failed, 3)))
        } else {
            (reason::COMPLETE, "The member has exactly these roles and bindings".to_owned())
        }
    }

    fn resource_status(&self, old: Option<&ResourceStatus>) -> ResourceStatus {
        let mut old = old.cloned().unwrap_or_default();
        let mut old_conditions = BTreeMap::new();
        for kind in RbacKind::ALL {
            for ObjectStatus { namespace, name, condition } in list(&mut old, kind).drain(..) {
                old_conditions.insert(RbacRef { kind, namespace, name }, condition);
            }
        }
        // An object that is not listed counts as pending on the hub.
        let settled = self.findings.objects.iter().filter(|(_, object)| object.state != ObjectState::Pending);
        let mut objects: Vec<_> = settled.collect();
        // A selector can match more namespaces than status has room for, so trouble is listed first.
        objects.sort_by_key(|(_, object)| !object.state.is_failure() && !object.role_is_missing);
        let mut status = ResourceStatus::default();
        for (rank, (reference, object)) in objects.into_iter().take(MAX_OBJECTS + 2).enumerate() {
            let mut condition = old_conditions.remove(reference).unwrap_or_default();
            object.set_conditions(reference, &mut condition, rank < EXPLAINED);
            let entry =
                ObjectStatus { name: reference.name.clone(), namespace: reference.namespace.clone(), condition };
            list(&mut status, reference.kind).push(entry);
        }
        status
    }
}

impl ObjectOutcome {
    fn set_conditions(&self, reference: &RbacRef, list: &mut Vec<Condition>, with_messages: bool) {
        let shown = |message: &str| if with_messages { conditions::cut(message, 400) } else { String::new() };
        let (why, message) = self.state.explain(reference);
        conditions::set(list, api::OBJECT_APPLIED, self.state == ObjectState::Applied, why, &shown(&message), None);
        match &self.role {
            Some(role) if self.role_is_missing => {
                let message = shown(&format!("the {} does not exist", object_id(role)));
                conditions::set(list, api::OBJECT_ROLE_EXISTS, false, reason::ROLE_NOT_FOUND, &message, None);
            }
            _ => conditions::remove(list, api::OBJECT_ROLE_EXISTS),
        }
    }
}

fn list(status: &mut ResourceStatus, kind: RbacKind) -> &mut Vec<ObjectStatus> {
    match kind {
        RbacKind::ClusterRole => &mut status.cluster_roles,
        RbacKind::Role => &mut status.roles,
        RbacKind::ClusterRoleBinding => &mut status.cluster_role_bindings,
        RbacKind::RoleBinding => &mut status.role_bindings,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference(name: &str) -> RbacRef {
        RbacRef { kind: RbacKind::ClusterRoleBinding, namespace: String::new(), name: name.to_owned() }
    }

    fn findings(states: &[(&str, ObjectState)]) -> Findings {
        let object = |state: &ObjectState| ObjectOutcome { state: state.clone(), role: None, role_is_missing: false };
        let objects = states.iter().map(|(name, state)| (reference(name), object(state))).collect();
        Findings { objects, ..Findings::default() }
    }

    /// The reason of the whole, and that of each listed binding.
    fn reasons(findings: Findings) -> (String, Vec<String>) {
        let status = Outcome::new(&CachedPermission::example("u"), findings).status(&Default::default());
        let bindings = status.resource_status.unwrap().cluster_role_bindings;
        (status.conditions[0].reason.clone(), bindings.iter().map(|entry| entry.condition[0].reason.clone()).collect())
    }

    #[test]
    fn a_pending_binding_is_left_out_of_a_report_in_progress() {
        let (whole, each) = reasons(findings(&[("a", ObjectState::Pending), ("b", ObjectState::Applied)]));
        assert_eq!(whole, reason::IN_PROGRESS);
        assert_eq!(each, [reason::OBJECT_COMPLETE]);
    }

    #[test]
    fn an_expired_binding_that_still_stands_is_not_reported_as_expired() {
        let mut findings = findings(&[("a", ObjectState::Expired), ("b", ObjectState::Pending)]);
        findings.unrevoked.push(Unrevoked { id: object_id(&reference("a")), why: "denied".to_owned() });
        let (whole, each) = reasons(findings);
        assert_eq!(whole, reason::REVOCATION_FAILED);
        assert_eq!(each, [reason::OBJECT_FAILED]);
    }

    #[test]
    fn an_obstacle_keeps_a_deletion_from_being_confirmed() {
        let deleted = CachedPermission { is_deleted: true, ..CachedPermission::example("u") };
        let obstacle = Some("the ledger is behind".to_owned());
        assert!(Outcome::new(&deleted, Findings::default()).is_cleared());
        assert!(!Outcome::new(&deleted, Findings { obstacle, ..Findings::default() }).is_cleared());
    }
}
