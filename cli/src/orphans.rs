//! `lanyard orphans`

use crate::{
    Connection,
    deliver::Targets,
    output::{self, Format},
};
use kube::ResourceExt;
use lanyard_api::cluster::Orphan;
use serde::Serialize;

/// List objects that Lanyard left on a member although no Work wants them any more
#[derive(clap::Args)]
#[command(after_help = "\
To adopt an orphan, list it in a Work again, such as with `lanyard apply`. To be rid of it, delete it on the member.

Examples:
  lanyard orphans
  lanyard orphans --cluster east -o json")]
pub struct Orphans {
    #[command(flatten)]
    targets: Targets,
    /// How to print the list
    #[arg(short, long, default_value = "table")]
    output: Format,
}

#[derive(Serialize)]
struct Row {
    cluster: String,
    #[serde(flatten)]
    orphan: Orphan,
}

impl Orphans {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let mut rows = Vec::new();
        for cluster in self.targets.find(&connection.client().await?).await? {
            let name = cluster.name_any();
            if !cluster.is_ready() {
                eprintln!("warning: {name} is not Ready, so its list may be out of date");
            }
            let orphans = cluster.status.and_then(|status| status.orphans).unwrap_or_default();
            if orphans.count > orphans.items.len() {
                eprintln!(
                    "warning: {name} has {} orphans, and reports the first {}",
                    orphans.count,
                    orphans.items.len()
                );
            }
            rows.extend(orphans.items.into_iter().map(|orphan| Row { cluster: name.clone(), orphan }));
        }
        match self.output {
            Format::Json => output::json(&rows),
            Format::Yaml => output::yaml(&rows),
            _ if rows.is_empty() => {
                eprintln!("No orphans found.");
                Ok(())
            }
            format => table(rows, format),
        }
    }
}

fn table(rows: Vec<Row>, format: Format) -> anyhow::Result<()> {
    let mut header = vec!["CLUSTER", "NAMESPACE", "KIND", "NAME", "REASON", "AGE"];
    if format == Format::Wide {
        header.extend(["APIVERSION", "WORK"]);
    }
    let cells = |Row { cluster, orphan }| {
        let namespace = if orphan.namespace.is_empty() { "-".to_owned() } else { orphan.namespace };
        let (reason, age) = (format!("{:?}", orphan.reason), output::age(orphan.since.0));
        let cells = [cluster, namespace, orphan.kind, orphan.name, reason, age, orphan.api_version, orphan.work];
        cells.into_iter().take(header.len()).collect()
    };
    output::table(&header, rows.into_iter().map(cells))
}
