//! Who wants which object: the ledger's records, with an index by owner.

use super::{
    Wanted,
    record::{Applied, Claim, Orphaned, Owner, Record},
};
use crate::ledger::{Digest, Entry, Ledger};
use lanyard_api::{cluster::OrphanReason, conditions};
use parking_lot::Mutex;
use std::{collections::BTreeSet, sync::Arc};

pub struct Claims {
    pub ledger: Ledger<Record>,
    /// Orphans stand under the empty name, which no owner can have.
    by_owner: Mutex<BTreeSet<(String, Digest)>>,
}

impl Claims {
    pub const NOBODY: &str = "";

    pub fn new(ledger: Ledger<Record>) -> Self {
        let by_owner = ledger.all().iter().flat_map(|record| index_entries(record)).collect();
        Self { ledger, by_owner: Mutex::new(by_owner) }
    }

    pub fn owners(&self) -> BTreeSet<String> {
        self.by_owner.lock().iter().map(|(owner, _)| owner.clone()).collect()
    }

    pub fn of(&self, owner: &str) -> Vec<Arc<Record>> {
        let index = self.by_owner.lock();
        let keys = index.range((owner.to_owned(), Digest::default())..).take_while(|(name, _)| name == owner);
        keys.filter_map(|(_, key)| self.ledger.get(*key)).collect()
    }

    /// Notes that `owner` wants this object, which adopts it if it is an orphan. Returns whether it was unknown.
    pub fn claim(&self, owner: &Owner, wanted: &Wanted) -> bool {
        let old = self.ledger.get(wanted.key);
        let claim = Claim { owner: owner.clone(), manifest: wanted.digest, keep: wanted.keep };
        if old.as_ref().is_some_and(|record| record.claims.contains(&claim)) {
            return false;
        }
        let version = wanted.kind.resource.version.clone();
        let mut record = old.as_deref().cloned().unwrap_or_else(|| Record {
            id: wanted.id.clone(),
            version,
            applied: None,
            claims: Vec::new(),
            orphaned: None,
        });
        record.claims.retain(|claim| claim.owner.name != owner.name);
        record.claims.reserve_exact(1);
        record.claims.push(claim);
        record.orphaned = None;
        self.replace(old.as_deref(), Some(record));
        old.is_none()
    }

    pub fn set_applied(&self, wanted: &Wanted, applied: Applied) {
        self.edit(wanted.key, |record| {
            record.version.clone_from(&wanted.kind.resource.version);
            record.applied = Some(applied);
        });
    }

    pub fn set_gone(&self, key: Digest) {
        self.edit(key, |record| {
            record.applied = None;
            record.orphaned = None;
        });
    }

    /// Drops the claim. With the last one the record goes too, unless there is a reason to keep it as an orphan.
    pub fn let_go(&self, owner: &str, key: Digest, orphan: Option<OrphanReason>) {
        self.edit(key, |record| {
            record.claims.retain(|claim| claim.owner.name != owner);
            if let Some(reason) = orphan.filter(|_| record.claims.is_empty()) {
                record.orphaned =
                    Some(Box::new(Orphaned { owner: owner.to_owned(), reason, since: conditions::now() }));
            }
        });
    }

    fn edit(&self, key: Digest, edit: impl FnOnce(&mut Record)) {
        let Some(old) = self.ledger.get(key) else { return };
        let mut record = Record::clone(&old);
        edit(&mut record);
        self.replace(Some(&old), Some(record).filter(|record| !record.claims.is_empty() || record.orphaned.is_some()));
    }

    fn replace(&self, old: Option<&Record>, new: Option<Record>) {
        let mut index = self.by_owner.lock();
        for entry in old.into_iter().flat_map(index_entries) {
            index.remove(&entry);
        }
        index.extend(new.iter().flat_map(index_entries));
        match (new, old) {
            (Some(record), _) => self.ledger.put(record),
            (None, Some(old)) => self.ledger.remove(old.key()),
            (None, None) => {}
        }
    }
}

fn index_entries(record: &Record) -> Vec<(String, Digest)> {
    let key = record.key();
    record.owners().map(|owner| (owner.to_owned(), key)).collect()
}

impl Record {
    /// Who must hear of a change to this object.
    pub fn owners(&self) -> impl Iterator<Item = &str> {
        let nobody = self.orphaned.as_ref().map(|_| Claims::NOBODY);
        self.claims.iter().map(|claim| claim.owner.name.as_str()).chain(nobody)
    }
}
