//! Admits members, answers their renewals, and keeps each Enrollment's namespace, Lease and RBAC in place.
//!
//! A join passes two queues. The [`Admitter`] takes one token at a time, claims its uses and the clusters' names, and
//! writes the Enrollments. The [`Provisioner`] makes what an Enrollment calls for, and approves the CSR last.

mod accounts;
mod admit;
mod csrs;
mod enrollments;
mod features;
pub(crate) mod live;
mod objects;
mod policy;
mod provision;
mod request;
mod rights;
mod tokens;

use crate::{
    Context,
    fleet::{Change, Member},
};
use admit::Admitter;
use csrs::Csrs;
use enrollments::Enrollments;
use kube::{Api, api::ListParams, core::PartialObjectMeta, runtime::watcher};
use lanyard_api::{ClusterName, enrollment::Enrollment, identity::Mode, token::TokenId, tombstone::Tombstone};
use lanyard_daemon::{Cache, Queue, errors::describe, process::Daemon, read::guarded, retry::Backoff};
use objects::AgentObjects;
use provision::Provisioner;
use std::{sync::Arc, time::Duration};

const RETRY_CAP: Duration = Duration::from_secs(10);
const CONCURRENCY: usize = 16;

#[derive(clap::Args, Clone, Debug)]
pub struct EnrollmentOptions {
    /// What new agents get: certificate, or service-account on a hub that signs none
    #[arg(long, default_value = "certificate")]
    identity: Mode,
}

struct Queues {
    /// Tokens that have a join at [`csrs::Stage::Admission`].
    admission: Queue<TokenId>,
    /// Clusters that have a CSR at [`csrs::Stage::Provisioning`], or whose objects may be out of line.
    provisioning: Queue<ClusterName>,
}

/// Runs on every replica, leading or not. A missing hub feature does not make the shim unready: it still serves the
/// clusters that have joined.
pub async fn report_readiness(daemon: &Daemon, _: &crate::Options) -> anyhow::Result<()> {
    let api = guarded(&Api::<PartialObjectMeta<Enrollment>>::all(daemon.cluster.client()));
    let mut backoff = Backoff::up_to(Duration::from_secs(2));
    #[expect(clippy::disallowed_methods, reason = "the Api is guarded, and one page is enough")]
    while let Err(error) = api.list(&ListParams::default().limit(1)).await {
        daemon.readiness.not_ready(format!("cannot list Enrollments: {}", describe(&error)));
        backoff.wait().await;
    }
    daemon.readiness.ready();
    std::future::pending().await
}

pub(crate) async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let context = &*context;
    let client = &context.client;
    let namespace = &context.options.daemon.namespace;
    let queues = &Queues { admission: Queue::new(RETRY_CAP), provisioning: Queue::new(RETRY_CAP) };
    let enrollments = &Enrollments::new(client.clone());
    let csrs = &Csrs::new(client.clone(), namespace, queues);
    let objects = &AgentObjects::new(client.clone(), namespace, &context.fleet);
    let tombstones = &Cache::default();
    let admitter = Admitter { context, enrollments, csrs, tombstones };
    let provisioner = Provisioner { context, enrollments, csrs, objects };
    enqueue_changed_clusters(context, queues.provisioning.clone());

    let admit = async {
        tombstones.synced().await;
        queues.admission.run("join token", 1, |token| admitter.admit(token)).await
    };
    let reconcile = async {
        tokio::join!(enrollments.synced(), objects.synced(), csrs.synced());
        tokio::select! {
            never = admit => never,
            never = queues.provisioning.run("enrollment", CONCURRENCY, |name| provisioner.provision(name)) => never,
            never = csrs.clean_up() => never,
        }
    };
    let enqueue = |cluster: ClusterName| queues.provisioning.add(cluster);
    let tombstone_api = Api::<PartialObjectMeta<Tombstone>>::all(client.clone());
    tokio::select! {
        never = enrollments.watch(enqueue) => never,
        never = objects.watch(enqueue) => never,
        never = csrs.watch() => never,
        never = tombstones.watch(tombstone_api, watcher::Config::default(), drop, |_, _, _| {}) => never,
        never = reconcile => never,
        never = tokens::sweep(client) => never,
        never = features::run(context) => never,
    }
}

/// A Cluster matters here when it is created, is being deleted or is gone. A heartbeat does not matter.
fn enqueue_changed_clusters(context: &Context, queue: Queue<ClusterName>) {
    context.fleet.subscribe(move |name, change| {
        let state = |member: &Member| (member.uid.clone(), member.is_leaving);
        let matters = match change {
            Change::Member { old, new } => old.map(state) != new.map(state),
            Change::Namespace(_) | Change::LeaseDeleted => true,
            Change::LeaseWritten => false,
        };
        if matters {
            queue.add(name.clone());
        }
    });
}
