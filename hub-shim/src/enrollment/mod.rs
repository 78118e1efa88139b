//! Admits members, answers their renewals, and keeps each Enrollment's namespace, Lease and RBAC in place.
//!
//! A join passes two queues. `tokens` runs one token at a time, claims uses and names, and writes the Enrollment.
//! `clusters` makes what the Enrollment calls for, and approves last.

mod accounts;
mod admit;
mod answer;
mod features;
mod kept;
pub(crate) mod live;
mod policy;
mod provision;
mod request;
mod rights;

use crate::Context;
use answer::Requests;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kept::Kept;
use kube::{Api, api::ListParams, core::PartialObjectMeta, runtime::watcher};
use lanyard_api::{
    ClusterName, cluster::Cluster, enrollment::Enrollment, identity::Mode, token::TokenId, tombstone::Tombstone,
};
use lanyard_daemon::{Mirror, ObjectKey, Queue, errors::describe, process::Daemon, read::guarded, retry::Backoff};
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc, time::Duration};

const RETRY_CAP: Duration = Duration::from_secs(10);
const CONCURRENCY: usize = 16;

#[derive(clap::Args, Clone, Debug)]
pub struct EnrollmentOptions {
    /// What new agents get: certificate, or service-account on a hub that signs none
    #[arg(long, default_value = "certificate")]
    identity: Mode,
}

struct Enroller {
    context: Arc<Context>,
    enrollments: Mirror<Enrollment>,
    /// The name that each member is enrolled under, by its kube-system UID.
    members: Mutex<HashMap<String, String>>,
    /// By name, which is an identity's ID.
    tombstones: Mirror<()>,
    requests: Requests,
    kept: Kept,
    tokens: Queue<TokenId>,
    clusters: Queue<ClusterName>,
}

/// Runs on every replica, leading or not. A missing hub feature does not make the shim unready: it still serves the
/// clusters that have joined.
pub async fn report_readiness(daemon: &Daemon, _: &crate::Options) -> anyhow::Result<()> {
    let api = guarded(&Api::<PartialObjectMeta<Enrollment>>::all(daemon.link.client()));
    let mut backoff = Backoff::up_to(Duration::from_secs(2));
    while let Err(error) = api.list(&ListParams::default().limit(1)).await {
        daemon.readiness.not_ready(format!("cannot list Enrollments: {}", describe(&error)));
        backoff.wait().await;
    }
    daemon.readiness.ready();
    std::future::pending().await
}

pub(crate) async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let enroller = Enroller {
        kept: Kept::new(context.client.clone(), &context.options.daemon.namespace),
        context,
        enrollments: Mirror::default(),
        members: Mutex::default(),
        tombstones: Mirror::default(),
        requests: Requests::default(),
        tokens: Queue::new(RETRY_CAP),
        clusters: Queue::new(RETRY_CAP),
    };
    let queue = enroller.clusters.clone();
    enroller.context.on_cluster(move |key, old, new| {
        let state = |cluster: &Cluster| (cluster.metadata.uid.clone(), cluster.metadata.deletion_timestamp.is_some());
        if old.map(state) != new.map(state)
            && let Ok(name) = key.name.parse()
        {
            queue.add(name);
        }
    });
    tokio::select! {
        never = enroller.follow_enrollments() => never,
        never = enroller.follow_tombstones() => never,
        never = enroller.follow_requests() => never,
        never = enroller.kept.follow(|cluster| enroller.clusters.add(cluster)) => never,
        never = enroller.work() => never,
        never = enroller.sweep_tokens() => never,
        never = features::run(&enroller.context) => never,
    }
}

impl Enroller {
    async fn work(&self) -> ! {
        tokio::join!(
            self.enrollments.synced(),
            self.context.clusters.synced(),
            self.kept.synced(),
            self.requests.synced()
        );
        let admit = async {
            self.tombstones.synced().await;
            self.tokens.run("join token", 1, |token| self.admit(token)).await
        };
        tokio::select! {
            never = admit => never,
            never = self.clusters.run("enrollment", CONCURRENCY, |cluster| self.provision(cluster)) => never,
            never = self.tidy_requests() => never,
        }
    }

    async fn follow_enrollments(&self) -> ! {
        let slim = |mut enrollment: Enrollment| {
            enrollment.metadata.managed_fields = None;
            enrollment
        };
        let changed = |key: &ObjectKey, old: Option<&Enrollment>, new: Option<&Enrollment>| {
            self.index_member(&key.name, old, new);
            if let Ok(name) = key.name.parse() {
                self.clusters.add(name);
            }
        };
        self.enrollments.follow(self.api(), watcher::Config::default(), slim, changed).await
    }

    async fn follow_tombstones(&self) -> ! {
        let api = self.api::<PartialObjectMeta<Tombstone>>();
        self.tombstones.follow(api, watcher::Config::default(), drop, |_, _, _| {}).await
    }

    fn index_member(&self, name: &str, old: Option<&Enrollment>, new: Option<&Enrollment>) {
        let mut members = self.members.lock();
        if let Some(old) = old.filter(|old| members.get(&old.spec.member_id).is_some_and(|known| known == name)) {
            members.remove(&old.spec.member_id);
        }
        members.extend(new.map(|new| (new.spec.member_id.clone(), name.to_owned())));
    }

    fn api<K: kube::Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.context.client.clone())
    }

    fn csrs(&self) -> Api<CertificateSigningRequest> {
        self.api()
    }

    /// From the API server, not the mirror.
    async fn live<K>(&self, name: &str) -> kube::Result<Option<K>>
    where
        K: kube::Resource<DynamicType = ()> + Clone + serde::de::DeserializeOwned + std::fmt::Debug,
    {
        live::get(&self.api(), name).await
    }

    fn namespace(&self) -> &str {
        &self.context.options.daemon.namespace
    }
}
