//! From a change to the ClusterPermissions and statuses that it touches, and no others.

use super::{
    Controller, Lane, metrics,
    plan::{Assignment, staying},
    standing::{Standing, Tally, Writing, is_ready},
    step::Slot,
    summary::{Summary, Verdict},
};
use kube::ResourceExt;
use lanyard_api::{ClusterName, assignment::permission_name, cluster::Cluster};
use lanyard_daemon::ObjectKey;
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};
use tokio::time::Instant;

#[derive(Default)]
pub struct State {
    started: bool,
    /// By the name of the MRA's ClusterPermissions. That name alone marks one as ours, whatever was stripped from it.
    pub boards: HashMap<String, Board>,
    /// The clusters that have a ClusterPermission of each name.
    placed: HashMap<String, HashSet<ClusterName>>,
    /// Writes under way or failing, with the number of failures in a row.
    pub writes: HashMap<ObjectKey, (Writing, u32)>,
}

/// What the shim tracks for one MRA.
pub struct Board {
    pub latest: Arc<Assignment>,
    /// Asks the same as `latest`, and keeps its digests across status writes.
    planned: Arc<Assignment>,
    pub tally: Tally,
    /// Clusters whose standing in the tally may be out of date.
    stale: HashSet<ClusterName>,
    /// Clusters that have confirmed a revocation since the last Event.
    pub revoked: BTreeSet<ClusterName>,
    pub judged_at: Option<Instant>,
    pub reported_at: Option<Instant>,
}

/// The owned form of a [`Slot`].
pub struct Facts {
    pub assignment: Option<Arc<Assignment>>,
    pub name: Option<ClusterName>,
    pub cluster: Option<Arc<Cluster>>,
    pub stored: Option<Arc<Summary>>,
}

impl Facts {
    pub fn slot(&self) -> Slot<'_> {
        Slot {
            assignment: self.assignment.as_deref(),
            name: self.name.as_ref(),
            cluster: self.cluster.as_deref(),
            stored: self.stored.as_deref(),
        }
    }
}

impl Controller {
    pub(super) fn facts(&self, state: &State, key: &ObjectKey) -> Facts {
        let name = ClusterName::from_namespace(&key.namespace);
        Facts {
            assignment: state.boards.get(&key.name).map(|board| board.planned.clone()),
            cluster: name
                .as_ref()
                .and_then(|name| self.context.clusters.get(&ObjectKey::cluster_scoped(name.as_str()))),
            name,
            stored: self.permissions.get(key),
        }
    }

    /// Queues the write that a ClusterPermission needs, if any, and a look at its MRA's status.
    pub(super) fn touch(&self, state: &mut State, key: &ObjectKey) {
        match self.facts(state, key).slot().step() {
            Some(step) => self.queue(Lane::of(step)).add(key.clone()),
            None if state.writes.get(key).is_some_and(|(writing, _)| writing.under_way) => {}
            None => drop(state.writes.remove(key)),
        }
        self.mark_stale(state, key);
    }

    pub(super) fn mark_stale(&self, state: &mut State, key: &ObjectKey) {
        if let Some(board) = state.boards.get_mut(&key.name) {
            board.stale.extend(ClusterName::from_namespace(&key.namespace));
            self.reports.add(ObjectKey::of(&board.latest.meta));
        }
    }

    /// Brings the tally of the MRA with this ClusterPermission name up to date.
    pub(super) fn recount(&self, state: &mut State, permission: &str) {
        let stale = state.boards.get_mut(permission).map(|board| std::mem::take(&mut board.stale));
        for name in stale.into_iter().flatten() {
            let key = ObjectKey::new(&name.namespace(), permission);
            let writing = state.writes.get(&key).map(|(writing, _)| writing.clone()).unwrap_or_default();
            let standing = Standing::of(self.facts(state, &key).slot(), &writing);
            if let Some(board) = state.boards.get_mut(permission) {
                board.tally.set(name, standing);
            }
        }
    }

    pub(super) fn start(&self) {
        self.state.lock().started = true;
        // MRAs first, or every ClusterPermission would look like an orphan.
        self.assignments.all().iter().for_each(|(key, _)| self.assignment_changed(key));
        self.permissions.all().iter().for_each(|(key, stored)| self.permission_changed(key, None, Some(stored)));
    }

    pub(super) fn assignment_changed(&self, key: &ObjectKey) {
        let state = &mut *self.state.lock();
        if !state.started {
            return;
        }
        let permission = permission_name(&key.namespace, &key.name);
        let (old, new) = (state.boards.remove(&permission), self.assignments.get(key));
        old.iter().for_each(|board| metrics::count_assignments(&board.latest.status, -1));
        let mut clusters = HashSet::new();
        if let Some(latest) = new {
            metrics::count_assignments(&latest.status, 1);
            self.reports.add(key.clone());
            let revoked = match old {
                Some(board) if board.planned.asks_the_same_as(&latest) => {
                    state.boards.insert(permission, Board { latest, ..board });
                    return;
                }
                old => old.map(|board| board.revoked).unwrap_or_default(),
            };
            if let Some(plan) = latest.in_force() {
                clusters.extend(plan.cluster_names().cloned());
                clusters.extend(self.context.clusters.all().iter().filter_map(|(key, cluster)| {
                    key.name.parse().ok().filter(|name| !plan.selecting(name, Some(cluster)).is_empty())
                }));
            }
            let (tally, planned, stale) = (Tally::new(&latest), latest.clone(), HashSet::new());
            let board = Board { latest, planned, tally, stale, revoked, judged_at: None, reported_at: None };
            state.boards.insert(permission.clone(), board);
        }
        clusters.extend(state.placed.get(&permission).into_iter().flatten().cloned());
        let being_written = state.writes.keys().filter(|key| key.name == permission);
        clusters.extend(being_written.filter_map(|key| ClusterName::from_namespace(&key.namespace)));
        for cluster in clusters {
            self.touch(state, &ObjectKey::new(&cluster.namespace(), &permission));
        }
    }

    pub(super) fn permission_changed(&self, key: &ObjectKey, old: Option<&Summary>, new: Option<&Summary>) {
        let state = &mut *self.state.lock();
        if !state.started {
            return;
        }
        if let Some(cluster) = ClusterName::from_namespace(&key.namespace) {
            let placed = state.placed.entry(key.name.clone()).or_default();
            if new.is_some() {
                placed.insert(cluster.clone());
            } else {
                placed.remove(&cluster);
            }
            if placed.is_empty() {
                state.placed.remove(&key.name);
            }
            let [was, is] = [old, new].map(|summary| summary.is_some_and(Summary::is_revoking));
            if was != is {
                let all = self.permissions.in_namespace(&key.namespace);
                metrics::set_revocations(&cluster, all.iter().filter(|(_, stored)| stored.is_revoking()).count());
            }
            // A revocation also ends when an edit takes it back, or when its cluster is gone.
            let answered = new.is_none_or(|new| new.grants.iter().any(|(_, verdict)| *verdict != Verdict::Unconfirmed));
            let confirmed = was && !is && answered && staying(self.facts(state, key).cluster.as_deref()).is_some();
            if let Some(board) = state.boards.get_mut(&key.name).filter(|_| confirmed) {
                board.revoked.insert(cluster);
            }
        }
        self.touch(state, key);
    }

    pub(super) fn cluster_changed(&self, key: &ObjectKey, old: Option<&Cluster>, new: Option<&Cluster>) {
        let [before, after] = [old, new].map(|cluster| {
            cluster.map(|cluster| (cluster.labels(), is_ready(cluster), cluster.metadata.deletion_timestamp.is_some()))
        });
        let Some(name) = key.name.parse::<ClusterName>().ok().filter(|_| before != after) else { return };
        let (state, namespace) = (&mut *self.state.lock(), name.namespace());
        if !state.started {
            return;
        }
        let concerned = state.boards.iter().filter(|(_, board)| {
            let sets =
                board.planned.in_force().map(|p| [p.naming(&name), p.selecting(&name, old), p.selecting(&name, new)]);
            sets.is_some_and(|sets| sets.iter().any(|set| !set.is_empty()))
        });
        let mut keys: HashSet<_> = concerned.map(|(permission, _)| ObjectKey::new(&namespace, permission)).collect();
        keys.extend(self.permissions.in_namespace(&namespace).into_iter().map(|(key, _)| key));
        keys.iter().for_each(|key| self.touch(state, key));
    }
}
