//! Letting go of a Work's objects.

use super::{
    WorkHub, Works,
    hub::is_torn_down,
    object::Pulled,
    prune,
    reconcile::{OBJECTS_AT_ONCE, parse},
    status::{self, Findings},
};
use crate::{
    Profile,
    apply::{ApplyError, Claim, Disposal, Owner, Record},
    ledger::Entry,
};
use futures::{StreamExt, stream};
use lanyard_api::cluster::OrphanReason;
use lanyard_daemon::{Next, errors::found};
use serde_json::Value;
use std::collections::HashMap;

impl<H: WorkHub> Works<H> {
    /// Deals with a deleted Work's objects, and then lets the Work go.
    pub(super) async fn finish(&self, work: &Pulled) -> anyhow::Result<Next> {
        let owner = work.owner();
        if !work.is_held() && self.engine.claims().of(&owner.name).is_empty() {
            return Ok(Next::Done);
        }
        match work.spec().ok().filter(|_| self.context.options.profile == Profile::Full) {
            None => self.release_all(&owner.name, |_| Disposal::Orphan(OrphanReason::WorkMissing)).await?,
            Some(_) if is_torn_down(self.hub(), &self.context).await? => {
                self.release_all(&owner.name, |_| Disposal::Orphan(OrphanReason::HubTornDown)).await?;
            }
            // Our copy may be of a Work that went with an earlier namespace of the same name. The watch will tell.
            Some(_) if !self.is_still_deleted(&owner).await? => return Ok(Next::Retry),
            Some(spec) => {
                self.claim_last_version(&owner, spec.workload.manifests).await;
                let (labels, annotations) = self.hub().markers();
                let released = self.release_all(&owner.name, |claim| match spec.preserve_resources_on_deletion {
                    Some(true) => Disposal::Unmanage { labels, annotations },
                    _ => prune::deleted(claim, &owner),
                });
                if let Err(error) = released.await {
                    let why = format!("The Work cannot go yet: {error}");
                    self.report(work, &work.status(), status::refused(work.status(), owner.generation, &why)).await?;
                    return Err(error);
                }
            }
        }
        if work.is_held() {
            self.hub().set_finalizers(&self.context, &work.meta(), work.other_finalizers()).await?;
        }
        Ok(Next::Done)
    }

    async fn is_still_deleted(&self, owner: &Owner) -> kube::Result<bool> {
        let live = found(self.api.get(&owner.name).await, &owner.name)?;
        Ok(live.is_some_and(|live| live.work.is_deleted() && live.work.owner() == *owner))
    }

    /// The last version says whether data may go, even if it was never applied. It speaks for the objects that this very
    /// Work holds, and for those that the ledger does not know, which an earlier agent may have made for it.
    async fn claim_last_version(&self, owner: &Owner, manifests: Vec<Value>) {
        let findings = &mut Findings::default();
        let manifests = parse(manifests, findings);
        for (_, wanted) in self.resolve(manifests, &mut HashMap::new(), &mut Vec::new(), findings).await {
            let record = self.engine.claims().record(wanted.key);
            if record
                .is_none_or(|record| record.claim_of(&owner.name).is_some_and(|claim| prune::is_held_by(claim, owner)))
            {
                self.engine.claims().claim(owner, wanted);
            }
        }
    }

    /// Tries every object, and returns the first failure.
    pub(super) async fn release_all(&self, owner: &str, disposal: impl Fn(&Claim) -> Disposal) -> anyhow::Result<()> {
        let records = self.engine.claims().of(owner);
        let releases = records.iter().filter_map(|record| {
            let disposal = disposal(record.claim_of(owner)?);
            Some(async move {
                self.release(owner, record, disposal).await.map_err(|error| anyhow::anyhow!("{}: {error}", record.id))
            })
        });
        let results: Vec<_> = stream::iter(releases.collect::<Vec<_>>()).buffered(OBJECTS_AT_ONCE).collect().await;
        results.into_iter().collect()
    }

    /// An object that is moving to a Work which has yet to have its turn waits for it as an orphan.
    pub(super) async fn release(&self, owner: &str, record: &Record, mut disposal: Disposal) -> Result<(), ApplyError> {
        if disposal == Disposal::Delete {
            self.works.synced().await;
            let mention = record.key();
            if self.works.any(|key, work| key.name != owner && !work.is_deleted() && work.mentions().contains(&mention))
            {
                disposal = Disposal::Orphan(OrphanReason::WorkReplaced);
            }
        }
        self.engine.release(owner, record.key(), disposal).await
    }
}
