//! Marks a cluster Unknown when its agent falls silent. A heartbeat is any change to the Lease, timed on this
//! process's monotonic clock: the time that the member wrote in it is never read.

mod gauges;

use crate::{COMPONENT, Context};
use gauges::Gauges;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Resource,
    api::{Patch, PatchParams},
    core::PartialObjectMeta,
    runtime::watcher,
};
use lanyard_api::{
    cluster::{Cluster, READY, SILENCE_LIMIT, TUNNEL_OPEN},
    conditions::{self, Condition, Truth},
    markers::HEARTBEAT_NAMESPACE,
};
use lanyard_daemon::{
    Mirror, Next, ObjectKey, Queue,
    errors::code,
    events::{self, Severity},
    mirror::Version,
    read,
};
use parking_lot::Mutex;
use serde_json::json;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::time::Instant;

struct Health {
    context: Arc<Context>,
    api: Api<PartialObjectMeta<Lease>>,
    leases: Mirror<Version>,
    /// The last sign of life from each cluster.
    heard: Mutex<HashMap<String, Instant>>,
    /// Since when heartbeats could have been heard; `None` while the watch is down.
    listening: Mutex<Option<Instant>>,
    gauges: Gauges,
}

pub(crate) async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let queue = Queue::new(Duration::from_secs(10));
    let health = Arc::new(Health {
        context: context.clone(),
        api: Api::namespaced(context.client.clone(), HEARTBEAT_NAMESPACE),
        leases: Mirror::default(),
        heard: Mutex::default(),
        listening: Mutex::default(),
        gauges: Gauges,
    });
    // Weak, because the context keeps its listeners.
    let (listener, due) = (Arc::downgrade(&health), queue.clone());
    context.on_cluster(move |key, old, new| {
        if let Some(health) = listener.upgrade() {
            health.cluster_changed(&key.name, old, new);
            due.add(key.name.clone());
        }
    });
    let beat = |key: &ObjectKey, old: Option<&Version>, new: Option<&Version>| {
        if new.is_some() && new != old {
            health.hear(&key.name);
        }
    };
    let version = |lease: PartialObjectMeta<Lease>| Version::of(&lease.metadata);
    tokio::select! {
        never = health.leases.follow(health.api.clone(), watcher::Config::default(), version, beat) => never,
        never = queue.run("cluster health", 8, |name| health.check(name)) => never,
        () = health.track_watch() => Ok(()),
    }
}

impl Health {
    fn hear(&self, name: &str) {
        if let Some(heard) = self.heard.lock().get_mut(name) {
            *heard = Instant::now();
        }
    }

    fn cluster_changed(&self, name: &str, old: Option<&Cluster>, new: Option<&Cluster>) {
        self.gauges.show(name, new);
        let Some(new) = new else {
            self.heard.lock().remove(name);
            return;
        };
        // An agent that is back may put Ready right before its heartbeat arrives on the other watch.
        if old.is_none_or(|old| old.metadata.uid != new.metadata.uid || (is_unknown(old) && !is_unknown(new))) {
            self.heard.lock().insert(name.to_owned(), Instant::now());
        }
    }

    async fn track_watch(&self) {
        let mut state = self.leases.state();
        while state.changed().await.is_ok() {
            let up = state.borrow().down_since.is_none();
            let mut listening = self.listening.lock();
            *listening = up.then(|| listening.unwrap_or_else(Instant::now));
        }
    }

    async fn check(&self, name: String) -> anyhow::Result<Next> {
        let cluster = self.context.clusters.get(&ObjectKey::cluster_scoped(&name));
        let Some(cluster) = cluster.filter(|cluster| !is_unknown(cluster)) else { return Ok(Next::Done) };
        let heard = self.heard.lock().get(&name).copied();
        if let Some(left) = patience(heard, *self.listening.lock(), Instant::now()) {
            return Ok(Next::After(left));
        }
        // A watch can stall with no error, so only a live read proves silence.
        let key = ObjectKey::new(HEARTBEAT_NAMESPACE, &name);
        let live = read::get(&self.api, &name).await.inspect_err(|_| self.hear(&name))?;
        if let Some(live) = live.map(|lease| Version::of(lease.meta()))
            && self.leases.get(&key).is_none_or(|seen| *seen != live)
        {
            self.leases.record(key, live, live);
            self.hear(&name);
        }
        if self.heard.lock().get(&name).copied() != heard {
            return Ok(Next::After(SILENCE_LIMIT));
        }
        self.mark_unknown(&name, &cluster).await
    }

    async fn mark_unknown(&self, name: &str, cluster: &Cluster) -> anyhow::Result<Next> {
        let patch = json!({
            "metadata": {"resourceVersion": cluster.metadata.resource_version},
            "status": {"conditions": silenced(cluster.conditions())},
        });
        let client = &self.context.client;
        match read::guarded(&Api::<Cluster>::all(client.clone()))
            .patch_status(name, &PatchParams::default(), &Patch::Merge(patch))
            .await
        {
            Ok(_) => {}
            Err(error) if matches!(code(&error), Some(404 | 409)) => return Ok(Next::Retry),
            Err(error) => return Err(error.into()),
        }
        tracing::warn!(cluster = name, "no heartbeat; the cluster is now Unknown");
        events::record(client, COMPONENT, cluster.object_ref(&()), Severity::Warning, "ClusterStatusUnknown", SILENT);
        Ok(Next::Done)
    }
}

const SILENT: &str = "the agent sent no heartbeat for 40 s: run `lanyard doctor` against the member";

fn is_unknown(cluster: &Cluster) -> bool {
    conditions::find(cluster.conditions(), READY).is_some_and(|ready| ready.status == Truth::Unknown.as_str())
}

/// How much longer to wait for a heartbeat, if at all. Time in which none could have been heard does not count.
fn patience(heard: Option<Instant>, listening: Option<Instant>, now: Instant) -> Option<Duration> {
    let since = heard.unwrap_or(now).max(listening.unwrap_or(now));
    SILENCE_LIMIT.checked_sub(now - since).filter(|left| !left.is_zero())
}

/// The conditions of a cluster whose agent no longer vouches for them.
fn silenced(stored: &[Condition]) -> Vec<Condition> {
    let reported = conditions::find(stored, READY).is_some();
    let reason = if reported { "ClusterStatusUnknown" } else { "ClusterStatusNeverUpdated" };
    let mut result = stored.to_vec();
    conditions::set(&mut result, READY, Truth::Unknown, reason, SILENT, None);
    if conditions::find(stored, TUNNEL_OPEN).is_some() {
        conditions::set(&mut result, TUNNEL_OPEN, Truth::Unknown, reason, SILENT, None);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_counts_only_while_listening() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let left = |heard, listening: Option<u64>, now| patience(Some(at(heard)), listening.map(at), at(now));
        assert_eq!(left(10, Some(0), 49), Some(Duration::from_secs(1)));
        assert_eq!(left(10, Some(0), 50), None);
        assert_eq!(left(10, None, 500), Some(SILENCE_LIMIT));
        assert_eq!(left(10, Some(500), 510), Some(Duration::from_secs(30)));
    }

    #[test]
    fn a_silent_agent_has_no_open_tunnel() {
        let summary = |list: Vec<Condition>| -> Vec<_> {
            list.iter().map(|one| format!("{} {} {}", one.type_, one.status, one.reason)).collect()
        };
        assert_eq!(summary(silenced(&[])), ["Ready Unknown ClusterStatusNeverUpdated"]);
        let mut stored = Vec::new();
        for name in [READY, "Other", TUNNEL_OPEN] {
            conditions::set(&mut stored, name, true, "Fine", "", None);
        }
        let expected =
            ["Ready Unknown ClusterStatusUnknown", "Other True Fine", "TunnelOpen Unknown ClusterStatusUnknown"];
        assert_eq!(summary(silenced(&stored)), expected);
    }
}
