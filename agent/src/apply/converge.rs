//! Making one object what its owner wants: the calls that carry out what [`decide`] says.

use super::{
    Applied, ApplyError, Claimed, Engine, Live, OnDoubt, Rules, Seen, Wanted,
    calls::Target,
    decide::{Action, decide},
};
use crate::ledger::Urgency;
use kube::Resource;
use lanyard_daemon::errors::code;
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;

/// How long an update that takes access away may take, before the object is deleted instead.
const NARROW_WITHIN: Duration = Duration::from_secs(3);

/// What a call of the engine did to the member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    /// The manifest is new.
    Applied,
    /// The manifest is as before, and someone had changed or deleted the object. This is its UID now.
    Repaired(String),
    Deleted,
    /// It was deleted because its update took too long.
    DeletedAfterTimeout,
}

/// How an object compares with its manifest, going by the ledger and the watch alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drift {
    None,
    /// It has yet to be created.
    Absent,
    /// It is as it was last applied, and the manifest has changed since.
    Outdated,
    /// It may exist in any other form.
    Differs,
    /// It is as the owner of this name wants it, which is not as the manifest says.
    HeldBy(String),
}

enum Written {
    Changed(Live),
    Unchanged(Live),
}

impl<R: Rules> Engine<R> {
    /// Makes no call if the object is as it should be.
    pub async fn converge(&self, claimed: &Claimed) -> Result<(Change, Arc<Seen<R::Detail>>), ApplyError> {
        let wanted = claimed.wanted();
        let _lock = self.locks.lock(wanted.key).await;
        let record = self.claims.record(wanted.key).ok_or(ApplyError::Raced)?;
        let last = record.applied.as_ref();
        let mut likely_absent = claimed.is_new();
        if let Some(last) = last.filter(|last| last.manifest == wanted.digest) {
            match self.watches.get(&wanted.kind, &wanted.id).await {
                Some(seen) if seen.matches(last) => return Ok((Change::None, seen)),
                Some(_) => likely_absent = false,
                None => likely_absent = self.watches.error(&wanted.kind).is_none(),
            }
            if R::ON_DOUBT == OnDoubt::Keep && self.repairs.too_many(wanted.key) {
                return Err(ApplyError::Contested);
            }
        } else if let Some(other) = record.other_holder(claimed.owner()) {
            return Err(ApplyError::Shared(other.owner.name.clone()));
        }

        if last.is_none() {
            // A create or a takeover is recorded before it happens, so that no crash can leave an object that the
            // ledger does not know.
            self.claims.save(wanted.key, R::ON_DOUBT.urgency()).await.map_err(ApplyError::Ledger)?;
        }
        let written = self.writing.run(|| self.write(wanted, last, likely_absent)).await;
        match &written {
            Err(ApplyError::Api(error)) if code(error) == Some(404) => self.kinds.forget(&wanted.kind),
            Err(ApplyError::Foreign(_)) => self.claims.set_gone(wanted.key),
            _ => {}
        }
        Ok(self.record_write(claimed, last, written?))
    }

    /// Makes no call, so it needs [`Self::first_lists`] to have resolved. While the watch is down, an object counts
    /// as it was last applied.
    pub fn drift(&self, owner: &str, wanted: &Wanted) -> Drift {
        let seen = self.watches.get_now(&wanted.kind, &wanted.id);
        let is_watched = self.watches.error(&wanted.kind).is_none();
        let record = self.claims.record(wanted.key);
        let Some(last) = record.as_ref().and_then(|record| record.applied.as_ref()) else {
            return if is_watched && seen.is_none() { Drift::Absent } else { Drift::Differs };
        };
        let is_as_last_applied = !is_watched || seen.is_some_and(|seen| seen.matches(last));
        if last.manifest == wanted.digest {
            return if is_as_last_applied { Drift::None } else { Drift::Differs };
        }
        match record.as_ref().and_then(|record| record.other_holder(owner)) {
            Some(claim) => Drift::HeldBy(claim.owner.name.clone()),
            None if is_as_last_applied => Drift::Outdated,
            None => Drift::Differs,
        }
    }

    /// Takes away whatever the object allows beyond its manifest: by an update if `may_update`, and else, or if that
    /// fails, by deleting it. This takes no lock and shares no slot with [`Self::converge`], so it never waits behind a
    /// write that hangs. Each of its writes names the UID, so it cannot hit an object that such a write makes.
    pub async fn remove_excess(&self, claimed: &Claimed, may_update: bool) -> Result<Change, ApplyError> {
        let wanted = claimed.wanted();
        let record = self.claims.record(wanted.key).ok_or(ApplyError::Raced)?;
        let last = record.applied.as_ref();
        if record.other_holder(claimed.owner()).is_some() && last.is_some_and(|last| last.manifest != wanted.digest) {
            return Ok(Change::None);
        }
        let target = self.target(&wanted.kind, &wanted.id);
        let Some(live) = self.removing.run(|| target.get()).await? else { return Ok(Change::None) };
        let manifest = wanted.manifest(&self.rules, Some(&live), last);
        let deletion = match decide(&self.rules, wanted, &manifest, last, &live) {
            Action::UpdateOrDelete if may_update => {
                match timeout(NARROW_WITHIN, self.update(&target, manifest, &live)).await {
                    Ok(Ok(updated)) => return Ok(self.record_write(claimed, last, Written::Changed(updated)).0),
                    Ok(Err(_)) => Change::Deleted,
                    Err(_) => Change::DeletedAfterTimeout,
                }
            }
            Action::UpdateOrDelete | Action::Replace => Change::Deleted,
            Action::Conflict => return Err(ApplyError::Foreign(R::CONFLICT_REMEDY)),
            _ => return Ok(Change::None),
        };
        self.removing.run(|| self.delete(&target, live.uid())).await?;
        Ok(deletion)
    }

    async fn write(&self, wanted: &Wanted, last: Option<&Applied>, likely_absent: bool) -> Result<Written, ApplyError> {
        // Reading first would most often only cost a call.
        if likely_absent && let Some(created) = self.create(wanted, last).await? {
            return Ok(created);
        }
        let target = self.target(&wanted.kind, &wanted.id);
        let Some(mut live) = target.get().await? else {
            return self.create(wanted, last).await?.ok_or(ApplyError::Raced);
        };

        let manifest = wanted.manifest(&self.rules, Some(&live), last);
        let action = decide(&self.rules, wanted, &manifest, last, &live);
        match action {
            Action::Conflict => Err(ApplyError::Foreign(R::CONFLICT_REMEDY)),
            Action::WaitUntilGone => Err(ApplyError::Terminating),
            Action::Leave => Ok(Written::Unchanged(live)),
            Action::ReplaceIfCreatable => {
                target.check_creatable(&wanted.manifest(&self.rules, None, last)).await?;
                self.delete(&target, live.uid()).await?;
                self.create(wanted, last).await?.ok_or(ApplyError::Raced)
            }
            Action::Replace => {
                self.delete(&target, live.uid()).await.map_err(ApplyError::NotRevoked)?;
                self.create(wanted, last).await?.ok_or(ApplyError::Raced)
            }
            Action::Update | Action::UpdateOrDelete => {
                let version_before = live.meta().resource_version.clone();
                if self.rules.inherits(&live) {
                    live = target.adopt_fields(live).await?.ok_or(ApplyError::Raced)?;
                }
                match self.update(&target, manifest, &live).await {
                    Ok(updated) if updated.meta().resource_version == version_before => Ok(Written::Unchanged(updated)),
                    Ok(updated) => Ok(Written::Changed(updated)),
                    Err(refusal) => {
                        if action == Action::UpdateOrDelete {
                            self.delete(&target, live.uid()).await.map_err(ApplyError::NotRevoked)?;
                        }
                        Err(refusal.into())
                    }
                }
            }
        }
    }

    async fn update(&self, target: &Target<'_>, manifest: Value, live: &Live) -> kube::Result<Live> {
        if let Some(patch) = self.rules.patch_before_apply(live) {
            target.merge(patch, live.uid()).await?;
        }
        target.update(manifest, live).await
    }

    /// `None` if the name is taken.
    async fn create(&self, wanted: &Wanted, last: Option<&Applied>) -> Result<Option<Written>, ApplyError> {
        let manifest = wanted.manifest(&self.rules, None, last);
        Ok(self.target(&wanted.kind, &wanted.id).create(manifest).await?.map(Written::Changed))
    }

    /// Brings the cache and the ledger up to date with what the member answered.
    fn record_write(
        &self,
        claimed: &Claimed,
        last: Option<&Applied>,
        written: Written,
    ) -> (Change, Arc<Seen<R::Detail>>) {
        let (wanted, owner) = (claimed.wanted(), claimed.owner());
        let (Written::Changed(live) | Written::Unchanged(live)) = &written;
        let seen = Arc::new(Seen::of(&self.rules, &wanted.kind, live));
        self.watches.insert_own_write(&wanted.kind, live, seen.clone());
        let applied = Applied {
            uid: seen.uid.clone(),
            manifest: wanted.digest,
            fingerprint: seen.fingerprint,
            replicas: wanted.replicas,
        };
        self.claims.set_applied(wanted, applied);
        self.unrecorded.forget(wanted.key, &seen.uid);

        let is_same_manifest = last.is_some_and(|last| last.manifest == wanted.digest);
        let change = match written {
            _ if !is_same_manifest => Change::Applied,
            Written::Unchanged(_) => return (Change::None, seen),
            Written::Changed(_) => {
                self.repairs.count(wanted.key);
                tracing::info!(object = ?wanted.id.to_string(), owner, "repaired");
                Change::Repaired(seen.uid.clone())
            }
        };
        self.enqueue_holders(wanted.key, Some(owner));
        (change, seen)
    }
}

impl OnDoubt {
    fn urgency(self) -> Urgency {
        match self {
            Self::Keep => Urgency::MayShareWrite,
            // People wait for a grant, and grants seldom come in backlogs.
            Self::Remove => Urgency::Now,
        }
    }
}
