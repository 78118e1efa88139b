//! Turns each MRA into one ClusterPermission per selected cluster, and what the members report into its status.
//!
//! The decisions are pure: [`plan`] (which bindings), [`step`] (which write), [`standing`] and [`status`] (what to say).
//! `routing` finds what a change touches, `permissions` makes the writes, and `report` looks after the MRA itself.

mod lost;
mod metrics;
mod permissions;
pub mod plan;
mod report;
mod routing;
pub mod standing;
pub mod status;
pub mod step;
pub mod summary;
#[cfg(test)]
mod tests;

use crate::Context;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, core::PartialObjectMeta, runtime::watcher};
use lanyard_daemon::{Mirror, ObjectKey, Queue};
use parking_lot::Mutex;
use plan::Assignment;
use std::{sync::Arc, time::Duration};
use step::Step;
use summary::{Summarised, Summary};

/// In each lane. The API server's own fairness does the rest.
const WRITES_AT_ONCE: usize = 24;
const REPORTS_AT_ONCE: usize = 8;
const RETRY_CAP: Duration = Duration::from_secs(8);
const PAGE_SIZE: u32 = 200;

/// Each has its own queue and workers, so neither a removal nor an edit waits behind a backlog of new grants.
#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Removals,
    Edits,
    Grants,
}

impl Lane {
    fn of(step: Step) -> Self {
        match step {
            Step::Delete | Step::Release | Step::ReleaseWithNamespace => Self::Removals,
            Step::Update(_) => Self::Edits,
            Step::Create(_) | Step::MarkStray(_) => Self::Grants,
        }
    }
}

struct Controller {
    context: Arc<Context>,
    assignments: Mirror<Assignment>,
    permissions: Mirror<Summary>,
    /// Whether each namespace is being deleted.
    namespaces: Mirror<bool>,
    state: Mutex<routing::State>,
    removals: Queue<ObjectKey>,
    edits: Queue<ObjectKey>,
    grants: Queue<ObjectKey>,
    reports: Queue<ObjectKey>,
}

impl Controller {
    fn queue(&self, lane: Lane) -> &Queue<ObjectKey> {
        match lane {
            Lane::Removals => &self.removals,
            Lane::Edits => &self.edits,
            Lane::Grants => &self.grants,
        }
    }

    async fn work(self: &Arc<Self>) -> ! {
        // Until all the lists are in, an absence means nothing.
        tokio::join!(
            self.context.clusters.synced(),
            self.assignments.synced(),
            self.permissions.synced(),
            self.namespaces.synced()
        );
        let this = Arc::downgrade(self);
        self.context.on_cluster(move |key, old, new| {
            if let Some(this) = this.upgrade() {
                this.cluster_changed(key, old, new);
            }
        });
        self.start();
        let lane = |lane| self.queue(lane).run("ClusterPermission", WRITES_AT_ONCE, move |key| self.write(lane, key));
        tokio::select! {
            never = lane(Lane::Removals) => never,
            never = lane(Lane::Edits) => never,
            never = lane(Lane::Grants) => never,
            never = self.reports.run("MulticlusterRoleAssignment", REPORTS_AT_ONCE, |key| self.report(key)) => never,
        }
    }
}

pub(crate) async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let _term = metrics::Term;
    let client = context.client.clone();
    let this = Arc::new(Controller {
        context,
        assignments: Mirror::default(),
        permissions: Mirror::default(),
        namespaces: Mirror::default(),
        state: Mutex::default(),
        removals: Queue::new(RETRY_CAP),
        edits: Queue::new(RETRY_CAP),
        grants: Queue::new(RETRY_CAP),
        reports: Queue::new(RETRY_CAP),
    });
    let config = watcher::Config::default().page_size(PAGE_SIZE);
    let assignments =
        this.assignments.follow(Api::all(client.clone()), config.clone(), Assignment::new, |key, _, _| {
            this.assignment_changed(key);
        });
    let terminating = |namespace: PartialObjectMeta<Namespace>| namespace.metadata.deletion_timestamp.is_some();
    let namespaces = this.namespaces.follow(Api::all(client.clone()), config.clone(), terminating, |key, _, new| {
        if new.is_none_or(|terminating| *terminating) {
            this.namespace_going(&key.name);
        }
    });
    let summary = |object: Summarised| object.summary;
    let permissions = this.permissions.follow(Api::all(client), config, summary, |key, old, new| {
        this.permission_changed(key, old, new);
    });
    tokio::select! {
        never = assignments => never,
        never = permissions => never,
        never = namespaces => never,
        never = this.work() => never,
    }
}
