//! `lanyard delete`

use super::{
    Operation, Request,
    manifest::{Manifest, ObjectId},
    print_progress,
    wait::{Batch, Progress},
    works::Found,
};
use crate::Connection;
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
        self.request.run(&self, connection).await
    }
}

impl Operation for Delete {
    const OUTCOME: &str = "withdrawn";

    async fn send<'a>(&self, manifests: &'a [Manifest], existing: &Found, batch: &mut Batch<'a>) {
        for id in manifests.iter().rev().map(|manifest| &manifest.id) {
            if existing.carrying(id).next().is_none() && !self.ignore_not_found {
                let problem = format!("{id} has no Work from `lanyard apply`: check -n, or pass --ignore-not-found");
                batch.problems.push(problem);
            }
            for work in existing.carrying(id) {
                let name = work.name_any();
                let preconditions = Some(Preconditions { uid: work.uid(), resource_version: None });
                let params = DeleteParams { dry_run: self.request.dry_run, preconditions, ..DeleteParams::default() };
                let deleted = batch.works.guarded().delete(&name, &params).await;
                match found(deleted, &name) {
                    Ok(_) => {
                        let effect = effect_on_object(id, work);
                        let note = self.request.dry_run_note();
                        print_progress(&batch.works.cluster, format_args!("{id} {effect}{note}"));
                        batch.add(id, work.clone());
                    }
                    Err(error) => batch.problems.push(format!("{id}: {}", describe(&error))),
                }
            }
        }
    }

    fn progress(_: &Work, now: Option<&Work>) -> Progress {
        let Some(now) = now else { return Progress::Done };
        let Some(status) = &now.status else { return Progress::Waiting };
        // Deleting raises the generation, so an earlier failure to apply does not count.
        match conditions::current(&status.conditions, APPLIED, now.metadata.generation) {
            Some(applied) if applied.status != "True" => Progress::Retrying(applied.message.clone()),
            _ => Progress::Waiting,
        }
    }
}

/// What becomes of the object. The agent goes by the Work's manifest, not by the file given now.
fn effect_on_object(id: &ObjectId, work: &Work) -> String {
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
