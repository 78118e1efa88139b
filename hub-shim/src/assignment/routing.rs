//! From a change to the ClusterPermissions and statuses that it touches, and no others.

use super::{
    Controller, Lane, metrics,
    plan::{Assignment, staying},
    standing::{Standing, Tally, Writing, is_ready},
    step::Slot,
    summary::Summary,
};
use kube::ResourceExt;
use lanyard_api::{ClusterName, assignment::permission_name, cluster::Cluster};
use lanyard_daemon::ObjectKey;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};
use tokio::time::Instant;

#[derive(Default)]
pub struct State {
    pub started: bool,
    /// By the name of the MRA's ClusterPermissions. That name alone marks one as ours, whatever was stripped from it.
    pub boards: HashMap<String, Board>,
    /// The clusters that have a ClusterPermission of each name.
    placed: HashMap<String, HashSet<ClusterName>>,
    /// Writes under way or failing, with the number of failures in a row.
    pub writes: HashMap<ObjectKey, (Writing, u32)>,
    /// The UID of each ClusterPermission that was caught in the deletion of its namespace, and has no successor yet.
    pub lost: HashMap<ObjectKey, Option<String>>,
}

/// What members have confirmed since the last Events.
#[derive(Default)]
pub struct News {
    /// By the words for the grant, as the MRA may have changed by the time of the Event.
    pub granted: BTreeMap<String, BTreeSet<ClusterName>>,
    pub revoked: BTreeSet<ClusterName>,
}

/// What the shim tracks for one MRA.
pub struct Board {
    pub latest: Arc<Assignment>,
    /// Asks the same as `latest`, and keeps its digests across status writes.
    planned: Arc<Assignment>,
    pub tally: Tally,
    /// Clusters whose standing in the tally may be out of date.
    stale: HashSet<ClusterName>,
    pub news: News,
    pub judged_at: Option<Instant>,
    pub reported_at: Option<Instant>,
}

/// The owned form of a [`Slot`].
pub struct Facts {
    pub assignment: Option<Arc<Assignment>>,
    pub name: Option<ClusterName>,
    pub cluster: Option<Arc<Cluster>>,
    pub stored: Option<Arc<Summary>>,
    pub lost: bool,
    pub may_go_with_namespace: bool,
}

impl Facts {
    pub fn slot(&self) -> Slot<'_> {
        Slot {
            assignment: self.assignment.as_deref(),
            name: self.name.as_ref(),
            cluster: self.cluster.as_deref(),
            stored: self.stored.as_deref(),
            lost: self.lost,
            may_go_with_namespace: self.may_go_with_namespace,
        }
    }
}

impl Controller {
    pub(super) fn facts(&self, state: &State, key: &ObjectKey) -> Facts {
        let name = ClusterName::from_namespace(&key.namespace);
        let is_recorded = |cluster| {
            state.boards.get(&key.name).is_none_or(|board| board.latest.status.lost_permissions.covers(cluster))
        };
        let lost = state.lost.contains_key(key);
        Facts {
            may_go_with_namespace: name.as_ref().is_some_and(|name| !lost || is_recorded(name))
                && self.is_terminating(&key.namespace),
            assignment: state.boards.get(&key.name).map(|board| board.planned.clone()),
            cluster: name
                .as_ref()
                .and_then(|name| self.context.clusters.get(&ObjectKey::cluster_scoped(name.as_str()))),
            name,
            stored: self.permissions.get(key),
            lost,
        }
    }

    /// Queues the write that a ClusterPermission needs, if any, and a look at its MRA's status.
    pub(super) fn touch(&self, state: &mut State, key: &ObjectKey) {
        let mut facts = self.facts(state, key);
        if facts.assignment.is_none() || facts.cluster.is_none() {
            state.lost.remove(key);
        } else if let Some(stored) = &facts.stored {
            self.track_loss(state, key, stored);
        }
        if facts.lost != state.lost.contains_key(key) {
            facts = self.facts(state, key);
        }
        match facts.slot().step() {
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
            let news = match old {
                Some(board) if board.planned.asks_the_same_as(&latest) => {
                    let recorded = board.latest.status.lost_permissions != latest.status.lost_permissions;
                    state.boards.insert(permission.clone(), Board { latest, ..board });
                    if recorded {
                        let lost: Vec<_> = state.lost.keys().filter(|key| key.name == permission).cloned().collect();
                        lost.iter().for_each(|key| self.touch(state, key));
                    }
                    return;
                }
                Some(board) => board.news,
                None => {
                    self.restore_losses(state, &permission, &latest.status.lost_permissions);
                    News::default()
                }
            };
            if let Some(plan) = latest.in_force() {
                clusters.extend(plan.cluster_names().cloned());
                clusters.extend(self.context.clusters.all().iter().filter_map(|(key, cluster)| {
                    key.name.parse().ok().filter(|name| !plan.selecting(name, Some(cluster)).is_empty())
                }));
            }
            let (tally, planned, stale) = (Tally::new(&latest), latest.clone(), HashSet::new());
            let board = Board { latest, planned, tally, stale, news, judged_at: None, reported_at: None };
            state.boards.insert(permission.clone(), board);
        }
        clusters.extend(state.placed.get(&permission).into_iter().flatten().cloned());
        let unplaced = state.writes.keys().chain(state.lost.keys()).filter(|key| key.name == permission);
        clusters.extend(unplaced.filter_map(|key| ClusterName::from_namespace(&key.namespace)));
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
            if let Some(new) = new {
                self.track_loss(state, key, new);
            }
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
            // A revocation also ends when an edit takes it back, or when its cluster or namespace is gone.
            let answered = new.is_none_or(|new| new.confirmed);
            let facts = self.facts(state, key);
            if let Some(board) = state.boards.get_mut(&key.name) {
                let slot = Slot { stored: new, ..facts.slot() };
                for grant in old.map(|old| slot.newly_held(old)).unwrap_or_default() {
                    board.news.granted.entry(grant).or_default().insert(cluster.clone());
                }
                if was && !is && answered && !slot.lost && staying(slot.cluster).is_some() {
                    board.news.revoked.insert(cluster);
                }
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
        keys.extend(state.lost.keys().filter(|key| key.namespace == namespace).cloned());
        keys.iter().for_each(|key| self.touch(state, key));
    }
}
