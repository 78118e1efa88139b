//! When an object that a Work once listed may be deleted. Anything short of evidence leaves it in place.

use crate::apply::{Claim, Disposal, Owner};
use lanyard_api::cluster::OrphanReason;

/// For an object that this version of the Work does not list. `None` keeps the claim for a later version to settle.
pub fn dropped(claim: &Claim, work: &Owner, is_fully_applied: bool) -> Option<Disposal> {
    if claim.owner.uid != work.uid || claim.owner.generation >= work.generation {
        return Some(Disposal::Orphan(OrphanReason::WorkReplaced));
    }
    is_fully_applied.then(|| unwanted(claim))
}

/// For an object whose Work someone chose to delete.
pub fn deleted(claim: &Claim, work: &Owner) -> Disposal {
    if was_claimed_by(claim, work) { unwanted(claim) } else { Disposal::Orphan(OrphanReason::WorkReplaced) }
}

/// Whether this version of the Work made the claim, or comes after the one that did.
pub fn was_claimed_by(claim: &Claim, work: &Owner) -> bool {
    claim.owner.uid == work.uid && claim.owner.generation <= work.generation
}

fn unwanted(claim: &Claim) -> Disposal {
    if claim.keep { Disposal::Orphan(OrphanReason::HoldsData) } else { Disposal::Delete }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work(uid: &str, generation: i64) -> Owner {
        Owner { name: "w".into(), uid: uid.into(), generation }
    }

    #[test]
    fn only_a_fully_applied_newer_generation_of_the_same_work_deletes() {
        let claim = Claim { owner: work("a", 5), manifest: Default::default(), keep: false };
        let replaced = Some(Disposal::Orphan(OrphanReason::WorkReplaced));
        assert_eq!(dropped(&claim, &work("a", 6), true), Some(Disposal::Delete));
        assert_eq!(dropped(&claim, &work("a", 6), false), None);
        assert_eq!(dropped(&claim, &work("a", 5), true), replaced);
        assert_eq!(dropped(&claim, &work("a", 4), true), replaced);
        assert_eq!(dropped(&claim, &work("b", 6), true), replaced);
        assert_eq!(Some(deleted(&claim, &work("b", 6))), replaced);
        assert_eq!(deleted(&Claim { keep: true, ..claim }, &work("a", 6)), Disposal::Orphan(OrphanReason::HoldsData));
    }
}
