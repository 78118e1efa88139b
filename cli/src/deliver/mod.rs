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

use crate::output;
use jiff::SignedDuration;
use lanyard_api::{ClusterName, names};
use manifest::Manifest;
use std::path::PathBuf;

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

impl Request {
    fn manifests(&self) -> anyhow::Result<Vec<Manifest>> {
        let manifests = manifest::prepare(documents::read(&self.filename, self.recursive)?, self.namespace.as_deref())?;
        anyhow::ensure!(!manifests.is_empty(), "the input holds no objects: check what -f names");
        Ok(manifests)
    }

    fn waits(&self) -> bool {
        self.wait && !self.dry_run
    }

    fn note(&self) -> &'static str {
        if self.dry_run { " (dry run)" } else { "" }
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = names::is_dns_label(text).then(|| text.to_owned());
    valid.ok_or("use up to 63 lower-case letters, digits and '-'")
}

/// Prints a line of progress. The work goes on if nobody reads it: a closed pipe must not leave a file half applied.
fn say(cluster: &ClusterName, text: impl std::fmt::Display) {
    let _ = output::line(output::printable(&format!("{cluster}: {text}")));
}

/// Prints each cluster's problems, and fails if there are any.
fn conclude(results: Vec<(ClusterName, Vec<String>)>, what: &str) -> anyhow::Result<()> {
    let total = results.len();
    let mut failed: Vec<_> = results.into_iter().filter(|(_, problems)| !problems.is_empty()).collect();
    failed.sort();
    for (cluster, problems) in &failed {
        problems.iter().for_each(|problem| eprintln!("{cluster}: {}", output::printable(problem)));
    }
    let clusters = names::first_few(failed.iter().map(|(cluster, _)| cluster), 10);
    anyhow::ensure!(failed.is_empty(), "not everything is {what} on {} of {total} clusters: {clusters}", failed.len());
    Ok(())
}
