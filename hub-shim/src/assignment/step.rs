//! The next write for one ClusterPermission.

use super::{
    plan::{Assignment, EntrySet, staying},
    summary::{Summary, Verdict},
};
use lanyard_api::{ClusterName, cluster::Cluster};

/// What the shim knows about one ClusterPermission name in one namespace.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    /// The MRA whose ClusterPermissions have this name.
    pub assignment: Option<&'a Assignment>,
    /// The cluster that the namespace is named after, if it is named after one.
    pub name: Option<&'a ClusterName>,
    pub cluster: Option<&'a Cluster>,
    pub stored: Option<&'a Summary>,
    /// One of this name went with its namespace, so the member may still hold what that granted.
    pub lost: bool,
    /// Its namespace is being deleted, and its MRA's status, if it has an MRA, records the loss.
    pub may_go_with_namespace: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Create(EntrySet),
    Update(EntrySet),
    Delete,
    /// Take the agent's finalizer off: the cluster is gone, so no agent ever will.
    Release,
    /// The same, because the agent's rights went with the namespace.
    ReleaseWithNamespace,
    /// Say in the status of a hand-written one whether its namespace belongs to no cluster.
    MarkStray(bool),
}

impl Slot<'_> {
    pub fn step(self) -> Option<Step> {
        let waits_for_agent = self.stored.is_some_and(|stored| stored.deleting && stored.has_finalizer);
        // What becomes of the grants of a cluster that is leaving is for its departure to decide.
        let is_leaving = self.cluster.is_some() && staying(self.cluster).is_none();
        if waits_for_agent && self.may_go_with_namespace && !is_leaving {
            return Some(Step::ReleaseWithNamespace);
        }
        let is_ours = self.assignment.is_some() || self.stored.is_some_and(|stored| stored.owner.is_some());
        let Some(name) = self.name.filter(|_| is_ours) else { return self.step_for_hand_written() };
        let plan = self.assignment.and_then(Assignment::in_force);
        let granted = plan.map(|plan| plan.granted(name, self.cluster)).unwrap_or_default();
        let Some(stored) = self.stored else {
            // Without its finalizer an MRA could vanish before its grants do.
            let may_grant = self.assignment.is_some_and(Assignment::has_finalizer);
            let owes_an_answer = self.lost && staying(self.cluster).is_some();
            return (may_grant && (owes_an_answer || !granted.is_empty())).then_some(Step::Create(granted));
        };
        if stored.deleting {
            return (self.cluster.is_none() && stored.has_finalizer).then_some(Step::Release);
        }
        let is_refused = self.assignment.is_some_and(|mra| mra.plan.is_err() && !mra.is_deleting());
        match plan.filter(|_| !granted.is_empty()) {
            // A refused spec says nothing, so the last valid one stands.
            None if is_refused && staying(self.cluster).is_some() => None,
            None => Some(Step::Delete),
            Some(plan) => {
                let intact =
                    stored.spec == Some(plan.digest(granted)) && stored.has_finalizer && stored.owner.is_some();
                (!intact).then_some(Step::Update(granted))
            }
        }
    }

    /// In words, each assignment that the member confirms now and did not in `old`.
    pub fn newly_held(self, old: &Summary) -> Vec<String> {
        let plan = self.assignment.and_then(|mra| mra.plan.as_ref().ok());
        let (Some(plan), Some(name), Some(new)) = (plan, self.name, self.stored) else { return Vec::new() };
        // The words come from the plan, so they fit no other spec.
        if new.deleting || new.spec != Some(plan.digest(plan.granted(name, self.cluster))) {
            return Vec::new();
        }
        let holds = |summary: &Summary, tag| summary.grants.contains(&(tag, Verdict::Held));
        let fresh = plan.entries.iter().filter(|e| holds(new, e.tag) && !(old.spec == new.spec && holds(old, e.tag)));
        fresh
            .map(|e| format!("{} {}: {} (ClusterRole {})", plan.subject.kind, plan.subject.name, e.name, e.role))
            .collect()
    }

    fn step_for_hand_written(self) -> Option<Step> {
        let stored = self.stored.filter(|stored| !stored.deleting)?;
        let stray = self.cluster.is_none();
        (stored.stray_at != stored.generation.filter(|_| stray)).then_some(Step::MarkStray(stray))
    }
}
