//! Takes a deleted Cluster out of the fleet, and lets a cluster's namespace that someone deleted finish going.

mod contents;
mod plan;
mod records;
pub(crate) mod tombstones;

use crate::{Context, enrollment::live};
use contents::Contents;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Namespace, rbac::v1::Role};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
    core::PartialObjectMeta,
    runtime::watcher,
};
use lanyard_api::{
    ClusterName,
    cluster::{Cluster, DEPARTING, DEPARTURE_FINALIZER, FORCE_ANNOTATION, PURGE_ANNOTATION},
    conditions,
    enrollment::{Enrollment, rbac_name},
    markers::HEARTBEAT_NAMESPACE,
};
use lanyard_daemon::{
    Mirror, Next, ObjectKey, Queue,
    errors::{code, describe, found},
    read::{self, guarded},
    write,
};
use plan::{Agent, Waiting};
use serde_json::json;
use std::{sync::Arc, time::Duration};

/// Only clusters on their way out are looked at again, so nothing here watches Works.
const LOOK_AGAIN_WITHIN: Duration = Duration::from_secs(4);

struct Departures {
    context: Arc<Context>,
    clusters: Api<Cluster>,
    /// Whether each namespace is being deleted.
    namespaces: Mirror<bool>,
}

pub(crate) async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let queue = Queue::<ClusterName>::new(LOOK_AGAIN_WITHIN);
    let due = queue.clone();
    context.on_cluster(move |key, _, cluster| {
        if cluster.is_some_and(|cluster| is_deleted(cluster) || !is_held(cluster))
            && let Ok(name) = key.name.parse()
        {
            due.add(name);
        }
    });
    let namespace_changed = |key: &ObjectKey, old: Option<&bool>, new: Option<&bool>| {
        if [old, new].contains(&Some(&true))
            && let Some(name) = ClusterName::from_namespace(&key.name)
        {
            queue.add(name);
        }
    };
    let client = context.client.clone();
    let departures = Departures { context, clusters: Api::all(client.clone()), namespaces: Mirror::default() };
    let terminating = |namespace: PartialObjectMeta<Namespace>| namespace.metadata.deletion_timestamp.is_some();
    let namespaces =
        departures.namespaces.follow(Api::all(client), watcher::Config::default(), terminating, namespace_changed);
    let work = async {
        departures.context.clusters.synced().await;
        queue.run("departure", 8, |name| departures.reconcile(name)).await
    };
    tokio::select! {
        never = namespaces => never,
        never = work => never,
        never = tombstones::sweep(&departures.context.client) => never,
    }
}

fn is_deleted(cluster: &Cluster) -> bool {
    cluster.metadata.deletion_timestamp.is_some()
}

fn is_held(cluster: &Cluster) -> bool {
    cluster.finalizers().iter().any(|name| name == DEPARTURE_FINALIZER)
}

impl Departures {
    async fn reconcile(&self, name: ClusterName) -> anyhow::Result<Next> {
        let result = match self.context.clusters.get(&ObjectKey::cluster_scoped(name.as_str())) {
            Some(cluster) if is_deleted(&cluster) && is_held(&cluster) => self.depart(&name).await,
            Some(cluster) if !is_deleted(&cluster) && !is_held(&cluster) => {
                let finalizers = [cluster.finalizers(), &[DEPARTURE_FINALIZER.to_owned()]].concat();
                write::finalizers(&guarded(&self.clusters), &cluster.metadata, &finalizers).await.map(|_| Next::Retry)
            }
            _ => self.unblock_namespace(&name).await,
        };
        match result {
            Err(error) if code(&error) == Some(409) => Ok(Next::Retry),
            result => Ok(result?),
        }
    }

    /// The agent's rights go with its namespace, so it can release nothing there.
    async fn unblock_namespace(&self, name: &ClusterName) -> kube::Result<Next> {
        if self.namespaces.get(&ObjectKey::cluster_scoped(&name.namespace())).is_none_or(|terminating| !*terminating) {
            return Ok(Next::Done);
        }
        let contents = Contents::read(&self.context.client, &name.namespace()).await?;
        // Read after the contents: those of a namespace that has come back meanwhile must keep their finalizers.
        if self.namespace(name).await?.is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some()) {
            // The ClusterPermissions are left to the role assignments' controller, which first records their loss.
            contents.works.stop_waiting_for_agent().await?;
        }
        Ok(Next::Retry)
    }

    async fn depart(&self, name: &ClusterName) -> kube::Result<Next> {
        // Read live: a stale copy could be of an earlier Cluster with this name.
        let cluster = live::get(&self.clusters, name.as_str()).await?;
        let Some(cluster) = cluster.filter(|cluster| is_deleted(cluster) && is_held(cluster)) else {
            return Ok(Next::Done);
        };
        match self.advance(name, &cluster).await {
            Ok(Some(waiting)) => self.announce(name, &cluster, &waiting).await.map(|()| Next::Retry),
            Ok(None) => {
                let others: Vec<_> =
                    cluster.finalizers().iter().filter(|f| *f != DEPARTURE_FINALIZER).cloned().collect();
                write::finalizers(&guarded(&self.clusters), &cluster.metadata, &others).await?;
                tracing::info!(cluster = %name, forced = cluster.asks_for(FORCE_ANNOTATION), "left the fleet");
                Ok(Next::Done)
            }
            Err(error) => {
                self.announce(name, &cluster, &Waiting::Failed(describe(&error))).await?;
                Err(error)
            }
        }
    }

    /// Does every step that is due, and says what the next one waits for. Each step can be done again.
    async fn advance(&self, name: &ClusterName, cluster: &Cluster) -> kube::Result<Option<Waiting>> {
        let client = &self.context.client;
        let contents = Contents::read(client, &name.namespace()).await?;
        let namespace = self.namespace(name).await?;
        let terminating = namespace.as_ref().is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some());
        let forced = cluster.asks_for(FORCE_ANNOTATION);
        contents.revoke_grants().await?;
        contents.delete_works(cluster.asks_for(PURGE_ANNOTATION)).await?;
        if forced {
            contents.permissions.stop_waiting_for_agent().await?;
        }
        if forced || terminating {
            contents.works.stop_waiting_for_agent().await?;
        }
        let (grants, works) = (contents.permissions.outstanding(), contents.works.outstanding());
        let (key, now) = (name.as_str(), DeleteParams::default());
        let enrollments = Api::<Enrollment>::all(client.clone());
        let enrollment = live::get(&enrollments, key).await?;
        let agent = match &enrollment {
            Some(_) if cluster.agent().is_some() && (terminating || namespace.is_none()) => Agent::Blind,
            Some(enrollment) if enrollment.spec.revoked_at.is_none() => Agent::Enrolled,
            _ => Agent::CutOff,
        };
        if let Some(waiting) = plan::before_cutting_off(cluster, grants, works, agent) {
            return Ok(Some(waiting));
        }

        // The agent's rights go first, so that it cannot write anything back.
        if let Some(enrollment) = enrollment {
            // Also after an orderly departure: the member may hold a grant whose ClusterPermission went unconfirmed.
            let keep_until = tombstones::keep_until(cluster, &enrollment, conditions::now().0);
            tombstones::write(client, &self.context.options.daemon.namespace, &enrollment, keep_until).await?;
            if enrollment.metadata.deletion_timestamp.is_none() {
                found(guarded(&enrollments).delete(key, &now).await, key)?;
            }
            return Ok(Some(Waiting::Identity));
        }
        let Some(namespace) = namespace else {
            let leases = guarded(&Api::<Lease>::namespaced(client.clone(), HEARTBEAT_NAMESPACE));
            found(leases.delete(key, &now).await, key)?;
            records::remove(client, name).await?;
            // The enrollment controller removes the rights, and this Role last.
            let roles = Api::<Role>::namespaced(client.clone(), HEARTBEAT_NAMESPACE);
            return Ok(read::get(&roles, &rbac_name(name)).await?.map(|_| Waiting::Identity));
        };
        if !terminating {
            let namespaces = guarded(&Api::<Namespace>::all(client.clone()));
            found(namespaces.delete(&name.namespace(), &now).await, &name.namespace())?;
        }
        Ok(Some(Waiting::namespace(&namespace)))
    }

    async fn namespace(&self, name: &ClusterName) -> kube::Result<Option<Namespace>> {
        live::get(&Api::all(self.context.client.clone()), &name.namespace()).await
    }

    async fn announce(&self, name: &ClusterName, cluster: &Cluster, waiting: &Waiting) -> kube::Result<()> {
        let mut updated = cluster.conditions().to_vec();
        conditions::set(&mut updated, DEPARTING, true, waiting.reason(), &waiting.to_string(), None);
        if updated != cluster.conditions() {
            let version = &cluster.metadata.resource_version;
            let patch = json!({"metadata": {"resourceVersion": version}, "status": {"conditions": updated}});
            guarded(&self.clusters).patch_status(name.as_str(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        }
        Ok(())
    }
}
