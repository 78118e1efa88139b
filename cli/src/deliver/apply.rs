//! `lanyard apply`

use super::{
    Operation, Request,
    manifest::Manifest,
    print_progress,
    wait::{Batch, Progress},
    works::{self, Found, Works},
};
use crate::Connection;
use anyhow::ensure;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use lanyard_api::{
    conditions,
    work::{APPLIED, Work},
};
use lanyard_daemon::errors::describe;
use serde_json::json;

/// Deliver objects to clusters, and keep them there
#[derive(clap::Args)]
#[command(after_help = "\
Each object gets a Work of its own, so applying never deletes anything.

Examples:
  lanyard apply -f app.yaml --cluster east west
  lanyard apply -f manifests/ -l env=prod -n shop
  helm template shop ./chart | lanyard apply -f - --cluster east")]
pub struct Apply {
    #[command(flatten)]
    request: Request,
}

impl Apply {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        self.request.run(&self, connection).await
    }

    /// Creates the Work or updates `old`. Returns a word for what happened, and the Work as the hub stored it.
    async fn write(
        &self,
        works: &Works,
        manifest: &Manifest,
        old: Option<&Work>,
    ) -> anyhow::Result<(&'static str, Work)> {
        let (new, dry_run) = (works::new(manifest), self.request.dry_run);
        let Some(old) = old else {
            return Ok(("sent", works.api.create(&PostParams { dry_run, ..PostParams::default() }, &new).await?));
        };
        ensure!(old.metadata.deletion_timestamp.is_none(), "it is still being deleted: apply it again afterwards");
        if old.spec.workload == new.spec.workload {
            return Ok(("unchanged", old.clone()));
        }
        // Only the manifest: whoever suspended the Work, or asked to preserve its object, still means it.
        let patch = Patch::<()>::Json(serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": old.uid()},
            {"op": "add", "path": "/spec/workload", "value": new.spec.workload},
        ]))?);
        let params = PatchParams { dry_run, ..PatchParams::default() };
        let updated = works.guarded().patch(&old.name_any(), &params, &patch).await?;
        Ok(("updated", works::decode(updated.decoded())?))
    }
}

impl Operation for Apply {
    const OUTCOME: &str = "applied";

    async fn send<'a>(&self, manifests: &'a [Manifest], existing: &Found, batch: &mut Batch<'a>) {
        for manifest in manifests {
            let id = &manifest.id;
            let mut old_works: Vec<_> = existing.carrying(id).map(Some).collect();
            if old_works.is_empty() {
                old_works.push(None);
            }
            for old in old_works {
                match self.write(&batch.works, manifest, old).await {
                    Ok((change, work)) => {
                        let note = self.request.dry_run_note();
                        print_progress(&batch.works.cluster, format_args!("{id} {change}{note}"));
                        batch.add(id, work);
                    }
                    Err(error) => batch.problems.push(format!("{id}: {}", describe(error.as_ref()))),
                }
            }
        }
    }

    fn progress(sent: &Work, now: Option<&Work>) -> Progress {
        let Some(now) = now.filter(|work| work.metadata.deletion_timestamp.is_none()) else {
            return Progress::Failed("someone deleted its Work meanwhile".to_owned());
        };
        if now.spec.workload != sent.spec.workload {
            return Progress::Failed("someone applied another version meanwhile".to_owned());
        }
        if now.spec.suspend_dispatching == Some(true) {
            return Progress::Failed(format!(
                "Work {} is suspended: unset its spec.suspendDispatching",
                now.name_any()
            ));
        }
        let status = now.status.as_ref();
        match status.and_then(|status| conditions::current(&status.conditions, APPLIED, now.metadata.generation)) {
            Some(applied) if applied.status == "True" => Progress::Done,
            Some(applied) => Progress::Retrying(applied.message.clone()),
            None => Progress::Waiting,
        }
    }
}

#[test]
fn only_the_condition_for_the_current_generation_counts() {
    let work = |generation, confirmed, applied: bool| {
        let mut work = Work::new("a", Default::default());
        work.metadata.generation = Some(generation);
        conditions::set(
            &mut work.status.get_or_insert_default().conditions,
            APPLIED,
            applied,
            "R",
            "why",
            Some(confirmed),
        );
        work
    };
    let sent = work(2, 1, true);
    assert_eq!(Apply::progress(&sent, Some(&work(2, 1, true))), Progress::Waiting);
    assert_eq!(Apply::progress(&sent, Some(&work(2, 1, false))), Progress::Waiting);
    assert_eq!(Apply::progress(&sent, Some(&work(2, 2, false))), Progress::Retrying("why".to_owned()));
    assert_eq!(Apply::progress(&sent, Some(&work(2, 2, true))), Progress::Done);

    let mut overtaken = work(3, 3, true);
    overtaken.spec.workload.manifests.push(json!({}));
    assert!(matches!(Apply::progress(&sent, Some(&overtaken)), Progress::Failed(_)));
    assert!(matches!(Apply::progress(&sent, None), Progress::Failed(_)));
}
