//! The steps of one pass over a ClusterPermission, from its spec, the time and what is known of the member. Pure.

use super::{
    outcome::{ObjectOutcome, ObjectState},
    rules,
    specs::LastValidSpec,
};
use crate::apply::{ApplyError, Drift, Wanted};
use jiff::Timestamp;
use lanyard_api::{
    markers::GRANT_OWNER,
    permission::{
        Binding, Content, RoleKind,
        plan::{self, Namespaces, RbacKind, RbacRef},
    },
};
use std::collections::{BTreeMap, BTreeSet};

/// Selectors can multiply a small spec past the agent's memory.
const MAX_EXPANSION: usize = 20_000;

/// What is known of one wanted object without a call to the member.
pub struct Observed {
    pub drift: Drift,
    /// How the last try to write this manifest failed, if it did.
    pub failure: Option<ObjectState>,
}

/// What to do for one wanted object.
pub struct Step {
    pub reference: RbacRef,
    pub wanted: Wanted,
    /// The object may exist and allow more than it should. That is taken away before anything is granted.
    pub may_have_excess: bool,
    pub grant: Grant,
}

#[derive(Debug, PartialEq)]
pub enum Grant {
    NotNeeded,
    Now,
    /// The binding names this role of the same permission, which must be applied first.
    AfterRole(RbacRef),
}

#[derive(Default)]
pub struct Steps {
    /// Every object that the permission speaks of.
    pub objects: BTreeMap<RbacRef, ObjectOutcome>,
    /// Roles come before bindings. Whatever else the permission has on the member is revoked.
    pub wanted: Vec<Step>,
    pub next_expiry: Option<Timestamp>,
    /// The roles that are ours and that allow no more than is written, even if their last update failed.
    safe_roles: BTreeSet<RbacRef>,
}

pub fn steps(
    permission: &LastValidSpec,
    namespaces: &Namespaces,
    now: Timestamp,
    observe: impl Fn(&Wanted) -> Observed,
) -> Steps {
    let name = &permission.owner.name;
    let size = plan::size(&permission.spec, namespaces);
    if size > MAX_EXPANSION {
        return Steps::too_many(name, size);
    }
    let mut steps = Steps::default();
    // The plan lists roles first, so each binding finds the state of its role.
    for (reference, content) in plan::plan(name, &permission.spec, namespaces) {
        let (role, expires_at) = match &content {
            Content::Binding(binding) => (Some(role_of(&reference, binding)), binding.expires_at),
            _ => (None, None),
        };
        if expires_at.is_some_and(|at| at <= now) {
            steps
                .objects
                .insert(reference, ObjectOutcome { state: ObjectState::Expired, role: None, role_is_missing: false });
            continue;
        }
        steps.next_expiry = steps.next_expiry.into_iter().chain(expires_at).min();

        let state = match wanted_object(&reference, &content, permission, namespaces) {
            Ok(wanted) => steps.add_wanted(&reference, wanted, role.as_ref(), &observe),
            Err(state) => state,
        };
        steps.objects.insert(reference, ObjectOutcome { state, role, role_is_missing: false });
    }
    steps
}

impl Steps {
    fn too_many(name: &str, size: usize) -> Self {
        let reference = RbacRef { kind: RbacKind::RoleBinding, namespace: String::new(), name: name.to_owned() };
        let why = format!("nothing is granted, as the selectors give {size} objects and the limit is {MAX_EXPANSION}");
        let object = ObjectOutcome { state: ObjectState::Failed(why), role: None, role_is_missing: false };
        Self { objects: [(reference, object)].into(), ..Self::default() }
    }

    /// Returns the state of the object. `role` is the one that it names, if it is a binding.
    fn add_wanted(
        &mut self,
        reference: &RbacRef,
        wanted: Wanted,
        role: Option<&RbacRef>,
        observe: impl Fn(&Wanted) -> Observed,
    ) -> ObjectState {
        let role_has_failed = role.and_then(|role| self.objects.get(role)).is_some_and(|role| role.state.is_failure());
        let grant = match role.and_then(|role| self.objects.get_key_value(role)) {
            // A role of that name that is not ours may allow anything.
            Some((role, _)) if role_has_failed && !self.safe_roles.contains(role) => return withheld(),
            Some((role, own_role)) if own_role.state != ObjectState::Applied => Grant::AfterRole(role.clone()),
            _ => Grant::Now,
        };
        let Observed { drift, failure } = observe(&wanted);
        let may_have_excess = matches!(drift, Drift::Outdated | Drift::Differs);
        // If an outdated role allowed too much, it would have been deleted, or reported as not revoked.
        if role.is_none() && drift == Drift::Outdated && !matches!(failure, Some(ObjectState::NotRevoked(_))) {
            self.safe_roles.insert(reference.clone());
        }
        let (state, grant) = match drift {
            Drift::None => (ObjectState::Applied, Grant::NotNeeded),
            Drift::HeldBy(other) => (ApplyError::Shared(other).into(), Grant::NotNeeded),
            _ if role_has_failed => (withheld(), grant),
            Drift::Absent | Drift::Outdated | Drift::Differs => (failure.unwrap_or(ObjectState::Pending), grant),
        };
        self.wanted.push(Step { reference: reference.clone(), wanted, may_have_excess, grant });
        state
    }
}

fn withheld() -> ObjectState {
    ObjectState::Conflict("it is withheld until its role is applied".to_owned())
}

/// The object to apply, or why there is none.
fn wanted_object(
    reference: &RbacRef,
    content: &Content,
    permission: &LastValidSpec,
    namespaces: &Namespaces,
) -> Result<Wanted, ObjectState> {
    if let Content::Refused(why) = content {
        return Err(ObjectState::Failed(why.clone()));
    }
    if !reference.namespace.is_empty() && !namespaces.contains_key(reference.namespace.as_str()) {
        return Err(ObjectState::NamespaceMissing);
    }
    let Some(owner_uid) = &permission.grant_owner else {
        let why = format!("the member lacks the ClusterRole {GRANT_OWNER}: install the agent's chart again");
        return Err(ObjectState::Failed(why));
    };
    Ok(rules::wanted(reference, content, owner_uid))
}

fn role_of(reference: &RbacRef, binding: &Binding) -> RbacRef {
    let (kind, namespace) = match binding.role_kind {
        RoleKind::Role => (RbacKind::Role, reference.namespace.clone()),
        RoleKind::ClusterRole => (RbacKind::ClusterRole, String::new()),
    };
    RbacRef { kind, namespace, name: binding.role.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apply::Owner;
    use serde_json::{Value, json};

    const NOW: &str = "2026-06-01T00:00:00Z";

    fn steps_for(spec: Value, observe: impl Fn(&Wanted) -> Observed) -> Steps {
        let permission = LastValidSpec {
            owner: Owner { name: "p".to_owned(), ..Owner::default() },
            spec: serde_json::from_value(spec).unwrap(),
            grant_owner: Some("uid".to_owned()),
        };
        steps(&permission, &Namespaces::new(), NOW.parse().unwrap(), observe)
    }

    fn observed(drift: Drift) -> Observed {
        Observed { drift, failure: None }
    }

    /// A binding that differs from its manifest, to a role of the same permission that is observed like this.
    fn binding_to_own_role(role: impl Fn() -> Observed) -> Steps {
        let spec = json!({
            "clusterRole": {"rules": [{"verbs": ["get"]}]},
            "clusterRoleBinding": {"subject": {"kind": "User", "name": "a"}},
        });
        steps_for(spec, |wanted| if wanted.id.kind == "ClusterRole" { role() } else { observed(Drift::Differs) })
    }

    #[test]
    fn a_binding_is_granted_once_its_role_is_applied() {
        let steps = binding_to_own_role(|| observed(Drift::None));
        let grants: Vec<_> = steps.wanted.iter().map(|step| &step.grant).collect();
        assert_eq!(grants, [&Grant::NotNeeded, &Grant::Now]);
    }

    #[test]
    fn a_binding_waits_for_a_pending_role_but_loses_its_excess_at_once() {
        let steps = binding_to_own_role(|| observed(Drift::Absent));
        let [role, binding] = steps.wanted.as_slice() else { panic!("expected two steps") };
        assert_eq!((&role.grant, role.may_have_excess), (&Grant::Now, false));
        assert_eq!((&binding.grant, binding.may_have_excess), (&Grant::AfterRole(role.reference.clone()), true));
    }

    #[test]
    fn a_binding_to_a_role_that_failed_is_not_wanted() {
        let failed = || Observed { drift: Drift::Absent, failure: Some(ObjectState::Conflict("foreign".to_owned())) };
        let held = || observed(Drift::HeldBy("other".to_owned()));
        let too_wide = || Observed { drift: Drift::Outdated, failure: Some(ObjectState::NotRevoked(String::new())) };
        for steps in [binding_to_own_role(failed), binding_to_own_role(held), binding_to_own_role(too_wide)] {
            let kinds: Vec<_> = steps.wanted.iter().map(|step| step.reference.kind).collect();
            assert_eq!(kinds, [RbacKind::ClusterRole]);
            assert!(steps.objects.values().all(|object| object.state.is_failure()));
        }
    }

    #[test]
    fn a_binding_stays_wanted_when_its_role_only_failed_to_get_a_new_rule() {
        let failure = Some(ObjectState::Failed("500".to_owned()));
        let steps = binding_to_own_role(|| Observed { drift: Drift::Outdated, failure: failure.clone() });
        let [role, binding] = steps.wanted.as_slice() else { panic!("expected two steps") };
        assert_eq!(binding.grant, Grant::AfterRole(role.reference.clone()));
    }

    #[test]
    fn a_binding_ends_at_its_time_and_the_next_expiry_is_the_earliest_to_come() {
        let binding = |name, at| json!({"name": name, "subject": {"kind": "User", "name": "a"}, "expiresAt": at});
        let bindings = [binding("a", NOW), binding("b", "2026-08-01T00:00:00Z"), binding("c", "2026-07-01T00:00:00Z")];
        let steps = steps_for(json!({"clusterRoleBindings": bindings}), |_| observed(Drift::None));
        let wanted: Vec<_> = steps.wanted.iter().map(|step| step.reference.name.as_str()).collect();
        assert_eq!(wanted, ["b", "c"]);
        assert_eq!(steps.objects.values().next().unwrap().state, ObjectState::Expired);
        assert_eq!(steps.next_expiry, "2026-07-01T00:00:00Z".parse().ok());
    }

    #[test]
    fn nothing_is_wanted_in_a_namespace_that_the_member_lacks() {
        let binding = json!({"namespace": "a", "roleRef": {"kind": "Role"}, "subject": {"kind": "User", "name": "a"}});
        let steps = steps_for(json!({"roleBindings": [binding]}), |_| observed(Drift::Absent));
        assert!(steps.wanted.is_empty());
        assert_eq!(steps.objects.values().next().unwrap().state, ObjectState::NamespaceMissing);
    }
}
