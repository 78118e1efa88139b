//! Letting go of one object.

use super::{ApplyError, Engine, FailSafe, Kind, Live, Record, Rules, calls::Target, object};
use crate::ledger::{Digest, Entry};
use lanyard_api::{
    cluster::OrphanReason,
    markers::{MADE_AS_ANNOTATION, MANAGED_LABEL},
};
use lanyard_daemon::errors::code;
use serde_json::{Value, json};
use std::sync::Arc;

/// What becomes of an object when its last owner lets go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disposal {
    Delete,
    /// It stays as it is, and in the ledger, for a later owner to adopt.
    Orphan(OrphanReason),
    /// It stays, without our marks and these of the hub's, and is forgotten.
    Unmanage {
        labels: &'static [&'static str],
        annotations: &'static [&'static str],
    },
}

impl<R: Rules> Engine<R> {
    pub async fn release(&self, owner: &str, key: Digest, disposal: Disposal) -> Result<(), ApplyError> {
        let _lock = self.lock(key).await;
        let Some(record) = self.claims.ledger.get(key) else { return Ok(()) };
        let mut orphan = None;
        if !self.is_wanted_by_another(owner, key) {
            let _turn = self.removing.acquire().await;
            match disposal {
                Disposal::Orphan(reason) if record.applied.is_some() || self.find(&record).await?.is_some() => {
                    orphan = Some(reason);
                }
                Disposal::Orphan(_) => {}
                Disposal::Delete => self.delete(owner, &record).await?,
                Disposal::Unmanage { labels, annotations } => self.unmanage(&record, labels, annotations).await?,
            }
        }
        self.claims.let_go(owner, key, orphan);
        self.wake_owners(key, None);
        Ok(())
    }

    /// Forgets an orphan that has left the member, or that someone has taken out of our hands by removing our label.
    pub async fn check_orphan(&self, key: Digest) -> Result<(), ApplyError> {
        let _lock = self.lock(key).await;
        let Some(record) = self.claims.ledger.get(key).filter(|record| record.orphaned.is_some()) else {
            return Ok(());
        };
        if let Some(kind) = self.kinds.reach(&record.id, &record.version).await?
            && self.seen(&kind, &record.id).await.is_some()
        {
            return Ok(());
        }
        if let Some((_, live)) = self.find(&record).await? {
            if object::marker(&live.json, "labels", MANAGED_LABEL).is_some() || self.rules.inherits(&live) {
                return Ok(());
            }
            self.unmanage(&record, &[], &[]).await?;
        }
        self.claims.set_gone(key);
        Ok(())
    }

    /// Deletes the object with this UID.
    pub(super) async fn remove(&self, target: &Target<'_>, uid: &str) -> kube::Result<()> {
        let held = target.delete(uid).await?;
        // A binding grants for as long as it exists, so nobody's finalizer may hold it.
        if held.is_some() && R::FAIL_SAFE == FailSafe::Go {
            target.merge(json!({"metadata": {"finalizers": null}}), uid).await?;
        }
        Ok(())
    }

    fn is_wanted_by_another(&self, owner: &str, key: Digest) -> bool {
        self.claims.ledger.get(key).is_some_and(|record| match R::FAIL_SAFE {
            FailSafe::Stay => record.others(owner).next().is_some(),
            // An owner that wants something else under this name is no reason to keep this access.
            FailSafe::Go => record.other_holder(owner).is_some(),
        })
    }

    async fn delete(&self, owner: &str, record: &Record) -> Result<(), ApplyError> {
        if let Some((kind, live)) = self.find(record).await? {
            // A claim may have come during the read.
            if self.is_wanted_by_another(owner, record.key()) {
                return Ok(());
            }
            self.remove(&self.target(&kind, &record.id), live.uid()).await?;
            tracing::debug!(object = ?record.id.to_string(), "deleted");
        }
        self.claims.set_gone(record.key());
        Ok(())
    }

    async fn unmanage(&self, record: &Record, labels: &[&str], annotations: &[&str]) -> Result<(), ApplyError> {
        let Some((kind, live)) = self.find(record).await? else { return Ok(()) };
        let without =
            |theirs: &[&str], ours| theirs.iter().chain([&ours]).map(|key| (*key, Value::Null)).collect::<Value>();
        let marks =
            json!({"labels": without(labels, MANAGED_LABEL), "annotations": without(annotations, MADE_AS_ANNOTATION)});
        self.target(&kind, &record.id).merge(json!({"metadata": marks}), live.uid()).await?;
        Ok(())
    }

    /// The object on the member, by a live read, if it is ours.
    async fn find(&self, record: &Record) -> Result<Option<(Arc<Kind>, Live)>, ApplyError> {
        let Some(kind) = self.kinds.reach(&record.id, &record.version).await? else { return Ok(None) };
        let live = self.target(&kind, &record.id).get().await.inspect_err(|error| {
            if code(error) == Some(404) {
                self.kinds.forget(&kind);
            }
        })?;
        let ours = |live: &Live| self.is_ours(record.key(), record.applied.as_ref(), live) || self.rules.inherits(live);
        Ok(live.filter(ours).map(|live| (kind, live)))
    }
}
