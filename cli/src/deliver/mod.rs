//! `lanyard apply` and `lanyard delete`: one Work for each object, so that no file can prune another's objects.

mod apply;
mod delete;
mod documents;
mod exported;
mod manifest;
mod targets;
mod wait;
mod works;

pub use apply::Apply;
pub use delete::Delete;
pub use targets::Targets;

use crate::{Connection, output};
use futures::{StreamExt, future::join_all, stream};
use jiff::SignedDuration;
use lanyard_api::{ClusterName, names, work::Work};
use lanyard_daemon::errors::describe;
use manifest::Manifest;
use std::path::PathBuf;
use wait::{Batch, Progress};
use works::{Found, Works};

/// Clusters that are worked on at once.
const CLUSTERS_AT_ONCE: usize = 16;

/// What both commands take.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("where").args(["cluster", "selector"]).required(true)))]
struct Request {
    /// A YAML or JSON file, a folder of them, or - for stdin
    #[arg(short, long, required = true, num_args = 1.., value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Also read the folders within a folder
    #[arg(short = 'R', long)]
    recursive: bool,
    #[command(flatten)]
    targets: Targets,
    /// The namespace on the members, for objects that name none [default: default]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,
    /// Check the request against the hub, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Wait until every member confirms
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1,
        default_missing_value = "true", require_equals = true)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "2m", value_parser = lanyard_api::duration::parse)]
    timeout: SignedDuration,
}

/// The part in which the two commands differ.
trait Operation {
    /// What an object is once its member has confirmed, for messages.
    const OUTCOME: &str;

    /// Writes one cluster's Works, and records each write or failure in `batch`.
    async fn send<'a>(&self, manifests: &'a [Manifest], existing: &Found, batch: &mut Batch<'a>);

    /// Gets a Work as it was sent and as it is now, if it still exists.
    fn progress(sent: &Work, now: Option<&Work>) -> Progress;
}

impl Request {
    async fn run<O: Operation>(&self, operation: &O, connection: &Connection) -> anyhow::Result<()> {
        let manifests = self.manifests()?;
        let hub = connection.client().await?;
        let mut batches = Vec::new();
        for cluster in self.targets.not_leaving(&hub).await? {
            batches.push(Batch::new(Works::of(&hub, &cluster)?));
        }

        let send = |batch| send_to_cluster(operation, &manifests, batch);
        stream::iter(&mut batches).for_each_concurrent(CLUSTERS_AT_ONCE, send).await;
        if self.wait && !self.dry_run {
            let limit = self.timeout.unsigned_abs();
            join_all(batches.iter_mut().map(|batch| batch.confirm::<O>(limit))).await;
        }
        report_problems(&batches, O::OUTCOME)
    }

    fn manifests(&self) -> anyhow::Result<Vec<Manifest>> {
        let manifests = manifest::prepare(documents::read(&self.filename, self.recursive)?, self.namespace.as_deref())?;
        anyhow::ensure!(!manifests.is_empty(), "the input holds no objects: check what -f names");
        Ok(manifests)
    }

    fn dry_run_note(&self) -> &'static str {
        if self.dry_run { " (dry run)" } else { "" }
    }
}

async fn send_to_cluster<'a>(operation: &impl Operation, manifests: &'a [Manifest], batch: &mut Batch<'a>) {
    match batch.works.find(manifests.iter().map(|manifest| &manifest.id)).await {
        Ok(existing) => operation.send(manifests, &existing, batch).await,
        Err(error) => batch.problems.push(describe(error.as_ref())),
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    if names::is_dns_label(text) { Ok(text.to_owned()) } else { Err("use up to 63 lower-case letters, digits and '-'") }
}

/// Prints a line of progress. The work goes on if nobody reads it: a closed pipe must not leave a file half applied.
fn print_progress(cluster: &ClusterName, text: impl std::fmt::Display) {
    let _ = output::line(output::printable(&format!("{cluster}: {text}")));
}

/// Prints each cluster's problems, and fails if there are any.
fn report_problems(batches: &[Batch], outcome: &str) -> anyhow::Result<()> {
    let failed: Vec<_> = batches.iter().filter(|batch| !batch.problems.is_empty()).collect();
    if failed.is_empty() {
        return Ok(());
    }
    for batch in &failed {
        for problem in &batch.problems {
            eprintln!("{}: {}", batch.works.cluster, output::printable(problem));
        }
    }
    let clusters = names::first_few(failed.iter().map(|batch| &batch.works.cluster), 10);
    anyhow::bail!("not everything is {outcome} on {} of {} clusters: {clusters}", failed.len(), batches.len())
}
