//! One pass over one Work.

use super::{
    OBJECTS_AT_ONCE, WorkHub,
    cached::CachedWork,
    manifest::Manifest,
    prune,
    removal::Remover,
    resolve::{Listed, parse},
    rules::Workloads,
    status::{self, Findings},
    works::Works,
};
use crate::{
    Context, Profile,
    apply::{Engine, Owner, Wanted},
};
use futures::{StreamExt, stream};
use lanyard_api::work::WorkSpec;
use lanyard_daemon::Next;
use std::time::Duration;

/// For the status of an object that no watch covers.
const POLL_EVERY: Duration = Duration::from_secs(30);

pub struct Reconciler<'a, H: WorkHub> {
    pub context: &'a Context,
    pub works: &'a Works,
    pub engine: &'a Engine<Workloads<H>>,
    pub remover: Remover<'a, H>,
}

impl<H: WorkHub> Reconciler<'_, H> {
    pub async fn reconcile(&self, name: &str) -> anyhow::Result<Next> {
        let Some(work) = self.works.get(name) else {
            if self.works.is_synced() {
                self.remover.orphan_all(name).await?;
            }
            return Ok(Next::Done);
        };
        if work.is_deleted() {
            return self.remover.finish(&work).await;
        }
        let refusal = match (work.spec(), self.context.options.profile) {
            (Ok(spec), Profile::Full) => return self.apply_and_report(&work, spec).await,
            (Ok(_), Profile::Grants) => {
                "This cluster's agent runs with profile grants, which takes no Works".to_owned()
            }
            (Err(error), _) => format!("The spec does not decode, so nothing was changed: {error}"),
        };
        let old = work.status();
        self.works.write_status(&work, &old, status::refused(old.clone(), work.owner().generation, &refusal)).await?;
        Ok(Next::Done)
    }

    async fn apply_and_report(&self, work: &CachedWork, spec: WorkSpec) -> anyhow::Result<Next> {
        let (owner, old) = (work.owner(), work.status());
        let mut findings = Findings::default();
        let manifests = parse(spec.workload.manifests, &mut findings);
        let kinds: Vec<_> = manifests.iter().map(|(_, manifest)| manifest.gvk.clone()).collect();
        let (next, mut new) = if spec.suspend_dispatching == Some(true) {
            let next = self.observe(manifests, &mut findings).await;
            (Ok(next), findings.suspended(old.clone(), owner.generation))
        } else {
            let next = self.dispatch(&owner, manifests, &mut findings).await;
            // If this fails, the status is still written.
            let finalizer_added = self.add_finalizer(work).await;
            (finalizer_added.map(|()| next), findings.dispatched(old.clone(), owner.generation))
        };
        self.engine.rules().hub.set_extra_conditions(&kinds, Some(owner.generation), &mut new);
        self.works.write_status(work, &old, new).await?;
        next
    }

    async fn add_finalizer(&self, work: &CachedWork) -> anyhow::Result<()> {
        if work.has_agent_finalizer() {
            return Ok(());
        }
        let hub = &self.engine.rules().hub;
        let mut finalizers = work.other_finalizers();
        finalizers.push(hub.finalizer().to_owned());
        hub.set_finalizers(self.context, &work.meta(), finalizers).await
    }

    async fn dispatch(&self, owner: &Owner, manifests: Vec<(usize, Manifest)>, findings: &mut Findings) -> Next {
        let mut listed = Listed::default();
        let mut retry = false;
        let (first, rest): (Vec<_>, Vec<_>) = manifests.into_iter().partition(|(_, manifest)| manifest.goes_first());
        for stage in [first, rest] {
            let objects = listed.resolve(self.engine, stage, findings).await;
            retry |= self.apply(owner, objects, findings).await == Next::Retry;
        }
        retry |= self.prune(owner, &listed, findings).await == Next::Retry;
        if retry || listed.has_unresolved() { Next::Retry } else { Next::Done }
    }

    async fn apply(&self, owner: &Owner, objects: Vec<(usize, Wanted)>, findings: &mut Findings) -> Next {
        // All claims come first, so that they share writes to the ledger.
        let claims = self.engine.claims();
        let claimed: Vec<_> = objects.into_iter().map(|(at, wanted)| (at, claims.claim(owner, wanted))).collect();
        let writes: Vec<_> = claimed.iter().map(|(_, claimed)| self.engine.converge(claimed)).collect();
        // All results are gathered first, because a write that is not polled would keep its object locked.
        let results: Vec<_> = stream::iter(writes).buffered(OBJECTS_AT_ONCE).collect().await;

        let mut next = Next::Done;
        for ((at, claimed), result) in claimed.iter().zip(results) {
            let wanted = claimed.wanted();
            match result {
                Ok((_, seen)) => findings.present(*at, wanted, &seen),
                Err(error) => {
                    next = Next::Retry;
                    findings.failed(*at, &wanted.id, error);
                    // An earlier version may still be running.
                    if let Some(seen) = self.engine.seen_as_ours(wanted).await {
                        findings.present(*at, wanted, &seen);
                    }
                }
            }
        }
        next
    }

    /// Releases the objects that the Work has claimed and no longer lists.
    async fn prune(&self, owner: &Owner, listed: &Listed, findings: &mut Findings) -> Next {
        let records = self.engine.claims().of(&owner.name);
        // An empty Work is what a mistake in a template produces.
        if listed.is_empty() && !findings.has_failures() && !records.is_empty() {
            findings.failed(0, "the Work lists no manifests", "its objects stay; delete the Work to delete them");
        }
        // A manifest that failed may be a dropped one under a new name.
        let is_fully_applied = !findings.has_failures() && !listed.is_empty();

        let mut next = Next::Done;
        for record in records.iter().filter(|record| !listed.may_list(record)) {
            let Some(claim) = record.claim_of(&owner.name) else { continue };
            let Some(disposal) = prune::dropped(claim, owner, is_fully_applied) else { continue };
            if let Err(error) = self.remover.release(&owner.name, record, disposal).await {
                next = Next::Retry;
                findings.failed(usize::MAX, format!("removing {}", record.id), error);
            }
        }
        next
    }

    /// For a suspended Work: finds the objects' health, and changes nothing.
    async fn observe(&self, manifests: Vec<(usize, Manifest)>, findings: &mut Findings) -> Next {
        let mut next = Next::Done;
        for (at, wanted) in Listed::default().resolve(self.engine, manifests, findings).await {
            if let Some(seen) = self.engine.seen_as_ours(&wanted).await {
                findings.present(at, &wanted, &seen);
                continue;
            }
            match self.engine.read(&wanted).await {
                Ok(None) => continue,
                Ok(Some(seen)) => findings.present(at, &wanted, &seen),
                Err(_) => {}
            }
            next = Next::After(POLL_EVERY);
        }
        next
    }
}
