//! Making the member match one ClusterPermission. Nothing here calls the hub, so no outage delays an expiry or a repair.

use super::{
    Permissions, Pulled, Remembered, STRAYS,
    outcome::{ObjectOutcome, Outcome, State},
    plan::{self, Binding, Content, Place, RbacKind},
};
use crate::{
    apply::{ApplyError, Change, Disposal, ObjectId, Owner, Wanted},
    context::COMPONENT,
    ledger::{Digest, Entry},
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use lanyard_api::{markers::GRANT_OWNER, permission::RoleKind};
use lanyard_daemon::{
    Next, ObjectKey,
    errors::describe,
    events::{self, Severity},
};
use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

const OBJECTS_AT_ONCE: usize = 16;
/// Selectors can multiply a small spec past the agent's memory.
const MAX_EXPANSION: usize = 20_000;
/// How long a revocation waits for the ledger.
const SAVE_FIRST_FOR: Duration = Duration::from_secs(1);
/// Timers stand still while a machine is suspended and ignore a corrected clock, so a long wait is taken in steps.
const RECHECK_EXPIRY_EVERY: Duration = Duration::from_secs(60);

impl Permissions {
    pub(super) async fn enforce(&self, name: &str) -> anyhow::Result<Next> {
        let cluster_roles = self.around.cluster_roles.get().await;
        let grant_owner =
            cluster_roles.get(&ObjectKey::cluster_scoped(GRANT_OWNER)).and_then(|uid| Option::clone(&uid));
        let pulled = self.pulled(name);
        let current = self.remember(name, pulled.as_deref(), grant_owner);
        // Saved first, so that a restart without the hub cannot bring back what this pass revokes. If that fails, the
        // revocation goes ahead, and is not confirmed until the save below succeeds.
        let _ = tokio::time::timeout(SAVE_FIRST_FOR, self.memory.save(Remembered::key_of(name))).await;

        let before = self.engine.claims.of(name);
        let now = Timestamp::now();
        let (mut objects, wanted, next_expiry) = self.survey(current.as_deref(), now).await;
        let keep: HashSet<Digest> = wanted.iter().map(|(_, wanted)| wanted.key).collect();
        let mut unrevoked = self.revoke(name, |key| !keep.contains(&key)).await;

        let owner = current.as_ref().map(|current| current.owner.clone()).unwrap_or_default();
        // A newer version or an expiry may hold a revocation, which must not wait for the grants of this one.
        let is_overtaken = || {
            next_expiry.is_some_and(|at| at <= Timestamp::now())
                || self.pulled(name).map(|now| now.owner.clone()) != pulled.as_ref().map(|then| then.owner.clone())
        };
        let (roles, bindings): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|(place, _)| place.kind <= RbacKind::Role);
        let mut retry = false;
        for stage in [roles, bindings] {
            // A role of that name that is not ours may allow anything.
            let lacks_own_role = |place: &Place| {
                let role = objects.get(place).and_then(|object| objects.get(object.role.as_ref()?));
                role.is_some_and(|role| role.state != State::Applied)
            };
            let (withheld, stage): (Vec<_>, Vec<_>) = stage.into_iter().partition(|(place, _)| lacks_own_role(place));
            let keys: HashSet<_> = withheld.iter().map(|(_, wanted)| wanted.key).collect();
            unrevoked.extend(self.revoke(name, |key| keys.contains(&key)).await);
            let results = self.grant(&owner, &stage, is_overtaken).await;
            if results.len() < stage.len() {
                return Ok(Next::After(Duration::ZERO));
            }
            let mut states =
                vec![State::Conflict("it is withheld until its role is applied".to_owned()); withheld.len()];
            for ((_, wanted), result) in stage.iter().zip(results) {
                if let Err(error @ ApplyError::NotRevoked(_)) = &result {
                    unrevoked.push((wanted.id.clone(), error.to_string()));
                }
                retry |= result.is_err();
                states.push(result.map_or_else(State::from, |()| State::Applied));
            }
            for ((place, _), state) in withheld.iter().chain(&stage).zip(states) {
                objects.entry(place.clone()).and_modify(|object| object.state = state);
            }
        }
        // Any of them may once have been this permission's.
        unrevoked.extend(self.revoke(STRAYS, |_| true).await);
        let changed = before.iter().filter(|old| {
            let applied = self.engine.claims.ledger.get(old.key()).and_then(|new| new.applied.clone());
            old.applied.is_some() && old.applied != applied
        });
        let changed: Vec<_> = changed.map(|record| record.id.clone()).collect();
        if let Some(first) = changed.first()
            && let Err(why) = self.context.sessions.end_refused(&changed).await
        {
            unrevoked.push((first.clone(), why));
        }
        let validate = current.as_ref().is_some_and(|current| current.spec.validate == Some(true));
        if validate {
            self.find_missing_roles(&mut objects).await;
        }

        let unsaved = self.save(name).await.err().map(|error| describe(&error));
        retry |= unsaved.is_some() || !unrevoked.is_empty();
        // One that is not held yet has not been looked at.
        let answered = pulled.filter(|pulled| pulled.is_held() || pulled.is_deleted || current.is_some());
        self.conclude(name, answered.map(|pulled| Outcome::new(&pulled, validate, objects, unrevoked, unsaved)));

        let until_expiry =
            next_expiry.map(|at| Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default());
        Ok(match until_expiry.map(|wait| wait.min(RECHECK_EXPIRY_EVERY)) {
            Some(wait) if retry => Next::RetryWithin(wait),
            Some(wait) => Next::After(wait),
            None if retry => Next::Retry,
            None => Next::Done,
        })
    }

    /// Brings the ledger's copy up to date with what the hub has said, and returns the version to enforce.
    fn remember(&self, name: &str, pulled: Option<&Pulled>, grant_owner: Option<String>) -> Option<Arc<Remembered>> {
        let key = Remembered::key_of(name);
        let confirmed_missing =
            self.missing.lock().remove(name) || *self.context.membership.borrow() == crate::Membership::Departed;
        // Uninstalling the chart revoked these grants. After a new install only the hub may bring them back.
        if self.memory.get(key).is_some_and(|old| old.grant_owner != grant_owner) {
            self.memory.remove(key);
        }
        match pulled {
            Some(pulled) if pulled.is_deleted => self.memory.remove(key),
            Some(pulled) => {
                let is_known = self.memory.get(key).is_some_and(|old| old.owner.uid == pulled.owner.uid);
                match &pulled.spec {
                    // Without the finalizer it could be deleted with nobody waiting for the revocation.
                    Ok(spec) if is_known || pulled.is_held() => {
                        self.memory.put(Remembered { owner: pulled.owner.clone(), spec: spec.clone(), grant_owner });
                    }
                    _ if is_known => {}
                    // An earlier object of this name was deleted, and its grants with it.
                    _ => self.memory.remove(key),
                }
            }
            None if confirmed_missing => self.memory.remove(key),
            None => {}
        }
        self.memory.get(key)
    }

    /// Returns once the ledger on the member has this permission's spec and its objects' UIDs.
    async fn save(&self, name: &str) -> kube::Result<()> {
        self.memory.save(Remembered::key_of(name)).await?;
        for record in self.engine.claims.of(name) {
            self.engine.claims.ledger.save(record.key()).await?;
        }
        Ok(())
    }

    /// Every object that the permission speaks of, those of them to apply, and the next time at which one expires.
    async fn survey(
        &self,
        permission: Option<&Remembered>,
        now: Timestamp,
    ) -> (BTreeMap<Place, ObjectOutcome>, Vec<(Place, Wanted)>, Option<Timestamp>) {
        let (mut objects, mut wanted, mut next_expiry) = (BTreeMap::new(), Vec::new(), None::<Timestamp>);
        let Some(permission) = permission else { return (objects, wanted, next_expiry) };
        let namespaces = self.around.namespaces.get().await.all();
        let namespaces: plan::Namespaces = namespaces
            .iter()
            .filter_map(|(key, labels)| Some((key.name.as_str(), labels.as_ref().as_ref()?)))
            .collect();

        let size = plan::size(&permission.spec, &namespaces);
        if size > MAX_EXPANSION {
            let place =
                Place { kind: RbacKind::RoleBinding, namespace: String::new(), name: permission.owner.name.clone() };
            let why =
                format!("nothing is granted, as the selectors give {size} objects and the limit is {MAX_EXPANSION}");
            objects.insert(place, ObjectOutcome { state: State::Failed(why), role: None, role_is_missing: false });
            return (objects, wanted, next_expiry);
        }
        for (place, content) in plan::plan(&permission.owner.name, &permission.spec, &namespaces) {
            let binding = if let Content::Binding(binding) = &content { Some(binding) } else { None };
            let expires_at = binding.and_then(|binding| binding.expires_at);
            next_expiry = next_expiry.into_iter().chain(expires_at.filter(|at| *at > now)).min();
            let state = match (&content, &permission.grant_owner) {
                (Content::Refused(why), _) => State::Failed(why.clone()),
                _ if expires_at.is_some_and(|at| at <= now) => State::Expired,
                _ if !place.namespace.is_empty() && !namespaces.contains_key(place.namespace.as_str()) => {
                    State::NamespaceMissing
                }
                (_, None) => State::Failed(format!(
                    "the member lacks the ClusterRole {GRANT_OWNER}: install the agent's chart again"
                )),
                (_, Some(uid)) => {
                    wanted.push((place.clone(), place.wanted(&content, uid)));
                    State::Failed("not applied yet".to_owned())
                }
            };
            let role = binding.filter(|_| state != State::Expired).map(|binding| role_of(&place, binding));
            objects.insert(place, ObjectOutcome { state, role, role_is_missing: false });
        }
        (objects, wanted, next_expiry)
    }

    /// Removes those of the owner's objects that are unwanted. Returns what is still there, and why.
    async fn revoke(&self, owner: &str, is_unwanted: impl Fn(Digest) -> bool) -> Vec<(ObjectId, String)> {
        let unwanted = self.engine.claims.of(owner).into_iter().filter(|record| is_unwanted(record.key()));
        let removals = unwanted.map(|record| async move {
            let error = self.engine.release(owner, record.key(), Disposal::Delete).await.err();
            if error.is_none() && record.applied.is_some() {
                tracing::info!(object = ?record.id.to_string(), permission = owner, "revoked");
            }
            error.map(|error| (record.id.clone(), error.to_string()))
        });
        let failures: Vec<_> = stream::iter(removals.collect::<Vec<_>>()).buffered(OBJECTS_AT_ONCE).collect().await;
        failures.into_iter().flatten().collect()
    }

    /// One result for each object in order, cut short if `is_overtaken`.
    async fn grant(
        &self,
        owner: &Owner,
        wanted: &[(Place, Wanted)],
        is_overtaken: impl Fn() -> bool,
    ) -> Vec<Result<(), ApplyError>> {
        let claimed: Vec<_> =
            wanted.iter().map(|(_, wanted)| (wanted, self.engine.claims.claim(owner, wanted))).collect();
        let is_overtaken = &is_overtaken;
        let passes = claimed.into_iter().map(|(wanted, is_new)| async move {
            if is_overtaken() {
                return None;
            }
            Some(self.engine.converge(&owner.name, wanted, is_new).await.map(|(change, seen)| match change {
                Change::None => {}
                Change::Applied => tracing::info!(object = ?wanted.id.to_string(), permission = owner.name, "granted"),
                Change::Repaired => self.record_repair(owner, wanted, &seen.uid),
            }))
        });
        let results: Vec<_> = stream::iter(passes.collect::<Vec<_>>()).buffered(OBJECTS_AT_ONCE).collect().await;
        results.into_iter().flatten().collect()
    }

    fn record_repair(&self, owner: &Owner, wanted: &Wanted, uid: &str) {
        let about = ObjectReference {
            api_version: Some(wanted.kind.resource.api_version.clone()),
            kind: Some(wanted.id.kind.clone()),
            namespace: Some(wanted.id.namespace.clone()).filter(|namespace| !namespace.is_empty()),
            name: Some(wanted.id.name.clone()),
            uid: Some(uid.to_owned()),
            ..ObjectReference::default()
        };
        let message = format!("It was changed or deleted, and is back as the ClusterPermission {} has it", owner.name);
        events::record(&self.context.member.client(), COMPONENT, about, Severity::Warning, "DriftRepaired", &message);
    }

    async fn find_missing_roles(&self, objects: &mut BTreeMap<Place, ObjectOutcome>) {
        // The watch may not have seen these yet.
        let just_applied: Vec<Place> = (objects.iter())
            .filter(|(_, object)| object.role.is_none() && object.state == State::Applied)
            .map(|(place, _)| place.clone())
            .collect();
        for object in objects.values_mut() {
            let Some(role) = object.role.as_ref().filter(|role| just_applied.binary_search(role).is_err()) else {
                continue;
            };
            let key = ObjectKey::new(&role.namespace, &role.name);
            object.role_is_missing = match role.kind {
                RbacKind::Role => self.around.roles.get().await.get(&key).is_none(),
                _ => self.around.cluster_roles.get().await.get(&key).is_none(),
            };
        }
    }
}

fn role_of(place: &Place, binding: &Binding) -> Place {
    let (kind, namespace) = match binding.role_kind {
        RoleKind::Role => (RbacKind::Role, place.namespace.clone()),
        RoleKind::ClusterRole => (RbacKind::ClusterRole, String::new()),
    };
    Place { kind, namespace, name: binding.role.clone() }
}
