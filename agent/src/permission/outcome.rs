//! What one pass found on the member, and the status that says so. Pure.

use super::{
    Pulled,
    plan::{Place, RbacKind},
};
use crate::apply::{ApplyError, ObjectId, Owner};
use lanyard_api::{
    conditions::{self, Condition},
    names::first_few,
    permission::{self as api, ClusterPermissionStatus, MAX_OBJECTS, ObjectStatus, ResourceStatus, reason},
};
use lanyard_daemon::errors::code;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Objects that get a message of their own. With more, status could outgrow what the hub stores.
const EXPLAINED: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Applied,
    Expired,
    NamespaceMissing,
    Conflict(String),
    Forbidden(String),
    Failed(String),
}

impl From<ApplyError> for State {
    fn from(error: ApplyError) -> Self {
        match &error {
            ApplyError::Foreign(_) | ApplyError::Shared(_) => Self::Conflict(error.to_string()),
            ApplyError::Api(cause) if code(cause) == Some(403) => Self::Forbidden(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl State {
    fn is_failure(&self) -> bool {
        !matches!(self, Self::Applied | Self::Expired)
    }

    fn explain(&self, place: &Place) -> (&'static str, String) {
        match self {
            Self::Applied => (reason::OBJECT_COMPLETE, String::new()),
            Self::Expired => (reason::EXPIRED, String::new()),
            Self::NamespaceMissing => {
                (reason::NAMESPACE_MISSING, format!("the namespace {} does not exist", place.namespace))
            }
            Self::Conflict(why) => (reason::CONFLICT, why.clone()),
            Self::Forbidden(why) => (reason::FORBIDDEN, why.clone()),
            Self::Failed(why) => (reason::OBJECT_FAILED, why.clone()),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct ObjectOutcome {
    pub state: State,
    /// The role that a binding in force names.
    pub role: Option<Place>,
    pub role_is_missing: bool,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// The version on the hub that this pass answered.
    pub owner: Owner,
    was_deleted: bool,
    refusal: Option<String>,
    validate: bool,
    objects: BTreeMap<Place, ObjectOutcome>,
    unrevoked: Vec<(ObjectId, String)>,
    /// Why the ledger is behind. Until it is saved, a restart could undo this pass.
    unsaved: Option<String>,
}

impl Outcome {
    pub(super) fn new(
        pulled: &Pulled,
        validate: bool,
        mut objects: BTreeMap<Place, ObjectOutcome>,
        unrevoked: Vec<(ObjectId, String)>,
        unsaved: Option<String>,
    ) -> Self {
        for (place, object) in objects.iter_mut().filter(|(_, object)| object.state == State::Expired) {
            if let Some((_, why)) = unrevoked.iter().find(|(id, _)| *id == place.id()) {
                object.state = State::Failed(format!("its time is up, but it could not be removed: {why}"));
            }
        }
        let refusal = pulled.spec.as_ref().err().filter(|_| !pulled.is_deleted).cloned();
        Self {
            owner: pulled.owner.clone(),
            was_deleted: pulled.is_deleted,
            refusal,
            validate,
            objects,
            unrevoked,
            unsaved,
        }
    }

    /// Whether the permission was deleted and nothing of it is left on the member.
    pub fn is_cleared(&self) -> bool {
        self.was_deleted && self.unrevoked.is_empty() && self.unsaved.is_none()
    }

    pub fn status(&self, old: &ClusterPermissionStatus) -> ClusterPermissionStatus {
        let generation = Some(self.owner.generation);
        let mut conditions = old.conditions.clone();
        let (why, message) = self.verdict();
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
            let roles =
                self.objects.values().filter(|object| object.role_is_missing).filter_map(|object| object.role.as_ref());
            let missing: BTreeSet<_> = roles.filter(|role| role.kind == kind).collect();
            if !self.validate {
                conditions::remove(&mut conditions, type_);
            } else if missing.is_empty() {
                conditions::set(&mut conditions, type_, true, all_found, "", generation);
            } else {
                let message = format!("The member lacks {}", first_few(missing.iter().map(|role| role.id()), 5));
                conditions::set(&mut conditions, type_, false, not_found, &message, generation);
            }
        }
        let resource_status = (!self.objects.is_empty()).then(|| self.resource_status(old.resource_status.as_ref()));
        ClusterPermissionStatus { conditions, resource_status }
    }

    fn verdict(&self) -> (&'static str, String) {
        let short = |id: &ObjectId, why: &str| format!("[{id}: {}]", conditions::cut(why, 300));
        let mut failed = self.objects.iter().filter(|(_, object)| object.state.is_failure()).peekable();
        if !self.unrevoked.is_empty() {
            let left = self.unrevoked.iter().map(|(id, why)| short(id, why));
            (reason::REVOCATION_FAILED, format!("Still on the member: {}", first_few(left, 3)))
        } else if let Some(why) = &self.unsaved {
            (reason::REVOCATION_FAILED, format!("Nothing is confirmed while the agent cannot write its ledger: {why}"))
        } else if let Some(why) = &self.refusal {
            (reason::REFUSED, format!("The spec is refused, and the member keeps the last valid one: {why}"))
        } else if failed.peek().is_some() {
            let failed = failed.map(|(place, object)| short(&place.id(), &object.state.explain(place).1));
            (reason::FAILED, format!("Not on the member: {}", first_few(failed, 3)))
        } else {
            (reason::COMPLETE, "The member has exactly these roles and bindings".to_owned())
        }
    }

    fn resource_status(&self, old: Option<&ResourceStatus>) -> ResourceStatus {
        let mut old = old.cloned().unwrap_or_default();
        let mut before = HashMap::<_, Vec<Condition>>::new();
        for kind in RbacKind::ALL {
            let entries = list(&mut old, kind).drain(..);
            before.extend(entries.map(|entry| ((kind as u8, entry.namespace, entry.name), entry.condition)));
        }
        // A selector can match more namespaces than status has room for; trouble is listed first.
        let mut objects: Vec<_> = self.objects.iter().collect();
        objects.sort_by_key(|(_, object)| !object.state.is_failure() && !object.role_is_missing);
        let mut status = ResourceStatus::default();
        for (rank, (place, object)) in objects.into_iter().take(MAX_OBJECTS + 2).enumerate() {
            let explained =
                |message: String| if rank < EXPLAINED { conditions::cut(&message, 400) } else { String::new() };
            let (namespace, name) = (place.namespace.clone(), place.name.clone());
            let mut condition = before.remove(&(place.kind as u8, namespace.clone(), name.clone())).unwrap_or_default();
            let (why, message) = object.state.explain(place);
            conditions::set(
                &mut condition,
                api::OBJECT_APPLIED,
                object.state == State::Applied,
                why,
                &explained(message),
                None,
            );
            match object.role.as_ref().filter(|_| object.role_is_missing) {
                Some(role) => {
                    let message = explained(format!("the {} does not exist", role.id()));
                    conditions::set(
                        &mut condition,
                        api::OBJECT_ROLE_EXISTS,
                        false,
                        reason::ROLE_NOT_FOUND,
                        &message,
                        None,
                    );
                }
                None => conditions::remove(&mut condition, api::OBJECT_ROLE_EXISTS),
            }
            list(&mut status, place.kind).push(ObjectStatus { name, namespace, condition });
        }
        status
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
