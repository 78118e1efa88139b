//! Marks a cluster Unknown when its agent falls silent. A heartbeat is any change to the Lease, timed on this
//! process's monotonic clock: the time that the member wrote in it is never read.

mod gauges;

use crate::{
    COMPONENT, Context,
    fleet::{Change, Member, Readiness},
};
use gauges::Gauges;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Resource,
    api::{Patch, PatchParams},
    core::PartialObjectMeta,
};
use lanyard_api::{
    ClusterName,
    cluster::{Cluster, READY, SILENCE_LIMIT, TUNNEL_OPEN},
    conditions::{self, Condition, Truth},
    markers::HEARTBEAT_NAMESPACE,
};
use lanyard_daemon::{
    Next, Queue,
    cache::Version,
    errors::code,
    events::{self, Severity},
    read,
};
use parking_lot::Mutex;
use serde_json::json;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::time::Instant;

struct Health {
    context: Arc<Context>,
    leases: Api<PartialObjectMeta<Lease>>,
    /// The last sign of life from each cluster.
    heard: Mutex<HashMap<ClusterName, Instant>>,
    /// Since when heartbeats could have been heard; `None` while the watch is down.
    listening: Mutex<Option<Instant>>,
    gauges: Gauges,
}

pub(crate) async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let queue = Queue::new(Duration::from_secs(10));
    let health = Arc::new(Health {
        context: context.clone(),
        leases: Api::namespaced(context.client.clone(), HEARTBEAT_NAMESPACE),
        heard: Mutex::default(),
        listening: Mutex::default(),
        gauges: Gauges,
    });
    let subscriber = Arc::downgrade(&health);
    let due = queue.clone();
    context.fleet.subscribe(move |name, change| {
        let Some(health) = subscriber.upgrade() else { return };
        match change {
            Change::Member { old, new } => {
                health.member_changed(name, old, new);
                due.add(name.clone());
            }
            Change::LeaseWritten => health.hear(name),
            Change::LeaseDeleted | Change::Namespace(_) => {}
        }
    });
    tokio::select! {
        never = queue.run("cluster health", 8, |name| health.check(name)) => never,
        () = health.track_watch() => Ok(()),
    }
}

impl Health {
    fn hear(&self, name: &ClusterName) {
        if let Some(heard) = self.heard.lock().get_mut(name) {
            *heard = Instant::now();
        }
    }

    fn member_changed(&self, name: &ClusterName, old: Option<&Member>, new: Option<&Member>) {
        self.gauges.show(name, new);
        let Some(new) = new else {
            self.heard.lock().remove(name);
            return;
        };
        // An agent that is back may put Ready right before its heartbeat arrives on the other watch.
        if old.is_none_or(|old| old.uid != new.uid || (is_unknown(old) && !is_unknown(new))) {
            self.heard.lock().insert(name.clone(), Instant::now());
        }
    }

    async fn track_watch(&self) {
        let mut state = self.context.fleet.lease_watch();
        // The watch may have come up before this controller started.
        state.mark_changed();
        while state.changed().await.is_ok() {
            let up = state.borrow().down_since.is_none();
            let mut listening = self.listening.lock();
            *listening = up.then(|| listening.unwrap_or_else(Instant::now));
        }
    }

    async fn check(&self, name: ClusterName) -> anyhow::Result<Next> {
        let member = self.context.fleet.member(&name);
        let Some(member) = member.filter(|member| !is_unknown(member)) else { return Ok(Next::Done) };
        let heard = self.heard.lock().get(&name).copied();
        if let Some(left) = patience(heard, *self.listening.lock(), Instant::now()) {
            return Ok(Next::After(left));
        }
        // A watch can stall with no error, so only a live read proves silence.
        let live = read::get(&self.leases, name.as_str()).await.inspect_err(|_| self.hear(&name))?;
        if let Some(live) = live
            && self.context.fleet.lease_version(&name) != Some(Version::of(live.meta()))
        {
            self.context.fleet.insert_lease(live.meta());
            self.hear(&name);
        }
        if self.heard.lock().get(&name).copied() != heard {
            return Ok(Next::After(SILENCE_LIMIT));
        }
        self.mark_unknown(&name, &member).await
    }

    async fn mark_unknown(&self, name: &ClusterName, member: &Member) -> anyhow::Result<Next> {
        let client = &self.context.client;
        let clusters = Api::<Cluster>::all(client.clone());
        let Some(cluster) = read::get(&clusters, name.as_str()).await? else { return Ok(Next::Retry) };
        // Only the version that was found silent is marked. The agent may have written a later one.
        if Version::of(cluster.meta()) != member.version {
            return Ok(Next::Retry);
        }
        let cluster = cluster.decoded()?;
        let patch = json!({
            "metadata": {"resourceVersion": cluster.metadata.resource_version},
            "status": {"conditions": silenced(cluster.conditions())},
        });
        match read::guarded(&clusters).patch_status(name.as_str(), &PatchParams::default(), &Patch::Merge(patch)).await
        {
            Ok(_) => {}
            Err(error) if matches!(code(&error), Some(404 | 409)) => return Ok(Next::Retry),
            Err(error) => return Err(error.into()),
        }
        tracing::warn!(cluster = name.as_str(), "no heartbeat; the cluster is now Unknown");
        events::record(client, COMPONENT, cluster.object_ref(&()), Severity::Warning, "ClusterStatusUnknown", SILENT);
        Ok(Next::Done)
    }
}

const SILENT: &str = "the agent sent no heartbeat for 40 s: run `lanyard doctor` against the member";

fn is_unknown(member: &Member) -> bool {
    member.readiness == Readiness::Unknown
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
