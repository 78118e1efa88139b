//! The tunnels that this replica holds, each for as long as its agent is the enrolled one.

use super::Gateway;
use hyper::upgrade::OnUpgrade;
use kube::{Api, runtime::watcher};
use lanyard_api::{ClusterName, enrollment::Enrollment};
use lanyard_daemon::{Cache, ObjectKey, errors::describe, metrics};
use lanyard_tunnel::{Refusal, Tunnel};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use std::{
    collections::HashMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

/// How long tunnels stay open while the watch on Enrollments is down, and a revocation would go unseen.
const TRUST_STALE_FOR: Duration = Duration::from_secs(5);

static OPEN: LazyLock<Gauge> = LazyLock::new(|| metrics::register("gateway_tunnels", "Tunnels held by this replica"));

#[derive(Default)]
pub struct Tunnels {
    /// Each cluster's agent, as a hub user; `None` while it is revoked.
    agents: Cache<Option<String>>,
    /// Set while `agents` may be out of date, because its watch is down.
    stale: AtomicBool,
    open: Mutex<HashMap<ClusterName, OpenTunnel>>,
}

/// Dropping it closes the tunnel.
struct OpenTunnel {
    tunnel: Tunnel,
    agent: String,
    _close: DropGuard,
}

impl Tunnels {
    pub fn started(&self) -> Result<(), String> {
        let state = self.agents.state().borrow().clone();
        if state.lists > 0 { Ok(()) } else { Err(state.error.unwrap_or_else(|| "listing Enrollments".to_owned())) }
    }

    pub fn agent_of(&self, cluster: &ClusterName) -> Result<Option<String>, Refusal> {
        if self.stale.load(Ordering::SeqCst) {
            return Err(Refusal::EnrollmentsUnknown);
        }
        Ok(self.agents.get(&ObjectKey::cluster_scoped(cluster.as_str())).and_then(|agent| (*agent).clone()))
    }

    pub fn get(&self, cluster: &ClusterName) -> Option<Tunnel> {
        self.open.lock().get(cluster).map(|open| open.tunnel.clone())
    }

    /// Runs a tunnel until it breaks, its agent opens another, or its agent is no longer enrolled.
    pub async fn hold(&self, cluster: ClusterName, agent: String, upgrade: OnUpgrade) {
        let Ok(io) = upgrade.await else { return };
        let Ok((tunnel, running)) = Tunnel::open(io).await else { return };
        let closed = CancellationToken::new();
        self.change(|open| {
            open.insert(cluster.clone(), OpenTunnel { tunnel, agent, _close: closed.clone().drop_guard() })
        });
        // A revocation may have come since the request was checked.
        self.close_if_revoked(&cluster);
        tracing::info!(%cluster, "a tunnel opened");
        let error = closed.run_until_cancelled(running).await.and_then(Result::err);
        // Whatever takes an entry out cancels its token, so an entry with a live token is still this one.
        self.change(|open| if closed.is_cancelled() { None } else { open.remove(&cluster) });
        tracing::info!(%cluster, error = error.map(|error| describe(&error)), "a tunnel closed");
    }

    pub fn close_all(&self) {
        self.change(|open| {
            open.clear();
            None
        });
    }

    async fn close_while_stale(&self) -> ! {
        // `self` holds the sender, so the channel cannot close.
        let mut watch = self.agents.state();
        loop {
            let _ = watch.wait_for(|state| state.error.is_some()).await;
            if timeout(TRUST_STALE_FOR, watch.wait_for(|state| state.error.is_none())).await.is_err() {
                tracing::warn!("cannot watch Enrollments; no tunnel stays open until the watch is back");
                self.stale.store(true, Ordering::SeqCst);
                self.close_all();
                let _ = watch.wait_for(|state| state.error.is_none()).await;
                self.stale.store(false, Ordering::SeqCst);
            }
        }
    }

    fn close_if_revoked(&self, cluster: &ClusterName) {
        self.change(|open| {
            let connected = &open.get(cluster)?.agent;
            // While the Enrollments are not known, no agent counts as enrolled.
            let enrolled = self.agent_of(cluster).unwrap_or_default();
            if enrolled.as_ref() == Some(connected) { None } else { open.remove(cluster) }
        });
    }

    /// Closes the tunnel that `edit` takes out, before anyone else sees the table.
    fn change(&self, edit: impl FnOnce(&mut HashMap<ClusterName, OpenTunnel>) -> Option<OpenTunnel>) {
        let mut open = self.open.lock();
        drop(edit(&mut open));
        OPEN.set(open.len().try_into().unwrap_or(i64::MAX));
    }
}

/// Removing an agent's RBAC does not end a connection that is already open, so the gateway does.
pub async fn watch_enrollments(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let tunnels = &gateway.tunnels;
    OPEN.set(0);
    let changed = |key: &ObjectKey, _: Option<&Option<String>>, _: Option<&Option<String>>| {
        if let Ok(cluster) = key.name.parse() {
            tunnels.close_if_revoked(&cluster);
        }
    };
    let api = Api::<Enrollment>::all(gateway.client.clone());
    let agent = |enrollment: Enrollment| enrollment.user_name();
    tokio::select! {
        never = tunnels.agents.watch(api, watcher::Config::default(), agent, changed) => never,
        never = tunnels.close_while_stale() => never,
    }
}
