//! The hub's side: enrollment, cluster health, departures and role assignments, and the gateway as its own process.

mod access;
mod departure;
mod enrollment;
mod fanout;
mod fleet;
mod gateway;
mod health;

use fleet::Fleet;
use kube::{Api, Client, runtime::watcher};
use lanyard_api::cluster::Cluster;
use lanyard_daemon::{
    Mirror, ObjectKey, leader,
    process::{Daemon, DaemonOptions},
};
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::task::JoinSet;

/// The shim's name in Events and as a field manager.
const COMPONENT: &str = "lanyard-hub-shim";

/// Enrolls clusters, and turns role assignments into per-cluster permissions.
#[derive(clap::Parser, Clone, Debug)]
#[command(name = "lanyard-hub-shim", version, args_override_self = true)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    pub daemon: DaemonOptions,
    #[command(flatten)]
    enrollment: enrollment::EnrollmentOptions,
}

#[derive(clap::Subcommand, Clone, Debug)]
enum Command {
    /// Serve the aggregated API through which kubectl reaches members
    Gateway(gateway::GatewayOptions),
}

type ClusterListener = Box<dyn Fn(&ObjectKey, Option<&Cluster>, Option<&Cluster>) + Send>;

/// What the shim's controllers share. Made anew for each term as leader.
struct Context {
    options: Options,
    client: Client,
    fleet: Fleet,
    clusters: Mirror<Cluster>,
    cluster_listeners: Mutex<Vec<ClusterListener>>,
}

impl Context {
    async fn watch_fleet(self: Arc<Self>) -> anyhow::Result<()> {
        self.fleet.watch(self.client.clone()).await
    }

    /// Calls `listener` for each Cluster known now, and from then on with the old and new state of each that changes.
    fn on_cluster(&self, listener: impl Fn(&ObjectKey, Option<&Cluster>, Option<&Cluster>) + Send + 'static) {
        let mut listeners = self.cluster_listeners.lock();
        self.clusters.all().iter().for_each(|(key, cluster)| listener(key, None, Some(cluster)));
        listeners.push(Box::new(listener));
    }

    async fn follow_clusters(self: Arc<Self>) -> anyhow::Result<()> {
        let slim = |mut cluster: Cluster| {
            cluster.metadata.managed_fields = None;
            cluster
        };
        let tell = |key: &ObjectKey, old: Option<&Cluster>, new: Option<&Cluster>| {
            self.cluster_listeners.lock().iter().for_each(|listener| listener(key, old, new));
        };
        self.clusters.follow(Api::all(self.client.clone()), watcher::Config::default(), slim, tell).await
    }
}

pub async fn run(daemon: Daemon, options: Options) -> anyhow::Result<()> {
    if let Some(Command::Gateway(gateway)) = options.command {
        return gateway::run(daemon, gateway).await;
    }
    let term = async || {
        let context = Arc::new(Context {
            options: options.clone(),
            client: daemon.link.client(),
            fleet: Fleet::default(),
            clusters: Mirror::default(),
            cluster_listeners: Mutex::default(),
        });
        let mut parts = JoinSet::new();
        parts.spawn(context.clone().watch_fleet());
        parts.spawn(context.clone().follow_clusters());
        parts.spawn(enrollment::run(context.clone()));
        parts.spawn(gateway::withdraw_when_unavailable(daemon.link.client()));
        parts.spawn(health::run(context.clone()));
        parts.spawn(departure::run(context.clone()));
        parts.spawn(access::run(context));
        leader::until_one_fails(parts).await
    };
    tokio::select! {
        result = leader::lead(&daemon, COMPONENT, term) => result,
        result = enrollment::report_readiness(&daemon, &options) => result,
    }
}
