//! Making one object what its owner wants.

use super::{
    Applied, ApplyError, Engine, FailSafe, Live, Rules, Seen, Wanted,
    calls::Target,
    object::{self, text},
};
use crate::ledger::Digest;
use kube::Resource;
use lanyard_api::markers::MANAGED_LABEL;
use lanyard_daemon::{errors::code, metrics};
use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

/// A workload that needs more repairs than this is in a fight with a controller, which writing faster cannot win.
const REPAIRS_PER_WINDOW: u32 = 10;
const REPAIR_WINDOW: Duration = Duration::from_secs(30);

static REPAIRS: LazyLock<Family<[(&str, &str); 1], Counter>> =
    LazyLock::new(|| metrics::register("drift_repairs", "Objects put back after someone changed or deleted them"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    /// The owner's wish is new.
    Applied,
    /// The wish is as before, and someone changed or deleted the object.
    Repaired,
}

pub(super) struct Repairs {
    recent: Mutex<HashMap<Digest, (Instant, u32)>>,
    total: Counter,
}

impl Repairs {
    pub fn new(domain: &'static str) -> Self {
        Self { recent: Mutex::default(), total: REPAIRS.get_or_create(&[("domain", domain)]).clone() }
    }

    fn count(&self, key: Digest) {
        self.total.inc();
        let mut recent = self.recent.lock();
        recent.retain(|_, (since, _)| since.elapsed() < REPAIR_WINDOW);
        recent.entry(key).or_insert((Instant::now(), 0)).1 += 1;
    }

    fn too_many(&self, key: Digest) -> bool {
        self.recent
            .lock()
            .get(&key)
            .is_some_and(|(since, n)| *n >= REPAIRS_PER_WINDOW && since.elapsed() < REPAIR_WINDOW)
    }
}

impl<R: Rules> Engine<R> {
    /// Call after claiming the object; `is_new` is what the claim returned. Makes no call if the object is as it should be.
    pub async fn converge(
        &self,
        owner: &str,
        wanted: &Wanted,
        is_new: bool,
    ) -> Result<(Change, Arc<Seen<R::Detail>>), ApplyError> {
        let _lock = self.lock(wanted.key).await;
        let record = self.claims.ledger.get(wanted.key).ok_or(ApplyError::Raced)?;
        let last = record.applied.as_ref();
        let same_wish = last.filter(|last| last.manifest == wanted.digest);
        let mut likely_absent = is_new;
        if let Some(last) = same_wish {
            let seen = self.seen(&wanted.kind, &wanted.id).await;
            likely_absent = seen.is_none() && self.is_watched(&wanted.kind);
            if let Some(seen) = seen
                && (&seen.uid, seen.fingerprint, seen.terminating) == (&last.uid, last.fingerprint, false)
            {
                return Ok((Change::None, seen));
            }
            if R::FAIL_SAFE == FailSafe::Stay && self.repairs.too_many(wanted.key) {
                return Err(ApplyError::Contested);
            }
        } else if let Some(holder) = record.other_holder(owner) {
            return Err(ApplyError::Shared(holder.owner.name.clone()));
        }

        let _turn = self.writing.acquire().await;
        let (wrote, live) = self.write(wanted, last, likely_absent).await.inspect_err(|error| match error {
            ApplyError::Api(error) if code(error) == Some(404) => self.kinds.forget(&wanted.kind),
            ApplyError::Foreign(_) => self.claims.set_gone(wanted.key),
            _ => {}
        })?;
        let seen = self.note(&wanted.kind, &live);
        let replicas = wanted.manifest.pointer("/spec/replicas").and_then(Value::as_i64);
        let applied =
            Applied { uid: seen.uid.clone(), manifest: wanted.digest, fingerprint: seen.fingerprint, replicas };
        self.claims.set_applied(wanted, applied);
        if !wrote && same_wish.is_some() {
            return Ok((Change::None, seen));
        }
        self.wake_owners(wanted.key, Some(owner));
        if same_wish.is_none() {
            return Ok((Change::Applied, seen));
        }
        self.repairs.count(wanted.key);
        tracing::info!(object = ?wanted.id.to_string(), owner, "repaired");
        Ok((Change::Repaired, seen))
    }

    /// Returns whether the member changed, and the object as it is now.
    async fn write(
        &self,
        wanted: &Wanted,
        last: Option<&Applied>,
        likely_absent: bool,
    ) -> Result<(bool, Live), ApplyError> {
        let target = self.target(&wanted.kind, &wanted.id);
        let manifest_for = |live: Option<&Live>| {
            let mut manifest = Self::marked(wanted);
            self.rules.adjust(&mut manifest, live, last);
            manifest
        };
        let create = async || {
            let saved = match R::FAIL_SAFE {
                FailSafe::Stay => self.claims.ledger.save_unhurried(wanted.key).await,
                // A revocation may be waiting for this pass to end.
                FailSafe::Go => self.claims.ledger.save(wanted.key).await,
            };
            saved.map_err(ApplyError::Ledger)?;
            Ok::<_, ApplyError>(target.create(manifest_for(None)).await?.map(|live| (true, live)))
        };
        // Asking first would most often only cost a call.
        if likely_absent && let Some(created) = create().await? {
            return Ok(created);
        }
        let may_exceed = R::FAIL_SAFE == FailSafe::Go && last.is_some_and(|last| last.manifest != wanted.digest);
        let live = target.get().await.map_err(if may_exceed { ApplyError::NotRevoked } else { ApplyError::Api })?;
        let Some(mut live) = live else { return create().await?.ok_or(ApplyError::Raced) };

        let manifest = manifest_for(Some(&live));
        let (ours, inherited) = (self.is_ours(wanted.key, last, &live), self.rules.inherits(&live));
        if !(ours || inherited || self.rules.takes_over(&manifest, &live)) {
            return Err(ApplyError::Foreign(R::CONFLICT_REMEDY));
        }
        if !ours {
            self.claims.ledger.save(wanted.key).await.map_err(ApplyError::Ledger)?;
        }
        if live.is_terminating() || self.rules.needs_replacing(&wanted.id, &manifest, &live) {
            match R::FAIL_SAFE {
                FailSafe::Stay if live.is_terminating() => return Err(ApplyError::Terminating),
                FailSafe::Stay => {
                    target.check_creatable(&manifest_for(None)).await?;
                    self.remove(&target, live.uid()).await?;
                }
                FailSafe::Go => self.remove(&target, live.uid()).await.map_err(ApplyError::NotRevoked)?,
            }
            return create().await?.ok_or(ApplyError::Raced);
        }
        let as_left = |last: &Applied| {
            (last.uid.as_str(), last.manifest, last.fingerprint)
                == (live.uid(), wanted.digest, self.rules.fingerprint(&live))
        };
        if last.is_some_and(as_left) && object::marker(&live.json, "labels", MANAGED_LABEL) == Some(R::LABEL) {
            return Ok((false, live));
        }
        let version = live.meta().resource_version.clone();
        if inherited {
            live = adopt_fields(&target, live).await?;
        }
        let exceeds = self.rules.exceeds(&manifest, &live);
        match target.update(manifest, &live).await {
            Ok(updated) => Ok((updated.meta().resource_version != version, updated)),
            Err(error) => {
                if exceeds {
                    self.remove(&target, live.uid()).await.map_err(ApplyError::NotRevoked)?;
                }
                Err(error.into())
            }
        }
    }
}

/// Makes the fields that karmada-agent set ours. Otherwise a field later dropped from the manifest would stay for ever.
async fn adopt_fields(target: &Target<'_>, live: Live) -> Result<Live, ApplyError> {
    let is_theirs = |entry: &Value| text(entry, "/manager") == "karmada-agent" && entry.get("subresource").is_none();
    let mut entries = live.managers().to_vec();
    let Some(position) = entries.iter().position(is_theirs) else { return Ok(live) };
    let mut adopted = entries.remove(position);
    // An earlier entry of ours must give way, as a manager has only one; the apply that follows claims its fields again.
    entries.retain(|entry| text(entry, "/manager") != target.manager);
    object::set(&mut adopted, &["manager"], target.manager);
    object::set(&mut adopted, &["operation"], "Apply");
    entries.push(adopted);
    let patch = json!({"metadata": {"resourceVersion": live.meta().resource_version, "managedFields": entries}});
    target.merge(patch, live.uid()).await?.ok_or(ApplyError::Raced)
}
