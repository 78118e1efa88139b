//! Removing the agent from its member.

use crate::{
    Connection,
    install::{
        find_deployment,
        helm::{Helm, release_of},
        installed::{AGENT, Installed, flag},
        progress::{Progress, say, wait},
    },
    output::printable,
};
use anyhow::{Context, bail};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::Secret,
    rbac::v1::{ClusterRoleBinding, RoleBinding},
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta},
};
use lanyard_api::{
    ClusterName,
    identity::join::{IDENTITY_SECRET, Phase},
    markers::{GRANT_OWNER, LEDGER_LABEL, MANAGED_LABEL},
};
use lanyard_daemon::{
    errors::found,
    read::{self, guarded},
};
use std::time::Duration;

pub struct Member {
    connection: Connection,
    cluster: Installed,
    /// `None` if the chart is already uninstalled.
    release: Option<String>,
}

impl Member {
    /// Makes sure, before anything is deleted, that this is the member that the hub knows by `id`, and that its agent
    /// can be uninstalled.
    pub async fn check(
        connection: Connection,
        namespace: &str,
        name: &ClusterName,
        id: Option<&str>,
    ) -> anyhow::Result<Self> {
        let client = connection.client().await?;
        let agent = find_deployment(&client, AGENT).await.context("cannot look for the agent on the member")?;
        let namespace = agent.as_ref().and_then(ResourceExt::namespace).unwrap_or_else(|| namespace.to_owned());
        let cluster = Installed { client, namespace };
        let joined = cluster.join_status().await?;
        let calls_itself = agent.as_ref().and_then(|agent| flag(agent, "--cluster-name"));
        let calls_itself = calls_itself.or(joined.as_ref().map(|status| status.cluster.as_str()));
        let remedy = "check --cluster-kubeconfig and --cluster-context";
        if let Some(other) = calls_itself.filter(|other| *other != name.as_str()) {
            bail!("that member's agent is {}, not {name}: {remedy}", printable(other));
        }
        if id.is_some() && cluster.member_id().await?.as_deref() != id {
            bail!("that is not the member that joined as {name}, as its kube-system has another UID: {remedy}");
        }
        let release = agent.as_ref().and_then(release_of).map(str::to_owned);
        if agent.is_some() && release.is_none() {
            bail!(
                "helm did not install this agent: unregister without --cluster-kubeconfig, remove the agent with the \
                 tool that installed it, then run this again to delete its Secrets"
            );
        }
        if release.is_some() {
            Helm::find(&connection, &cluster.namespace).await?;
        }
        Ok(Self { connection, cluster, release })
    }

    /// Whether an agent is installed and no hub has turned it away. One that cannot reach its hub still belongs to it.
    pub async fn has_joined(&self) -> kube::Result<bool> {
        Ok(self.release.is_some()
            && self.cluster.join_status().await?.is_some_and(|status| status.phase == Phase::Joined))
    }

    /// The UID of its kube-system namespace.
    pub async fn id(&self) -> anyhow::Result<Option<String>> {
        Ok(self.cluster.member_id().await?)
    }

    pub fn plan(&self) -> String {
        let release =
            self.release.as_ref().map(|name| format!("uninstall the release {name} and ")).unwrap_or_default();
        format!("on the member, {release}delete the agent's identity and ledger in {}", self.cluster.namespace)
    }

    pub async fn remove_agent(&self, timeout: Duration) -> anyhow::Result<()> {
        if let Some(release) = &self.release {
            Helm::find(&self.connection, &self.cluster.namespace).await?.uninstall(release).await?;
            say(format_args!("[member] uninstalled the release {release}"));
        }
        // The agent has lost its rights with the chart, so a pod that is still stopping cannot write these back.
        let (secrets, now) = (guarded(&self.cluster.api::<Secret>()), DeleteParams::default());
        secrets.delete_collection(&now, &ListParams::default().labels(LEDGER_LABEL)).await?;
        found(secrets.delete(IDENTITY_SECRET, &now).await, IDENTITY_SECRET)?;
        found(guarded(&self.cluster.api::<Lease>()).delete(AGENT, &now).await, AGENT)?;
        say("[member] deleted the agent's identity and ledger");
        let remedy = format!("They have the label {MANAGED_LABEL}=grant; the member's garbage collector deletes them");
        wait(timeout, "member", &remedy, async || self.look_at_grants().await).await
    }

    async fn look_at_grants(&self) -> anyhow::Result<Progress> {
        let (client, granted) = (&self.cluster.client, ListParams::default().labels(&format!("{MANAGED_LABEL}=grant")));
        let wide = read::list(&Api::<ClusterRoleBinding>::all(client.clone()), &granted).await?;
        let narrow = read::list(&Api::<RoleBinding>::all(client.clone()), &granted).await?;
        let bindings = wide.items.iter().map(|one| &one.metadata).chain(narrow.items.iter().map(|one| &one.metadata));
        let undecodable = wide.undecodable.iter().chain(&narrow.undecodable).map(|one| &one.metadata);
        let ours = |meta: &&ObjectMeta| meta.owner_references.iter().flatten().any(|owner| owner.name == GRANT_OWNER);
        Ok(match bindings.chain(undecodable).filter(ours).count() {
            0 => Progress::Done,
            left => Progress::Waiting(format!("{left} granted bindings are still there")),
        })
    }
}
