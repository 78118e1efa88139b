//! `lanyard delete`

use super::{
    CLUSTERS_AT_ONCE, Request, conclude,
    manifest::{Manifest, ObjectId},
    say,
    wait::{Batch, Progress, Sent},
    works::Works,
};
use crate::Connection;
use futures::{StreamExt, future::join_all, stream};
use kube::{
    ResourceExt,
    api::{DeleteParams, Preconditions},
};
use lanyard_api::{
    conditions,
    markers::DELETE_WITH_WORK_ANNOTATION,
    work::{APPLIED, Work},
};
use lanyard_daemon::errors::{describe, found};

/// Delete objects that `lanyard apply` delivered
#[derive(clap::Args)]
#[command(after_help = "\
Namespaces, CRDs, PersistentVolumes and their claims stay on the member, unless they were applied with the annotation
lanyard.dev/delete-with-work: \"true\".

Example:
  lanyard delete -f app.yaml --cluster east west")]
pub struct Delete {
    #[command(flatten)]
    request: Request,
    /// Succeed even if an object was not delivered to a cluster
    #[arg(long)]
    ignore_not_found: bool,
}

impl Delete {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let request = &self.request;
        let manifests = request.manifests()?;
        let hub = connection.client().await?;
        let clusters = request.targets.staying(&hub).await?;
        let works = clusters.iter().map(|cluster| Works::of(&hub, cluster)).collect::<anyhow::Result<Vec<_>>>()?;
        let sending = stream::iter(works).map(|works| self.withdraw(works, &manifests));
        let batches = sending.buffer_unordered(CLUSTERS_AT_ONCE).collect::<Vec<_>>().await.into_iter();
        let results = if request.waits() {
            join_all(batches.map(|batch| batch.confirm(request.timeout.unsigned_abs(), "withdrawn", progress))).await
        } else {
            batches.map(Batch::unconfirmed).collect()
        };
        conclude(results, "withdrawn")
    }

    async fn withdraw<'a>(&self, works: Works, manifests: &'a [Manifest]) -> Batch<'a> {
        let (mut sent, mut problems) = (Vec::new(), Vec::new());
        let existing = match works.find(manifests.iter().map(|manifest| &manifest.id)).await {
            Ok(existing) => existing,
            Err(error) => return Batch { works, sent, problems: vec![describe(error.as_ref())] },
        };
        for id in manifests.iter().rev().map(|manifest| &manifest.id) {
            if existing.carrying(id).next().is_none() && !self.ignore_not_found {
                problems.push(format!("{id} has no Work from `lanyard apply`: check -n, or pass --ignore-not-found"));
            }
            for work in existing.carrying(id) {
                let preconditions = Some(Preconditions { uid: work.uid(), resource_version: None });
                let params = DeleteParams { dry_run: self.request.dry_run, preconditions, ..DeleteParams::default() };
                match found(works.guarded().delete(&work.name_any(), &params).await, &work.name_any()) {
                    Ok(_) => {
                        say(&works.cluster, format_args!("{id} {}{}", fate(id, work), self.request.note()));
                        sent.push(Sent { id, work: work.clone() });
                    }
                    Err(error) => problems.push(format!("{id}: {}", describe(&error))),
                }
            }
        }
        Batch { works, sent, problems }
    }
}

fn progress(_: &Work, now: Option<&Work>) -> Progress {
    let Some(now) = now else { return Progress::Done };
    // Deleting raises the generation, so an earlier failure to apply does not count.
    match now
        .status
        .as_ref()
        .and_then(|status| conditions::current(&status.conditions, APPLIED, now.metadata.generation))
    {
        Some(applied) if applied.status != "True" => Progress::Retrying(applied.message.clone()),
        _ => Progress::Waiting,
    }
}

/// What becomes of the object. The agent goes by the Work's manifest, not by the file given now.
fn fate(id: &ObjectId, work: &Work) -> String {
    let annotations = work.spec.workload.manifests.first().and_then(|object| object.pointer("/metadata/annotations"));
    let opted_in =
        annotations.and_then(|all| all.get(DELETE_WITH_WORK_ANNOTATION)).is_some_and(|value| value == "true");
    if work.spec.preserve_resources_on_deletion == Some(true) {
        "stays on the member, as its Work asks".to_owned()
    } else if id.holds_data() && !opted_in {
        format!(
            "stays on the member, because it holds data: delete it there, or first apply it with the annotation \
             {DELETE_WITH_WORK_ANNOTATION}: \"true\""
        )
    } else if work.status.as_ref().is_none_or(|status| status.manifest_statuses.is_empty()) {
        "is being deleted, if Lanyard created it".to_owned()
    } else {
        "is being deleted".to_owned()
    }
}
