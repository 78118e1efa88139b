//! Taking access away from one permission's objects. No call here waits for a grant.

use super::{events, outcome::Unrevoked, rules::Grants};
use crate::{
    Context,
    apply::{ApplyError, Change, Claimed, Disposal, Engine, ObjectId, Record},
    ledger::Entry,
};
use futures::{StreamExt, stream};
use lanyard_api::permission::plan::RbacRef;
use parking_lot::Mutex;
use std::{collections::BTreeSet, sync::Arc};

const OBJECTS_AT_ONCE: usize = 16;

/// An object that is wanted, and that may allow more than it should.
pub struct Suspect {
    pub reference: RbacRef,
    pub claimed: Arc<Claimed>,
    /// For a binding: the role of the same permission that it names, while that is not applied.
    pub pending_role: Option<RbacRef>,
}

/// What one pass took away, and what it could not.
#[derive(Default)]
pub struct Revoked {
    pub changed: Vec<ObjectId>,
    pub unrevoked: Vec<Unrevoked>,
}

pub struct Revoker<'a> {
    context: &'a Context,
    engine: &'a Engine<Grants>,
    revoked: Mutex<Revoked>,
    /// The objects that are ours, and are now known to allow no more than they should.
    cleared: Mutex<BTreeSet<RbacRef>>,
}

impl<'a> Revoker<'a> {
    pub fn new(context: &'a Context, engine: &'a Engine<Grants>) -> Self {
        Self { context, engine, revoked: Mutex::default(), cleared: Mutex::default() }
    }

    pub async fn delete(&self, name: &str, unwanted: &[Arc<Record>]) {
        let deletions = stream::iter(unwanted).for_each_concurrent(OBJECTS_AT_ONCE, |record| async move {
            match self.engine.release(name, record.key(), Disposal::Delete).await {
                Ok(()) => {
                    if record.applied.is_some() {
                        events::record_revocation(name, &record.id);
                    }
                    self.revoked.lock().changed.push(record.id.clone());
                }
                Err(error) => self.record_failure(&record.id, &error),
            }
        });
        deletions.await;
    }

    /// An update can also add to an object, so without `may_update` one that allows too much is deleted.
    pub async fn remove_excess(&self, suspects: &[Suspect], may_update: bool) {
        let (after_role, first): (Vec<_>, Vec<_>) = suspects.iter().partition(|object| object.pending_role.is_some());
        for stage in [first, after_role] {
            let removals = stream::iter(stage).for_each_concurrent(OBJECTS_AT_ONCE, |suspect| {
                let has_safe_role = suspect.pending_role.as_ref().is_none_or(|role| self.cleared.lock().contains(role));
                self.remove_excess_of(suspect, may_update && has_safe_role)
            });
            removals.await;
        }
    }

    pub fn finish(self) -> Revoked {
        let mut revoked = self.revoked.into_inner();
        // The calls end in any order, and the status must not change with it.
        revoked.unrevoked.sort_by(|a, b| a.id.cmp(&b.id));
        revoked
    }

    async fn remove_excess_of(&self, suspect: &Suspect, may_update: bool) {
        let id = &suspect.claimed.wanted().id;
        match self.engine.remove_excess(&suspect.claimed, may_update).await {
            Ok(change) => {
                events::record_change(self.context, &suspect.claimed, &change);
                self.cleared.lock().insert(suspect.reference.clone());
                if change != Change::None {
                    self.revoked.lock().changed.push(id.clone());
                }
            }
            // Nothing of ours stands there. The grant that follows reports the conflict.
            Err(ApplyError::Foreign(_)) => {}
            Err(error) => self.record_failure(id, &error),
        }
    }

    fn record_failure(&self, id: &ObjectId, error: &ApplyError) {
        self.revoked.lock().unrevoked.push(Unrevoked { id: id.clone(), why: error.to_string() });
    }
}

/// Ends the gateway's sessions that lost their right with the objects in `changed`, and then empties that list.
pub async fn end_sessions(context: &Context, changed: &mut BTreeSet<ObjectId>) -> Result<(), Unrevoked> {
    let ids: Vec<_> = changed.iter().cloned().collect();
    let Some(first) = ids.first() else { return Ok(()) };
    context.sessions.end_refused(&ids).await.map_err(|why| Unrevoked { id: first.clone(), why })?;
    changed.clear();
    Ok(())
}
