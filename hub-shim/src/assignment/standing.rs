//! Where each cluster stands with one MRA, and the running totals.

use super::{
    plan::{Assignment, EntrySet, Plan, staying},
    step::Slot,
    summary::Verdict,
};
use lanyard_api::{
    ClusterName,
    cluster::{Cluster, READY},
    conditions,
};
use std::collections::{BTreeSet, HashMap};

/// Why a cluster keeps an assignment from being Active. Errors sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lag {
    Missing,
    Failed(String),
    /// The assignment does not fit the cluster's ClusterPermission, so it is not granted there.
    NoRoom,
    /// It is no longer selected, and may still hold the assignment.
    Revoking,
    NotReady,
    Unconfirmed,
}

/// How the shim's own write of a ClusterPermission is going.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Writing {
    pub under_way: bool,
    /// Set once the hub has refused it several times in a row.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub selected: EntrySet,
    pub held: EntrySet,
    pub expired: EntrySet,
    pub lags: Vec<(EntrySet, Lag)>,
    /// The hub does not yet hold the right ClusterPermission.
    pub unwritten: bool,
    pub write_error: Option<String>,
    /// The member may hold something that the MRA no longer grants.
    pub revoking: bool,
    /// Why the member cannot get on, in its own words.
    pub stuck: Option<String>,
}

pub(super) fn is_ready(cluster: &Cluster) -> bool {
    cluster.status.as_ref().is_some_and(|status| conditions::is_true(&status.conditions, READY))
}

impl Standing {
    pub fn of(slot: Slot, writing: &Writing) -> Self {
        let Some(name) = slot.name else { return Self::default() };
        let plan = slot.assignment.and_then(Assignment::in_force);
        let granted = plan.map(|plan| plan.granted(name, slot.cluster)).unwrap_or_default();
        let wanted = plan.filter(|_| !granted.is_empty()).map(|plan| plan.digest(granted));
        // A write under way may be for an earlier generation, and undo what looks right now.
        let written = !writing.under_way
            && match slot.stored {
                Some(stored) if stored.deleting => wanted.is_none(),
                Some(stored) => wanted.is_some() && stored.spec == wanted,
                None => wanted.is_none(),
            };
        let mut standing = Self {
            unwritten: !written,
            write_error: writing.error.clone().filter(|_| !written),
            revoking: match slot.stored {
                Some(stored) => wanted.is_none() || !stored.revoking.is_empty(),
                None => wanted.is_none() && (writing.under_way || slot.lost && slot.cluster.is_some()),
            },
            stuck: slot.stored.and_then(|stored| stored.stuck.clone()),
            ..Self::default()
        };
        if let Some(plan) = plan {
            standing.judge(plan, name, slot, granted);
        }
        standing
    }

    fn judge(&mut self, plan: &Plan, name: &ClusterName, slot: Slot, granted: EntrySet) {
        self.selected = plan.selecting(name, slot.cluster);
        if staying(slot.cluster).is_none() {
            self.lag(plan.naming(name), || Lag::Missing);
        }
        self.lag(self.selected.without(granted), || Lag::NoRoom);
        let verdict = |tag| slot.stored?.grants.iter().find(|(other, _)| *other == tag).map(|(_, verdict)| verdict);
        let left_behind = plan.filter(|i, entry| {
            let dropped = slot.stored.is_some_and(|stored| stored.revoking.contains(&entry.tag));
            !granted.contains(i) && (dropped || verdict(entry.tag).is_some())
        });
        let trouble = self.write_error.clone().or(self.stuck.clone());
        self.lag(left_behind, || trouble.clone().map_or(Lag::Revoking, Lag::Failed));

        let ready = slot.cluster.is_some_and(is_ready);
        let current = !self.unwritten;
        let mut waiting = EntrySet::default();
        for (i, entry) in plan.entries.iter().enumerate().filter(|(i, _)| granted.contains(*i)) {
            match verdict(entry.tag).filter(|_| current) {
                Some(Verdict::Expired) => self.expired.insert(i),
                Some(Verdict::Held) if ready => self.held.insert(i),
                Some(Verdict::Failed(why)) if ready => {
                    self.lag(plan.filter(|j, _| j == i), || Lag::Failed(why.clone()))
                }
                _ => waiting.insert(i),
            }
        }
        let trouble = self.write_error.clone().or(self.stuck.clone().filter(|_| ready && current));
        self.lag(waiting, || trouble.map_or(if ready { Lag::Unconfirmed } else { Lag::NotReady }, Lag::Failed));
    }

    fn lag(&mut self, entries: EntrySet, why: impl FnOnce() -> Lag) {
        if !entries.is_empty() {
            self.lags.push((entries, why()));
        }
    }

    fn is_settled(&self) -> bool {
        self.lags.is_empty() && !self.unwritten && !self.revoking
    }
}

/// How many clusters an entry selects, and how many have confirmed it or its expiry.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub selected: i32,
    pub held: i32,
    pub expired: i32,
}

/// The standings for one version of an MRA. A change or a status need not visit the clusters that are settled.
#[derive(Default)]
pub struct Tally {
    standings: HashMap<ClusterName, Standing>,
    unsettled: BTreeSet<ClusterName>,
    counts: Vec<Counts>,
}

impl Tally {
    pub fn new(assignment: &Assignment) -> Self {
        let entries = assignment.in_force().map_or(0, |plan| plan.entries.len());
        Self { counts: vec![Counts::default(); entries], ..Self::default() }
    }

    pub fn set(&mut self, name: ClusterName, standing: Standing) {
        if let Some(old) = self.standings.remove(&name) {
            self.count(&old, -1);
            self.unsettled.remove(&name);
        }
        self.count(&standing, 1);
        if !standing.is_settled() {
            self.unsettled.insert(name.clone());
        }
        if standing != Standing::default() {
            self.standings.insert(name, standing);
        }
    }

    fn count(&mut self, standing: &Standing, sign: i32) {
        for (i, counts) in self.counts.iter_mut().enumerate() {
            counts.selected += sign * i32::from(standing.selected.contains(i));
            counts.held += sign * i32::from(standing.held.contains(i));
            counts.expired += sign * i32::from(standing.expired.contains(i));
        }
    }

    /// How many clusters the MRA has anything to do with.
    pub fn clusters(&self) -> usize {
        self.standings.len()
    }

    pub fn counts(&self, entry: usize) -> Counts {
        self.counts.get(entry).copied().unwrap_or_default()
    }

    /// The clusters that confirmed an entry, in order of name. This one visits them all.
    pub fn holding(&self, entry: usize) -> BTreeSet<&ClusterName> {
        self.standings.iter().filter(|(_, standing)| standing.held.contains(entry)).map(|(name, _)| name).collect()
    }

    /// In order of name.
    pub fn unsettled(&self) -> impl Iterator<Item = (&ClusterName, &Standing)> {
        self.unsettled.iter().filter_map(|name| self.standings.get_key_value(name))
    }
}
