//! Releasing a Work's objects.

use super::{
    OBJECTS_AT_ONCE, WorkHub,
    cached::CachedWork,
    hub::is_torn_down,
    prune,
    resolve::{Listed, parse},
    rules::Workloads,
    status::{self, Findings},
    works::Works,
};
use crate::{
    Context, Profile,
    apply::{ApplyError, Claim, Disposal, Engine, Owner, Record},
    ledger::Entry,
};
use futures::{StreamExt, stream};
use lanyard_api::{cluster::OrphanReason, work::WorkSpec};
use lanyard_daemon::Next;
use serde_json::Value;

pub struct Remover<'a, H: WorkHub> {
    pub context: &'a Context,
    pub works: &'a Works,
    pub engine: &'a Engine<Workloads<H>>,
}

impl<H: WorkHub> Remover<'_, H> {
    /// Deals with a deleted Work's objects, and then removes its finalizer.
    pub async fn finish(&self, work: &CachedWork) -> anyhow::Result<Next> {
        let (owner, hub) = (work.owner(), &self.engine.rules().hub);
        if !work.has_agent_finalizer() && self.engine.claims().of(&owner.name).is_empty() {
            return Ok(Next::Done);
        }
        match work.spec() {
            Ok(spec) if self.context.options.profile == Profile::Full => {
                if is_torn_down(hub, self.context).await? {
                    self.release_all(&owner.name, |_| Disposal::Orphan(OrphanReason::HubTornDown)).await?;
                } else if self.works.is_still_deleted(&owner).await? {
                    self.delete_objects(work, spec).await?;
                } else {
                    // Our copy may be of a Work that went with an earlier namespace of the same name. The watch will tell.
                    return Ok(Next::Retry);
                }
            }
            _ => self.orphan_all(&owner.name).await?,
        }
        if work.has_agent_finalizer() {
            hub.set_finalizers(self.context, &work.meta(), work.other_finalizers()).await?;
        }
        Ok(Next::Done)
    }

    /// For a Work of which nothing shows what should become of its objects.
    pub async fn orphan_all(&self, owner: &str) -> anyhow::Result<()> {
        self.release_all(owner, |_| Disposal::Orphan(OrphanReason::WorkMissing)).await
    }

    /// An object that is moving to a Work which has yet to have its turn waits for it as an orphan.
    pub async fn release(&self, owner: &str, record: &Record, mut disposal: Disposal) -> Result<(), ApplyError> {
        if disposal == Disposal::Delete && self.works.is_listed_by_another(owner, record.key()).await {
            disposal = Disposal::Orphan(OrphanReason::WorkReplaced);
        }
        self.engine.release(owner, record.key(), disposal).await
    }

    /// Deletes those that the Work does not ask to keep. A failure is also written to its status.
    async fn delete_objects(&self, work: &CachedWork, spec: WorkSpec) -> anyhow::Result<()> {
        let owner = work.owner();
        self.claim_last_version(&owner, spec.workload.manifests).await;
        let (labels, annotations) = self.engine.rules().hub.markers();
        let disposal = |claim: &Claim| match spec.preserve_resources_on_deletion {
            Some(true) => Disposal::Unmanage { labels, annotations },
            _ => prune::deleted(claim, &owner),
        };
        let result = self.release_all(&owner.name, disposal).await;
        if let Err(error) = &result {
            let refused = status::refused(work.status(), owner.generation, &format!("The Work cannot go yet: {error}"));
            self.works.write_status(work, &work.status(), refused).await?;
        }
        result
    }

    /// The last version says whether data may go, even if it was never applied. It speaks for the objects that this very
    /// Work has claimed, and for those that the ledger does not know, which an earlier agent may have made for it.
    async fn claim_last_version(&self, owner: &Owner, manifests: Vec<Value>) {
        let findings = &mut Findings::default();
        let manifests = parse(manifests, findings);
        for (_, wanted) in Listed::default().resolve(self.engine, manifests, findings).await {
            let speaks_for_it = match self.engine.claims().record(wanted.key) {
                Some(record) => record.claim_of(&owner.name).is_some_and(|claim| prune::was_claimed_by(claim, owner)),
                None => true,
            };
            if speaks_for_it {
                self.engine.claims().claim(owner, wanted);
            }
        }
    }

    /// Tries every object, and returns the first failure.
    async fn release_all(&self, owner: &str, disposal: impl Fn(&Claim) -> Disposal) -> anyhow::Result<()> {
        let records = self.engine.claims().of(owner);
        let mut releases = Vec::new();
        for record in &records {
            let Some(disposal) = record.claim_of(owner).map(&disposal) else { continue };
            releases.push(async move {
                self.release(owner, record, disposal).await.map_err(|error| anyhow::anyhow!("{}: {error}", record.id))
            });
        }
        let results: Vec<_> = stream::iter(releases).buffered(OBJECTS_AT_ONCE).collect().await;
        results.into_iter().collect()
    }
}
