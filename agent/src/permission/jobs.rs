//! The grants that each permission still has to write, and how the last tries failed. Nothing here calls the member.

use super::outcome::ObjectState;
use crate::{
    apply::{Claimed, Owner, Wanted},
    ledger::Digest,
};
use parking_lot::Mutex;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};
use tokio_util::sync::{CancellationToken, DropGuard};

/// One object with one manifest.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Write {
    key: Digest,
    manifest: Digest,
}

impl Write {
    pub fn of(wanted: &Wanted) -> Self {
        Self { key: wanted.key, manifest: wanted.digest }
    }
}

#[derive(Default)]
pub struct Jobs(Mutex<HashMap<String, Job>>);

#[derive(Default)]
struct Job {
    owner: Owner,
    objects: Vec<Arc<Claimed>>,
    failures: HashMap<Write, ObjectState>,
    under_way: Option<UnderWay>,
}

struct UnderWay {
    writes: HashSet<Write>,
    stop: CancellationToken,
    ended: CancellationToken,
}

/// One try at a permission's grants. It counts as under way until this is dropped.
pub struct Attempt {
    pub objects: Vec<Arc<Claimed>>,
    /// Cancelled when one of the objects may no longer be written.
    pub stop: CancellationToken,
    _ended: DropGuard,
}

impl Jobs {
    /// A new version of the permission has none, so that its report says only what was tried for it.
    pub fn failures(&self, owner: &Owner) -> HashMap<Write, ObjectState> {
        let jobs = self.0.lock();
        let job = jobs.get(&owner.name).filter(|job| job.owner == *owner);
        job.map(|job| job.failures.clone()).unwrap_or_default()
    }

    /// From now on no write starts that is not `allowed`. If that stops an attempt, the token that is returned is
    /// cancelled once the attempt has ended.
    pub fn restrict(&self, name: &str, allowed: &HashSet<Write>) -> Option<CancellationToken> {
        let mut jobs = self.0.lock();
        let job = jobs.get_mut(name)?;
        job.objects.retain(|claimed| allowed.contains(&Write::of(claimed.wanted())));
        let under_way = job.under_way.as_ref().filter(|under_way| !under_way.ended.is_cancelled())?;
        if under_way.writes.is_subset(allowed) {
            return None;
        }
        under_way.stop.cancel();
        Some(under_way.ended.clone())
    }

    /// Sets what is to be written. Returns whether some of it is new, as against waiting for a retry.
    pub fn replace(&self, name: &str, owner: &Owner, objects: Vec<Arc<Claimed>>) -> bool {
        let mut jobs = self.0.lock();
        let job = jobs.entry(name.to_owned()).or_default();
        let writes: HashSet<_> = objects.iter().map(|claimed| Write::of(claimed.wanted())).collect();
        job.failures.retain(|write, _| job.owner == *owner && writes.contains(write));
        let has_new = job.failures.len() < writes.len();
        job.owner.clone_from(owner);
        job.objects = objects;
        if job.is_idle() {
            jobs.remove(name);
        }
        has_new
    }

    /// `None` if there is nothing to write.
    pub fn start(&self, name: &str) -> Option<Attempt> {
        let mut jobs = self.0.lock();
        let job = jobs.get_mut(name).filter(|job| !job.objects.is_empty())?;
        let (stop, ended) = (CancellationToken::new(), CancellationToken::new());
        let writes = job.objects.iter().map(|claimed| Write::of(claimed.wanted())).collect();
        job.under_way = Some(UnderWay { writes, stop: stop.clone(), ended: ended.clone() });
        Some(Attempt { objects: job.objects.clone(), stop, _ended: ended.drop_guard() })
    }

    pub fn record_result(&self, claimed: &Claimed, result: Result<(), ObjectState>) {
        let mut jobs = self.0.lock();
        let Some(job) = jobs.get_mut(claimed.owner()) else { return };
        let write = Write::of(claimed.wanted());
        match result {
            Ok(()) => job.failures.remove(&write),
            Err(failure) => job.failures.insert(write, failure),
        };
    }

    pub fn has_failures(&self, name: &str) -> bool {
        self.0.lock().get(name).is_some_and(|job| !job.failures.is_empty())
    }
}

impl Job {
    fn is_idle(&self) -> bool {
        self.objects.is_empty() && self.under_way.as_ref().is_none_or(|under_way| under_way.ended.is_cancelled())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apply::Kind;

    fn owner(generation: i64) -> Owner {
        Owner { name: "p".to_owned(), uid: "u".to_owned(), generation }
    }

    fn binding(name: &str, subject: &str) -> Arc<Claimed> {
        let kind = Kind::new("rbac", "v1", "ClusterRoleBinding", "clusterrolebindings", false);
        let wanted = Wanted::new(kind.clone(), kind.id("", name), serde_json::json!({"subjects": [subject]}), false);
        Arc::new(Claimed::example("p", wanted))
    }

    fn writes(objects: &[&Arc<Claimed>]) -> HashSet<Write> {
        objects.iter().map(|claimed| Write::of(claimed.wanted())).collect()
    }

    #[test]
    fn an_attempt_that_holds_an_outdated_manifest_is_stopped_and_waited_for() {
        let (jobs, kept, wide) = (Jobs::default(), binding("a", "x"), binding("b", "x"));
        jobs.replace("p", &owner(1), vec![kept.clone(), wide]);
        let attempt = jobs.start("p").unwrap();

        let ended = jobs.restrict("p", &writes(&[&kept, &binding("b", "y")])).unwrap();
        assert!(attempt.stop.is_cancelled());
        assert!(!ended.is_cancelled());
        drop(attempt);
        assert!(ended.is_cancelled());
        assert_eq!(jobs.start("p").unwrap().objects.len(), 1);
    }

    #[test]
    fn an_attempt_whose_objects_are_all_still_wanted_goes_on() {
        let (jobs, kept) = (Jobs::default(), binding("a", "x"));
        jobs.replace("p", &owner(1), vec![kept.clone()]);
        let attempt = jobs.start("p").unwrap();
        assert!(jobs.restrict("p", &writes(&[&kept])).is_none());
        assert!(!attempt.stop.is_cancelled());
    }

    #[test]
    fn a_failed_object_waits_for_its_retry_until_the_permission_changes() {
        let (jobs, object) = (Jobs::default(), binding("a", "x"));
        assert!(jobs.replace("p", &owner(1), vec![object.clone()]));
        jobs.record_result(&object, Err(ObjectState::Failed("denied".to_owned())));
        assert!(!jobs.replace("p", &owner(1), vec![object.clone()]));
        assert_eq!(jobs.failures(&owner(1)).len(), 1);

        assert!(jobs.failures(&owner(2)).is_empty());
        assert!(jobs.replace("p", &owner(2), vec![object]));
    }
}
