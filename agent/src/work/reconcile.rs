//! One pass over one Work.

use super::{
    WorkHub, Works,
    manifest::{Manifest, holds_data},
    object::Pulled,
    prune,
    status::{self, Findings},
};
use crate::{
    Profile,
    apply::{Disposal, Holder, Owner, Wanted},
    ledger::{Digest, Entry},
};
use futures::{StreamExt, stream};
use kube::{Resource, api::GroupVersionKind};
use lanyard_api::{cluster::OrphanReason, work::WorkStatus};
use lanyard_daemon::{Next, ObjectKey, mirror::Version, write};
use serde_json::Value;
use std::{collections::HashMap, time::Duration};

/// Objects of one Work in flight at once.
pub(super) const OBJECTS_AT_ONCE: usize = 8;
/// For the status of an object that no watch covers.
const POLL_EVERY: Duration = Duration::from_secs(30);

/// The manifests that stand for distinct objects, with their positions in the Work.
type Listed = Vec<(usize, Wanted)>;

impl<H: WorkHub> Works<H> {
    pub(super) async fn reconcile(&self, name: &str) -> anyhow::Result<Next> {
        let Some(work) = self.works.get(&ObjectKey::cluster_scoped(name)) else {
            if self.works.is_synced() {
                self.release_all(name, |_| Disposal::Orphan(OrphanReason::WorkMissing)).await?;
            }
            return Ok(Next::Done);
        };
        if work.is_deleted() {
            return self.finish(&work).await;
        }
        let (owner, old) = (work.owner(), work.status());
        let spec = match work.spec() {
            Ok(spec) if self.context.options.profile == Profile::Full => spec,
            refusal => {
                let why = match refusal {
                    Ok(_) => "This cluster's agent runs with profile grants, which takes no Works".to_owned(),
                    Err(error) => format!("The spec does not decode, so nothing was changed: {error}"),
                };
                self.report(&work, &old, status::refused(old.clone(), owner.generation, &why)).await?;
                return Ok(Next::Done);
            }
        };
        let mut findings = Findings::default();
        let manifests = parse(spec.workload.manifests, &mut findings);
        let kinds: Vec<GroupVersionKind> = manifests.iter().map(|(_, manifest)| manifest.gvk.clone()).collect();
        let mut held = Ok(());
        let next;
        let mut new = if spec.suspend_dispatching == Some(true) {
            next = self.observe(manifests, &mut findings).await;
            findings.suspended(old.clone(), owner.generation)
        } else {
            next = self.dispatch(&owner, manifests, &mut findings).await;
            if !work.is_held() {
                let finalizers = [work.other_finalizers(), vec![self.hub().finalizer().to_owned()]].concat();
                held = self.hub().set_finalizers(&self.context, &work.meta(), finalizers).await;
            }
            findings.dispatched(old.clone(), owner.generation)
        };
        self.hub().remark(&kinds, Some(owner.generation), &mut new);
        self.report(&work, &old, new).await?;
        held.map(|()| next)
    }

    async fn dispatch(&self, owner: &Owner, manifests: Vec<(usize, Manifest)>, findings: &mut Findings) -> Next {
        let malformed = findings.has_failures();
        let mut listed = HashMap::new();
        let mut unresolved = Vec::new();
        let mut failed = false;
        let (first, rest): (Vec<_>, Vec<_>) = manifests.into_iter().partition(|(_, manifest)| manifest.goes_first());
        for stage in [first, rest] {
            let stage = self.resolve(stage, &mut listed, &mut unresolved, findings).await;
            // All claims first, so that they share writes to the ledger.
            let claimed: Vec<_> =
                stage.into_iter().map(|(at, wanted)| (at, self.engine.claims().claim(owner, wanted))).collect();
            let passes = claimed
                .iter()
                .map(|(at, claimed)| async move { (*at, claimed.wanted(), self.engine.converge(claimed).await) });
            // Gathered first: a pass that is not polled would keep its object locked.
            let results: Vec<_> = stream::iter(passes.collect::<Vec<_>>()).buffered(OBJECTS_AT_ONCE).collect().await;
            for (at, wanted, result) in results {
                match result {
                    Ok((_, seen)) => findings.present(at, wanted, &seen),
                    Err(error) => {
                        failed = true;
                        findings.failed(at, &wanted.id, error);
                        // An earlier version may still be running.
                        if let Some(seen) = self.engine.seen_as_ours(wanted).await {
                            findings.present(at, wanted, &seen);
                        }
                    }
                }
            }
        }

        // An empty Work is what a templating slip produces, and a manifest that failed may be a dropped one renamed.
        let is_sound = !findings.has_failures() && !listed.is_empty();
        if listed.is_empty() && unresolved.is_empty() && !malformed && !self.engine.claims().of(&owner.name).is_empty()
        {
            findings.failed(0, "the Work lists no manifests", "its objects stay; delete the Work to delete them");
        }
        for record in self.engine.claims().of(&owner.name) {
            let id = &record.id;
            let is_listed = listed.contains_key(&record.key())
                || unresolved.iter().any(|(gvk, name)| id.is(&gvk.group, &gvk.kind) && id.name == *name);
            let disposal = record.claim_of(&owner.name).and_then(|claim| prune::dropped(claim, owner, is_sound));
            if let Some(disposal) = disposal.filter(|_| !is_listed)
                && let Err(error) = self.release(&owner.name, &record, disposal).await
            {
                failed = true;
                findings.failed(usize::MAX, format!("removing {id}"), error);
            }
        }
        if failed || !unresolved.is_empty() { Next::Retry } else { Next::Done }
    }

    async fn observe(&self, manifests: Vec<(usize, Manifest)>, findings: &mut Findings) -> Next {
        let mut next = Next::Done;
        for (at, wanted) in self.resolve(manifests, &mut HashMap::new(), &mut Vec::new(), findings).await {
            if let Some(seen) = self.engine.seen_as_ours(&wanted).await {
                findings.present(at, &wanted, &seen);
            } else if let Some(read) = self.engine.read(&wanted).await.transpose() {
                next = Next::After(POLL_EVERY);
                read.iter().for_each(|seen| findings.present(at, &wanted, seen));
            }
        }
        next
    }

    /// Finds each manifest's kind. `listed` gathers the objects' keys, and `unresolved` the manifests that have none.
    pub(super) async fn resolve(
        &self,
        manifests: Vec<(usize, Manifest)>,
        listed: &mut HashMap<Digest, Digest>,
        unresolved: &mut Vec<(GroupVersionKind, String)>,
        findings: &mut Findings,
    ) -> Listed {
        let mut resolved = Vec::new();
        for (at, Manifest { gvk, namespace, name, json }) in manifests {
            let kind = match self.engine.kinds().resolve(&gvk.group, &gvk.version, &gvk.kind).await {
                Ok(kind) => kind,
                Err(error) => {
                    findings.failed(at, format!("{} {name}", gvk.kind), error);
                    unresolved.push((gvk, name));
                    continue;
                }
            };
            let id = kind.id(&namespace, &name);
            let keep = holds_data(&id, &json) && !self.hub().inherits(&json);
            let wanted = Wanted::new(kind, id, json, keep);
            if *listed.entry(wanted.key).or_insert(wanted.digest) == wanted.digest {
                resolved.push((at, wanted));
            } else {
                findings.failed(at, &wanted.id, "the Work lists it twice, differently: remove one");
            }
        }
        resolved
    }

    pub(super) async fn report(&self, work: &Pulled, old: &WorkStatus, new: WorkStatus) -> kube::Result<()> {
        if new == *old {
            return Ok(());
        }
        let name = work.owner().name;
        self.reporting.lock().insert(name.clone());
        let written = write::status(&self.api, &work.meta(), &new).await;
        self.reporting.lock().remove(&name);
        if let Some(written) = written? {
            let owner = written.work.owner();
            self.works.record(ObjectKey::of(written.meta()), Version::of(written.meta()), written.work);
            // The watch will now skip every earlier version, so an edit that this answer shows is acted on here.
            if owner != work.owner() {
                self.queue.add(Holder::Owner(owner.name));
            }
        }
        Ok(())
    }
}

pub(super) fn parse(manifests: Vec<Value>, findings: &mut Findings) -> Vec<(usize, Manifest)> {
    let parse = |(at, json)| {
        let manifest = Manifest::parse(json).map_err(|error| findings.failed(at, format!("manifest {at}"), error));
        Some((at, manifest.ok()?))
    };
    manifests.into_iter().enumerate().filter_map(parse).collect()
}
