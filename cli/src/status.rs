//! `lanyard status`: the fleet at a glance.

use crate::{
    Connection,
    output::{self, Format, age},
};
use anyhow::{Context, bail};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, Resource, ResourceExt, api::ListParams, core::PartialObjectMeta};
use lanyard_api::{
    ClusterName,
    cluster::{Cluster, DEPARTING, READY, RENEWAL_OVERDUE, TUNNEL_OPEN},
    conditions::{self, Condition},
    enrollment::Enrollment,
    markers::HEARTBEAT_NAMESPACE,
    permission::{self, ClusterPermission},
    raw::Raw,
    work::{self, Work},
};
use lanyard_daemon::errors::code;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{collections::BTreeMap, fmt::Debug};

/// Show each cluster's health, credential, grants, Works and tunnel
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanyard status
  lanyard status east -o wide
  lanyard status -l env=prod -o json")]
pub struct Status {
    /// Only these clusters
    #[arg(value_name = "CLUSTER")]
    names: Vec<ClusterName>,
    /// Only clusters with these labels
    #[arg(short = 'l', long, conflicts_with = "names")]
    selector: Option<String>,
    /// How to print it
    #[arg(short, long, default_value = "table")]
    output: Format,
}

/// One cluster, as the hub knows it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    /// True, False or Unknown.
    pub ready: String,
    pub message: String,
    pub identity: Identity,
    /// What a deleted cluster is waiting for.
    pub departing: Option<String>,
    pub last_heartbeat: Option<Timestamp>,
    pub kubernetes_version: Option<String>,
    pub agent_version: Option<String>,
    pub profile: Option<String>,
    pub credential_expires_at: Option<Timestamp>,
    /// Why renewal fails, if it does.
    pub renewal_overdue: Option<String>,
    pub grants: Tally,
    pub works: Tally,
    pub orphans: usize,
    pub tunnel: Tunnel,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Identity {
    Enrolled,
    Revoked,
    Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Tunnel {
    Open,
    Closed,
    Unknown,
    Off,
}

/// ClusterPermissions or Works, by what the member said of their present generation.
#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub confirmed: usize,
    /// Not answered yet, deletions included.
    pub pending: usize,
    pub failed: usize,
    pub first_failure: Option<String>,
}

#[derive(Default, Deserialize)]
struct Conditions {
    conditions: Vec<Condition>,
}

impl Status {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let fleet = read(&connection.client().await?, &self.names, self.selector.as_deref()).await?;
        let wide = match self.output {
            Format::Json => return output::json(&fleet),
            Format::Yaml => return output::yaml(&fleet),
            format => format == Format::Wide,
        };
        if fleet.is_empty() {
            eprintln!("No clusters found. `lanyard token create --print-register-command` starts a join.");
            return Ok(());
        }
        let mut header = vec!["NAME", "READY", "HEARTBEAT", "AGENT", "CREDENTIAL", "GRANTS", "WORKS", "TUNNEL"];
        header.extend(["VERSION", "PROFILE", "ORPHANS", "MESSAGE"].into_iter().filter(|_| wide));
        output::table(&header, fleet.iter().map(|cluster| cluster.row().into_iter().take(header.len()).collect()))
    }
}

/// The named clusters, or all that the selector matches.
pub async fn read(client: &Client, names: &[ClusterName], selector: Option<&str>) -> anyhow::Result<Vec<Summary>> {
    let mut fleet = BTreeMap::new();
    let listed = each(Api::<Cluster>::all(client.clone()), selector, |cluster| {
        if names.is_empty() || names.iter().any(|name| name.as_str() == cluster.name_any()) {
            fleet.insert(cluster.name_any(), Summary::of(&cluster));
        }
    });
    match listed.await {
        Err(error) if code(&error) == Some(404) => {
            bail!("this cluster is not a hub: choose the hub with --kubeconfig or --context, or run `lanyard init`")
        }
        result => result.context("cannot list the clusters")?,
    }
    if let Some(name) = names.iter().find(|name| !fleet.contains_key(name.as_str())) {
        bail!("there is no cluster {name}: `lanyard status` lists them");
    }
    each(Api::<Enrollment>::all(client.clone()), None, |enrollment| {
        if let Some(cluster) = fleet.get_mut(&enrollment.name_any()) {
            cluster.identity =
                if enrollment.spec.revoked_at.is_some() { Identity::Revoked } else { Identity::Enrolled };
        }
    })
    .await?;
    each(Api::<PartialObjectMeta<Lease>>::namespaced(client.clone(), HEARTBEAT_NAMESPACE), None, |lease| {
        if let Some(cluster) = fleet.get_mut(&lease.name_any()) {
            // The hub's own record of the write, since renewTime is by the member's clock.
            let renewals = lease.managed_fields().iter().filter(|entry| {
                entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:renewTime").is_some())
            });
            cluster.last_heartbeat = renewals.filter_map(|entry| Some(entry.time.as_ref()?.0)).max();
        }
    })
    .await?;
    let namespaces = if names.is_empty() { vec![None] } else { fleet.keys().map(|name| name.parse().ok()).collect() };
    for only in namespaces {
        each(within::<ClusterPermission>(client, only.as_ref()), None, |permission| {
            if let Some(cluster) = owner(&mut fleet, &permission) {
                cluster.grants.count(&permission, permission::APPLIED);
            }
        })
        .await?;
        each(within::<Work>(client, only.as_ref()), None, |work| {
            if let Some(cluster) = owner(&mut fleet, &work) {
                cluster.works.count(&work, work::APPLIED);
            }
        })
        .await?;
    }
    Ok(fleet.into_values().collect())
}

fn within<K>(client: &Client, only: Option<&ClusterName>) -> Api<Raw<K>>
where
    K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
{
    only.map_or_else(|| Api::all(client.clone()), |name| Api::namespaced(client.clone(), &name.namespace()))
}

fn owner<'a, K>(fleet: &'a mut BTreeMap<String, Summary>, object: &Raw<K>) -> Option<&'a mut Summary> {
    fleet.get_mut(ClusterName::from_namespace(object.metadata.namespace.as_deref()?)?.as_str())
}

/// Lists page by page, so that a fleet's Works are never all in memory.
async fn each<K>(api: Api<K>, selector: Option<&str>, mut visit: impl FnMut(K)) -> kube::Result<()>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let mut params = ListParams { label_selector: selector.map(str::to_owned), ..ListParams::default().limit(500) };
    loop {
        let page = api.list(&params).await?;
        page.items.into_iter().for_each(&mut visit);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

impl Summary {
    fn of(cluster: &Cluster) -> Self {
        let find = |name| conditions::find(cluster.conditions(), name);
        let (status, agent) = (cluster.status.as_ref(), cluster.agent());
        let departing = find(DEPARTING).map_or("waiting for the shim", |condition| &condition.message);
        Self {
            name: cluster.name_any(),
            ready: find(READY).map_or("Unknown", |ready| &ready.status).to_owned(),
            message: find(READY).map_or("the agent has not reported yet", |ready| &ready.message).to_owned(),
            identity: Identity::Missing,
            departing: cluster.metadata.deletion_timestamp.as_ref().map(|_| departing.to_owned()),
            last_heartbeat: None,
            kubernetes_version: status.and_then(|status| status.kubernetes_version.clone()),
            agent_version: agent.map(|agent| agent.version.clone()),
            profile: agent.map(|agent| agent.profile.clone()),
            credential_expires_at: agent.and_then(|agent| Some(agent.credential_expires_at.as_ref()?.0)),
            renewal_overdue: find(RENEWAL_OVERDUE).filter(|one| one.status == "True").map(|one| one.message.clone()),
            grants: Tally::default(),
            works: Tally::default(),
            orphans: status.and_then(|status| status.orphans.as_ref()).map_or(0, |orphans| orphans.count),
            tunnel: match find(TUNNEL_OPEN).map(|tunnel| tunnel.status.as_str()) {
                Some("True") => Tunnel::Open,
                Some("False") => Tunnel::Closed,
                None if agent.is_some() => Tunnel::Off,
                _ => Tunnel::Unknown,
            },
        }
    }

    fn row(&self) -> Vec<String> {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let credential = match (self.identity, self.credential_expires_at) {
            (Identity::Revoked, _) => Some("revoked".to_owned()),
            (Identity::Missing, _) => Some("not enrolled".to_owned()),
            (_, Some(end)) if end <= Timestamp::now() => Some("expired".to_owned()),
            (_, Some(end)) if self.renewal_overdue.is_some() => Some(format!("{} left, overdue", age(end))),
            (_, end) => end.map(|end| format!("{} left", age(end))),
        };
        vec![
            self.name.clone(),
            format!("{}{}", self.ready, if self.departing.is_some() { ",Departing" } else { "" }),
            or_dash(self.last_heartbeat.map(|time| format!("{} ago", age(time)))),
            or_dash(self.agent_version.clone()),
            or_dash(credential),
            self.grants.to_string(),
            self.works.to_string(),
            format!("{:?}", self.tunnel),
            or_dash(self.kubernetes_version.clone()),
            or_dash(self.profile.clone()),
            self.orphans.to_string(),
            self.departing.clone().unwrap_or_else(|| self.message.clone()),
        ]
    }
}

impl Tally {
    fn count<K>(&mut self, object: &Raw<K>, applied: &str) {
        let (meta, status) = (&object.metadata, object.status::<Conditions>());
        match conditions::current(&status.conditions, applied, meta.generation) {
            Some(condition) if condition.status == "False" => {
                self.failed += 1;
                let name = meta.name.as_deref().unwrap_or_default();
                self.first_failure.get_or_insert_with(|| format!("{name}: {}", condition.message));
            }
            Some(condition) if condition.status == "True" && meta.deletion_timestamp.is_none() => self.confirmed += 1,
            _ => self.pending += 1,
        }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.confirmed, self.confirmed + self.pending + self.failed)?;
        let rest = [(self.pending, "pending"), (self.failed, "failed")];
        rest.into_iter().filter(|(count, _)| *count > 0).try_for_each(|(count, word)| write!(f, ", {count} {word}"))
    }
}

#[test]
fn only_an_answer_for_the_present_generation_counts() {
    let mut tally = Tally::default();
    for (answered, applied, deleted) in
        [(2, true, false), (1, true, false), (1, false, false), (2, true, true), (2, false, false)]
    {
        let mut list = Vec::new();
        conditions::set(&mut list, work::APPLIED, applied, "Reason", "why", Some(answered));
        let metadata =
            serde_json::json!({"name": "a", "generation": 2, "deletionTimestamp": deleted.then(conditions::now)});
        let object = serde_json::json!({"metadata": metadata, "status": {"conditions": list}});
        tally.count(&serde_json::from_value::<Raw<Work>>(object).unwrap(), work::APPLIED);
    }
    assert_eq!(
        (tally.to_string().as_str(), tally.first_failure.as_deref()),
        ("1/5, 3 pending, 1 failed", Some("a: why"))
    );
}
