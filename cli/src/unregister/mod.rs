//! `lanyard unregister`. The shim does the hub's part, as it does after `kubectl delete cluster`.

mod assigned;
mod member;
mod tombstones;

use crate::{
    Connection,
    install::{
        parse_namespace,
        progress::{Progress, poll, say, wait},
    },
};
use anyhow::{Context, bail};
use assigned::Assigned;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    core::FinalizerExt,
};
use lanyard_api::{
    ClusterName,
    cluster::{Cluster, ClusterSpec, DEPARTING, DEPARTURE_FINALIZER, FORCE_ANNOTATION, PURGE_ANNOTATION},
    conditions,
    enrollment::Enrollment,
    markers::DEFAULT_NAMESPACE,
};
use lanyard_daemon::{
    errors::{code, found},
    read::{self, Guarded, guarded},
};
use member::Member;
use serde_json::json;
use std::{path::PathBuf, time::Duration};
use tombstones::Tombstones;

/// Even with --force, an agent that seems alive gets this long to revoke.
const LAST_CHANCE: Duration = Duration::from_secs(10);

/// Take a cluster out of the fleet: revoke its grants, release its workloads, and remove it from the hub
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Its workloads keep running
  lanyard unregister east

  # Delete its workloads, and uninstall its agent
  lanyard unregister east --purge --cluster-kubeconfig east.conf

  # A member that is offline, or no longer exists
  lanyard unregister east --force")]
pub struct Unregister {
    /// The cluster's name on the hub
    #[arg(value_name = "CLUSTER")]
    name: ClusterName,
    /// Delete the objects of its Works from the member, instead of leaving them there
    #[arg(long)]
    purge: bool,
    /// Finish even if the agent does not confirm. It revokes every grant when it next reaches the hub
    #[arg(long)]
    force: bool,
    /// Show the plan and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The member's kubeconfig: also uninstall the agent, and delete its identity and ledger
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The member's context, in --cluster-kubeconfig or else in the hub's kubeconfig
    #[arg(long)]
    cluster_context: Option<String>,
    /// Where the agent was, if its chart is already uninstalled
    #[arg(short, long, default_value = DEFAULT_NAMESPACE, value_parser = parse_namespace)]
    namespace: String,
    /// How long to wait
    #[arg(long, default_value = "2m", value_parser = lanyard_api::duration::parse_std)]
    timeout: Duration,
}

impl Unregister {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let hub = connection.client().await?;
        let name = &self.name;
        let cluster = self.find(&hub).await?;
        let member = self.member(connection, cluster.as_ref()).await?;
        match (&cluster, &member) {
            (None, None) => bail!("there is no cluster {name} on this hub: `lanyard status` lists them"),
            (None, Some(member)) if !self.force && member.has_joined().await? => bail!(
                "there is no cluster {name} on this hub, but its agent says that it belongs to one: check \
                 --kubeconfig and --context. If it was just unregistered, wait a minute or pass --force"
            ),
            (None, Some(_)) => say(format_args!("[plan] {name} is no longer on the hub")),
            (Some(cluster), _) => {
                let assigned = Assigned::read(&hub, name).await?;
                if !self.force && !assigned.is_empty() && cluster.metadata.deletion_timestamp.is_none() {
                    self.refuse_if_revoked(&hub).await?;
                }
                self.show_plan(cluster, &assigned)?;
            }
        }
        if let Some(member) = &member {
            say(format_args!("[plan] {}", member.plan()));
        }
        if self.dry_run {
            say("dry run: nothing was changed");
            return Ok(());
        }
        if let Some(cluster) = cluster {
            let member_id = cluster.spec.id.clone();
            self.depart(&hub, cluster, member.is_some()).await?;
            if self.force && member.is_none() {
                Tombstones { hub: &hub, cluster: name, member_id }.explain().await;
            }
        }
        match member {
            Some(member) => {
                member.remove_agent(self.timeout).await?;
                Tombstones { hub: &hub, cluster: name, member_id: member.id().await? }.delete().await;
            }
            None => say("[member] to remove the agent too, run this again with --cluster-kubeconfig"),
        }
        say(format_args!("cluster({name}) is unregistered"));
        Ok(())
    }

    /// The Cluster. If only its Enrollment is left, one that is not stored yet, to carry the departure.
    async fn find(&self, hub: &Client) -> anyhow::Result<Option<Cluster>> {
        let name = self.name.as_str();
        match read::get(&Api::<Cluster>::all(hub.clone()), name).await {
            Ok(None) => {}
            Err(error) if code(&error) == Some(404) => {
                bail!("this cluster is not a hub: pass the hub's --kubeconfig or --context")
            }
            result => return Ok(result?.map(Guarded::decoded).transpose()?),
        }
        let enrollment = self.enrollment(hub).await?;
        Ok(enrollment.map(|one| Cluster::new(name, ClusterSpec { id: Some(one.spec.member_id), ..Default::default() })))
    }

    async fn enrollment(&self, hub: &Client) -> anyhow::Result<Option<Enrollment>> {
        let enrollment = read::get(&Api::all(hub.clone()), self.name.as_str()).await?;
        Ok(enrollment.map(Guarded::decoded).transpose()?)
    }

    /// A cluster that is leaving cannot rejoin, so a revoked one could never confirm anything.
    async fn refuse_if_revoked(&self, hub: &Client) -> anyhow::Result<()> {
        let name = self.name.as_str();
        let enrollment = self.enrollment(hub).await?;
        if enrollment.is_some_and(|enrollment| enrollment.spec.revoked_at.is_some()) {
            bail!(
                "{name} is revoked, so its agent cannot confirm that its grants and workloads are dealt with: let it \
                 rejoin first (`lanyard token create --cluster-name {name} --rejoin`), or pass --force"
            );
        }
        Ok(())
    }

    async fn member(&self, hub: &Connection, cluster: Option<&Cluster>) -> anyhow::Result<Option<Member>> {
        if self.cluster_kubeconfig.is_none() && self.cluster_context.is_none() {
            return Ok(None);
        }
        let kubeconfig = self.cluster_kubeconfig.clone().or_else(|| hub.kubeconfig.clone());
        let connection = Connection { kubeconfig, context: self.cluster_context.clone() };
        let id = cluster.and_then(|cluster| cluster.spec.id.as_deref());
        Member::check(connection, &self.namespace, &self.name, id).await.map(Some)
    }

    fn show_plan(&self, cluster: &Cluster, assigned: &Assigned) -> anyhow::Result<()> {
        let under_way = cluster.metadata.deletion_timestamp.is_some();
        match (under_way, cluster.asks_for(PURGE_ANNOTATION), self.purge) {
            (true, false, true) => bail!("too late for --purge: {} is already releasing its workloads", self.name),
            (true, true, false) => bail!("{} is already deleting its workloads: pass --purge to go on", self.name),
            _ => {}
        }
        for grant in &assigned.grants {
            say(format_args!("[plan] revoke {grant}"));
        }
        for object in &assigned.objects {
            let verb = if self.purge && !assigned.preserved.contains(object) { "delete" } else { "release" };
            say(format_args!("[plan] {verb} {object}"));
        }
        say(format_args!("[plan] remove {} from the hub, with its identity, rights and namespace", self.name));
        Ok(())
    }

    async fn depart(&self, hub: &Client, cluster: Cluster, removes_agent: bool) -> anyhow::Result<()> {
        let api = Api::<Cluster>::all(hub.clone());
        let name = self.name.as_str();
        let seems_alive = cluster.is_ready();
        let uid = if cluster.metadata.deletion_timestamp.is_some() {
            cluster.uid()
        } else {
            self.delete(&api, cluster).await?
        };
        let current = async || {
            let cluster = read::get(&api, name).await?.map(Guarded::decoded).transpose()?;
            anyhow::Ok(cluster.filter(|cluster: &Cluster| cluster.uid() == uid))
        };
        let look = async || {
            let Some(cluster) = current().await? else { return Ok(Progress::Done) };
            let step =
                conditions::find(cluster.conditions(), DEPARTING).map_or("waiting for the shim", |one| &one.message);
            Ok(Progress::Waiting(step.to_owned()))
        };
        if self.force {
            let confirmed = async || {
                let done = Assigned::read(hub, &self.name).await?.is_empty();
                Ok(if done { Progress::Done } else { Progress::Waiting("giving the agent a last chance".to_owned()) })
            };
            if seems_alive {
                poll(LAST_CHANCE, "hub", confirmed).await?;
            }
            // Printed first: once forced, the hub forgets it.
            self.show_what_may_remain(&Assigned::read(hub, &self.name).await?, removes_agent);
            let force = json!({"metadata": {"uid": uid, "annotations": {FORCE_ANNOTATION: "true"}}});
            found(guarded(&api).patch(name, &PatchParams::default(), &Patch::Merge(force)).await, name)?;
        }
        let remedy = if self.force {
            "The departure goes on by itself; `lanyard doctor` checks the hub"
        } else {
            "The departure goes on by itself when the agent is back; if it cannot come back, add --force"
        };
        wait(self.timeout, "hub", remedy, look).await
    }

    /// Returns the UID of the Cluster that it deleted.
    async fn delete(&self, api: &Api<Cluster>, mut cluster: Cluster) -> anyhow::Result<Option<String>> {
        let name = self.name.as_str();
        if cluster.uid().is_none() {
            cluster.add_finalizer(DEPARTURE_FINALIZER);
            cluster = api.create(&PostParams::default(), &cluster).await?;
        }
        let uid = cluster.uid();
        if cluster.add_finalizer(DEPARTURE_FINALIZER) {
            lanyard_daemon::write::finalizers(&guarded(api), &cluster.metadata, cluster.finalizers()).await?;
        }
        // Also clears what an interrupted attempt left, which would change the meaning of this one.
        let mark = async |purge: bool| {
            let annotations = json!({PURGE_ANNOTATION: purge.then_some("true"), FORCE_ANNOTATION: null});
            let patch = json!({"metadata": {"uid": uid, "annotations": annotations}});
            guarded(api).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await
        };
        mark(self.purge).await?;
        let this_one = Preconditions { uid: uid.clone(), resource_version: None };
        if let Err(error) = guarded(api).delete(name, &DeleteParams::default().preconditions(this_one)).await {
            // A later `kubectl delete cluster` must not purge.
            mark(false).await.with_context(|| format!("remove the annotation {PURGE_ANNOTATION} from the Cluster"))?;
            return Err(error.into());
        }
        Ok(uid)
    }

    fn show_what_may_remain(&self, left: &Assigned, removes_agent: bool) {
        // Uninstalling the agent revokes every grant.
        let grants = if removes_agent { None } else { Some(&left.grants) };
        for item in grants.into_iter().flatten().chain(&left.objects) {
            say(format_args!("[force] may remain on the member: {item}"));
        }
    }
}
