//! The writes to ClusterPermissions.

use super::{
    Controller, Lane,
    plan::{Assignment, EntrySet, staying},
    routing::Facts,
    standing::Writing,
    step::Step,
    summary::Summary,
};
use crate::COMPONENT;
use anyhow::Context;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
};
use lanyard_api::{
    assignment::{MulticlusterRoleAssignment, OWNER_ANNOTATION, REVOKING_ANNOTATION, Revoking},
    cluster::Cluster,
    conditions,
    markers::AGENT_FINALIZER,
    permission::{APPLIED, ClusterPermission, ClusterPermissionSpec, ClusterPermissionStatus, VALIDATION, reason},
    raw::Raw,
};
use lanyard_daemon::{
    Next, ObjectKey,
    errors::{code, describe, found},
    mirror::Version,
    read::{self, Guarded, guarded},
    write,
};
use serde_json::json;

/// A joining cluster's namespace comes a moment after its Cluster, and that is no Error.
const FAILURES_BEFORE_ERROR: u32 = 4;

type Permission = Raw<ClusterPermission>;

impl Controller {
    pub(super) async fn write(&self, lane: Lane, key: ObjectKey) -> anyhow::Result<Next> {
        let Some((step, facts)) = self.claim(lane, &key) else { return Ok(Next::Done) };
        let result = self.take_step(&key, step, &facts).await;
        let conflict = result.as_ref().is_err_and(|error| error.downcast_ref().and_then(code) == Some(409));
        let result = if conflict { Ok(()) } else { result };

        let state = &mut *self.state.lock();
        let failures = state.writes.remove(&key).map_or(0, |(_, failures)| failures) + 1;
        if self.facts(state, &key).slot().step() != Some(step) {
            self.touch(state, &key);
            return Ok(Next::Done);
        }
        if let Err(error) = &result {
            let error = (failures >= FAILURES_BEFORE_ERROR).then(|| conditions::cut(&describe(error.as_ref()), 300));
            state.writes.insert(key.clone(), (Writing { under_way: false, error }, failures));
        }
        self.mark_stale(state, &key);
        // Either a watch has yet to catch up, or something on the hub undoes the write. Neither may make a busy loop.
        result.map(|()| Next::Retry)
    }

    /// The step to take now, if it belongs to this lane and no other lane is writing the same object.
    fn claim(&self, lane: Lane, key: &ObjectKey) -> Option<(Step, Facts)> {
        let state = &mut *self.state.lock();
        let facts = self.facts(state, key);
        let step = facts.slot().step()?;
        if Lane::of(step) != lane {
            self.queue(Lane::of(step)).add(key.clone());
            return None;
        }
        let (writing, _) = state.writes.entry(key.clone()).or_default();
        (!std::mem::replace(&mut writing.under_way, true)).then_some((step, facts))
    }

    async fn take_step(&self, key: &ObjectKey, step: Step, facts: &Facts) -> anyhow::Result<()> {
        let api = Api::<Permission>::namespaced(self.context.client.clone(), &key.namespace);
        let params = PostParams { field_manager: Some(COMPONENT.to_owned()), ..PostParams::default() };
        let written = match step {
            Step::Create(granted) => {
                let meta = ObjectMeta { name: Some(key.name.clone()), ..ObjectMeta::default() };
                let (owner, spec) = wanted(facts, granted)?;
                Some(guarded(&api).create(&params, &Guarded::Decoded(whole(meta, owner, spec)?)).await?.decoded()?)
            }
            Step::Update(granted) => match read(&api, key, facts).await? {
                Some(live) if live.metadata.deletion_timestamp.is_none() => {
                    let (owner, spec) = wanted(facts, granted)?;
                    let object = whole(noting_revocations(live, &spec), owner, spec)?;
                    Some(guarded(&api).replace(&key.name, &params, &Guarded::Decoded(object)).await?.decoded()?)
                }
                other => other,
            },
            Step::Delete => self.delete(&api, key, facts).await?,
            Step::Release => {
                if !self.cluster_exists(facts).await?
                    && let Some(live) = read(&api, key, facts).await?
                {
                    release(&api, live).await?;
                }
                None
            }
            Step::ReleaseWithNamespace => {
                // The namespace is read last: in one that has come back meanwhile, the finalizer must stay.
                if let Some(live) = read(&api, key, facts).await?
                    && self.is_still_terminating(&key.namespace).await?
                {
                    release(&api, live).await?;
                }
                None
            }
            Step::MarkStray(stray) if stray && self.cluster_exists(facts).await? => None,
            Step::MarkStray(stray) => match read(&api, key, facts).await? {
                Some(live) => Some(mark_stray(&api, &live, stray).await?),
                None => None,
            },
        };
        if let Some(written) = written {
            let old = self.permissions.get(key);
            self.permissions.record(key.clone(), Version::of(&written.metadata), Summary::of(&written));
            let new = self.permissions.get(key);
            // The watch may have overtaken the response, and then it has told already.
            if old != new {
                self.permission_changed(key, old.as_deref(), new.as_deref());
            }
        }
        Ok(())
    }

    async fn delete(
        &self,
        api: &Api<Permission>,
        key: &ObjectKey,
        facts: &Facts,
    ) -> anyhow::Result<Option<Permission>> {
        let Some(stored) = &facts.stored else { return Ok(None) };
        if let (None, Some(owner)) = (&facts.assignment, &stored.owner) {
            let mras =
                Api::<Raw<MulticlusterRoleAssignment>>::namespaced(self.context.client.clone(), &owner.namespace);
            if read::get(&mras, &owner.name).await?.is_some() {
                return Ok(None);
            }
        }
        if !stored.has_finalizer
            && staying(facts.cluster.as_deref()).is_some()
            && let Some(mut live) = read(api, key, facts).await?
        {
            hold(&mut live.metadata);
            write::finalizers(&guarded(api), &live.metadata, live.finalizers()).await?;
        }
        let preconditions = Preconditions { uid: stored.uid.clone(), resource_version: None };
        let deleted = guarded(api).delete(&key.name, &DeleteParams::default().preconditions(preconditions)).await;
        let still_there =
            found(deleted, &key.name)?.and_then(|answer| answer.left()).map(Guarded::decoded).transpose()?;
        Ok(still_there.filter(|object| object.metadata.deletion_timestamp.is_some()))
    }

    /// Asks the hub itself, as the mirror of Clusters may be behind.
    async fn cluster_exists(&self, facts: &Facts) -> kube::Result<bool> {
        let Some(name) = &facts.name else { return Ok(false) };
        let clusters = Api::<Raw<Cluster>>::all(self.context.client.clone());
        Ok(read::get(&clusters, name.as_str()).await?.is_some())
    }

    async fn is_still_terminating(&self, namespace: &str) -> kube::Result<bool> {
        let live = read::get(&Api::<Namespace>::all(self.context.client.clone()), namespace).await?;
        Ok(live.is_some_and(|live| live.meta().deletion_timestamp.is_some()))
    }
}

async fn release(api: &Api<Permission>, mut live: Permission) -> kube::Result<()> {
    live.finalizers_mut().retain(|finalizer| finalizer != AGENT_FINALIZER);
    write::finalizers(&guarded(api), &live.metadata, live.finalizers()).await.map(drop)
}

/// The object that the step was decided for, as it is now.
async fn read(api: &Api<Permission>, key: &ObjectKey, facts: &Facts) -> anyhow::Result<Option<Permission>> {
    let live = read::get(api, &key.name).await?.map(Guarded::decoded).transpose()?;
    Ok(live.filter(|live| facts.stored.as_ref().is_some_and(|stored| stored.uid == live.metadata.uid)))
}

fn wanted(facts: &Facts, granted: EntrySet) -> anyhow::Result<(&Assignment, ClusterPermissionSpec)> {
    let owner = facts.assignment.as_deref().context("no MRA grants this")?;
    if granted.is_empty() {
        return Ok((owner, ClusterPermissionSpec::default()));
    }
    Ok((owner, owner.in_force().context("its MRA is not in force")?.permission(granted)))
}

fn hold(meta: &mut ObjectMeta) {
    let finalizers = meta.finalizers.get_or_insert_default();
    if !finalizers.iter().any(|finalizer| finalizer == AGENT_FINALIZER) {
        finalizers.push(AGENT_FINALIZER.to_owned());
    }
}

/// The object to send: our marks are added to `meta`, and other people's stay.
fn whole(mut meta: ObjectMeta, owner: &Assignment, spec: ClusterPermissionSpec) -> serde_json::Result<Permission> {
    hold(&mut meta);
    meta.managed_fields = None;
    let owner = ObjectKey::of(&owner.meta).to_string();
    meta.annotations.get_or_insert_default().insert(OWNER_ANNOTATION.to_owned(), owner);
    serde_json::from_value(serde_json::to_value(ClusterPermission { metadata: meta, spec, status: None })?)
}

/// The metadata of `live`, with a record of what a change to `new` takes away.
fn noting_revocations(mut live: Permission, new: &ClusterPermissionSpec) -> ObjectMeta {
    let old = live.strict_spec::<ClusterPermissionSpec>().unwrap_or_default();
    if old != *new {
        let pending = Revoking::pending(&live.metadata, &live.status());
        match Revoking::annotation(pending, &old, new, live.metadata.generation.unwrap_or_default() + 1) {
            Some(record) => live.annotations_mut().insert(REVOKING_ANNOTATION.to_owned(), record),
            None => live.annotations_mut().remove(REVOKING_ANNOTATION),
        };
    }
    live.metadata
}

async fn mark_stray(api: &Api<Permission>, live: &Permission, stray: bool) -> anyhow::Result<Permission> {
    let mut all = live.status::<ClusterPermissionStatus>().conditions;
    all.retain(|condition| condition.reason != reason::NO_SUCH_CLUSTER);
    if stray {
        let message = "this namespace belongs to no cluster: put the ClusterPermission in karmada-es-<cluster>, \
                       for a cluster that `kubectl get clusters` lists";
        for type_ in [VALIDATION, APPLIED] {
            conditions::set(&mut all, type_, false, reason::NO_SUCH_CLUSTER, message, live.metadata.generation);
        }
    }
    // The resourceVersion keeps this from overwriting what an agent has just reported.
    let patch = json!({"metadata": {"resourceVersion": live.metadata.resource_version}, "status": {"conditions": all}});
    Ok(guarded(api).patch_status(&live.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?.decoded()?)
}
