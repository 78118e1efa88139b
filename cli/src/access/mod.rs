//! `lanyard access`: who holds what, read from the ClusterPermissions and their members' reports.

mod report;
mod rows;

use crate::{
    Connection,
    output::{self, UNKNOWN},
    read::ClusterView,
};
use anyhow::Context;
use jiff::Timestamp;
use kube::{Api, api::ListParams};
use lanyard_api::{ClusterName, assignment::Subject, permission::ClusterPermission, raw::Raw};
use lanyard_daemon::read;
use rows::{Found, Member, Row, State};
use std::collections::HashMap;

const EXAMPLES: &str = "\
Examples:
  lanyard access --user ana@example.com
  lanyard access --cluster east --role admin
  lanyard access -o csv > access.csv";

const COLUMNS: [&str; 9] = ["KIND", "SUBJECT", "ROLE", "CLUSTER", "NAMESPACE", "EXPIRES", "STATE", "SOURCE", "MESSAGE"];

/// Show who holds which role where through Lanyard, and whether the members have confirmed it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Access {
    /// Only what is granted to this user by name. The hub does not know who is in which group
    #[arg(long, group = "who")]
    user: Option<String>,
    /// Only this group
    #[arg(long, group = "who")]
    group: Option<String>,
    /// Only this ServiceAccount
    #[arg(long, group = "who", value_name = "NAMESPACE:NAME", value_parser = crate::grant::service_account)]
    serviceaccount: Option<Subject>,
    /// Only this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Only this role
    #[arg(long)]
    role: Option<String>,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Format {
    Table,
    Wide,
    Json,
    Yaml,
    Csv,
}

impl Access {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let Found { mut rows, warnings } = self.gather(connection.client().await?).await?;
        warnings.iter().for_each(output::warning);
        rows.sort();
        rows.dedup();
        match self.output {
            Format::Json => output::json(&rows),
            Format::Yaml => output::yaml(&rows),
            Format::Csv => {
                let mut csv = csv::Writer::from_writer(Vec::new());
                csv.write_record(COLUMNS.map(str::to_lowercase))?;
                for row in &rows {
                    csv.write_record(cells(row, "").map(|cell| as_text(&cell)))?;
                }
                output::text(&String::from_utf8(csv.into_inner()?)?)
            }
            Format::Table | Format::Wide if rows.is_empty() => {
                eprintln!("{}", if warnings.is_empty() { "No access found." } else { "No other access found." });
                Ok(())
            }
            Format::Table | Format::Wide => {
                // Only the wide table has the last column, MESSAGE.
                let width = if matches!(self.output, Format::Wide) { COLUMNS.len() } else { COLUMNS.len() - 1 };
                let rows = rows.iter().map(|row| cells(row, "never").into_iter().take(width).collect());
                output::table(COLUMNS.split_at(width).0, rows)
            }
        }
    }

    /// The rows that pass the filters, and warnings of what they cannot show.
    async fn gather(&self, client: kube::Client) -> anyhow::Result<Found> {
        let clusters = ClusterView::list(&client, None).await;
        let clusters = clusters.context("cannot list Clusters: check that this context is a hub")?;
        let members: HashMap<_, _> = clusters.iter().map(|one| (one.name.as_str(), Member::of(one))).collect();
        let api: Api<Raw<ClusterPermission>> = match &self.cluster {
            Some(name) => {
                let exists = members.contains_key(name.as_str());
                anyhow::ensure!(exists, "there is no cluster {name}: see `kubectl get clusters`");
                Api::namespaced(client, &name.namespace())
            }
            None => Api::all(client),
        };
        let (mut all, now) = (Found::default(), Timestamp::now());
        let params = ListParams::default().limit(200);
        let listed = read::for_each(&api, &params, |permission| {
            let meta = permission.as_ref().map_or_else(|undecodable| &undecodable.metadata, |raw| &raw.metadata);
            let Some(cluster) = meta.namespace.as_deref().and_then(ClusterName::from_namespace) else { return };
            let member = members.get(cluster.as_str()).copied().unwrap_or(Member::NotReady(None));
            let found = match &permission {
                Ok(permission) => rows::of(permission, &cluster, member, now),
                Err(undecodable) => Found::unknown(meta, &cluster, undecodable.to_string()),
            };
            all.warnings.extend(found.warnings);
            all.rows.extend(found.rows.into_iter().filter(|row| row.may_be_anything() || self.wants(row)));
        });
        listed.await.context("cannot list ClusterPermissions")?;
        Ok(all)
    }

    fn wants(&self, row: &Row) -> bool {
        let account = self.serviceaccount.as_ref().map(|account| {
            format!("system:serviceaccount:{}:{}", account.namespace.as_deref().unwrap_or_default(), account.name)
        });
        // To an API server a ServiceAccount is a user with this name, and a binding may name it either way.
        let user = match row.kind.as_str() {
            "User" => Some(row.subject.clone()),
            "ServiceAccount" => Some(format!("system:serviceaccount:{}", row.subject)),
            _ => None,
        };
        let wanted_user = self.user.clone().or(account);
        let user_matches = wanted_user.is_none() || wanted_user == user;
        let group_matches = self.group.as_ref().is_none_or(|group| row.kind == "Group" && row.subject == *group);
        let role_matches = self.role.as_ref().is_none_or(|role| row.role == *role);
        user_matches && group_matches && role_matches
    }
}

/// Whether a binding's time is up, or an edit took one out, and the member has yet to confirm that it is gone.
pub fn awaits_removal(permission: &Raw<ClusterPermission>, cluster: &ClusterName, now: Timestamp) -> bool {
    rows::of(permission, cluster, Member::Ready, now).rows.iter().any(|row| row.state == State::Revoking)
}

fn cells(row: &Row, no_expiry: &str) -> [String; COLUMNS.len()] {
    let no_expiry = if row.may_be_anything() { UNKNOWN } else { no_expiry };
    [
        row.kind.clone(),
        row.subject.clone(),
        if row.role_kind == "Role" { format!("Role/{}", row.role) } else { row.role.clone() },
        row.cluster.to_string(),
        row.namespace.clone(),
        row.expires_at.map_or_else(|| no_expiry.to_owned(), |at| at.to_string()),
        row.state.as_str().to_owned(),
        row.source.clone(),
        row.message.clone(),
    ]
}

/// A spreadsheet runs a cell that starts like a formula, and some split cells at a semicolon too.
fn as_text(cell: &str) -> String {
    let guard = |part: &str| {
        let is_formula =
            part.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(['=', '+', '-', '@']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    output::printable(cell).split(';').map(guard).collect::<Vec<_>>().join(";")
}

#[test]
fn cells_stay_text() {
    for (cell, text) in [
        ("=1+1", "'=1+1"),
        (" @sum", "' @sum"),
        ("\t=1", "\\t=1"),
        ("a;-1", "a;'-1"),
        ("ana@example.com", "ana@example.com"),
    ] {
        assert_eq!(as_text(cell), text);
    }
}
