//! `lanyard revoke`.

use crate::{Connection, output};
use anyhow::Context;
use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{ClusterRoleBinding, RoleBinding},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use lanyard_api::{
    ClusterName, conditions,
    enrollment::{Enrollment, rbac_name},
    markers::HEARTBEAT_NAMESPACE,
    raw::Raw,
    token::JoinToken,
};
use lanyard_daemon::read;
use serde_json::{Value, json};

/// Cut a cluster's agent off from the hub, and keep its Works and grants
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanyard revoke east
  lanyard token create --cluster-name east --rejoin    # to let it back in")]
pub struct Revoke {
    /// The cluster's name
    cluster: ClusterName,
}

impl Revoke {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let (client, name) = (connection.client().await?, self.cluster.as_str());
        let enrollments = Api::<Enrollment>::all(client.clone());
        let stored = read::get(&enrollments, name).await.context("read the Enrollment")?;
        let stored = stored.with_context(|| format!("no cluster {name} is enrolled: see `kubectl get enrollments`"))?;
        let enrollment = match stored.decoded() {
            Ok(enrollment) if enrollment.spec.revoked_at.is_some() => Ok(enrollment),
            _ => {
                let patch = Patch::Merge(json!({"spec": {"revokedAt": conditions::now()}}));
                let revoked = read::guarded(&enrollments).patch(name, &PatchParams::default(), &patch).await;
                revoked.context("revoke")?.decoded()
            }
        };
        // The bindings are named after the cluster, so the agent loses its rights even then.
        let enrollment = enrollment.inspect_err(|undecodable| output::warning(undecodable.to_string())).ok();

        // The shim does the same, but it may be down.
        let role = rbac_name(&self.cluster);
        let remove_rights = async {
            for namespace in [self.cluster.namespace().as_str(), HEARTBEAT_NAMESPACE] {
                crate::token::remove(&Api::<RoleBinding>::namespaced(client.clone(), namespace), &role).await?;
            }
            crate::token::remove(&Api::<ClusterRoleBinding>::all(client.clone()), &role).await?;
            if let Some(enrollment) = &enrollment
                && let Some(namespace) = &enrollment.spec.service_account_namespace
                && let Some(subject) = enrollment.subject()
            {
                let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
                crate::token::remove(&accounts, &subject.service_account()).await?;
            }
            anyhow::Ok(())
        };
        remove_rights
            .await
            .context("the revocation is recorded, but the agent keeps its rights until the shim removes them")?;

        delete_rejoin_tokens(&client, &self.cluster).await?;
        output::line(format!("cluster({name}) is revoked"))?;
        eprintln!("Its workloads and grants stay, and no change reaches it until it rejoins:");
        eprintln!("  lanyard token create --cluster-name {name} --rejoin");
        Ok(())
    }
}

/// A thief who has the agent's Secrets may also have a token that would undo the revocation.
async fn delete_rejoin_tokens(client: &Client, cluster: &ClusterName) -> anyhow::Result<()> {
    // Only the fields that matter here are read, so that a token with an odd expiry goes too.
    let api = Api::<Raw<JoinToken>>::all(client.clone());
    let tokens = read::list(&api, &ListParams::default()).await.context("list tokens")?;
    for token in tokens.items {
        let field = |key: &str| token.rest.get("spec")?.get(key);
        let is_for_cluster = field("clusterName").and_then(Value::as_str) == Some(cluster.as_str());
        let is_unused = field("usedBy").and_then(Value::as_array).is_none_or(Vec::is_empty);
        if field("rejoin").is_some() && is_for_cluster && is_unused {
            let name = token.name_any();
            match name.parse() {
                Ok(id) => crate::token::delete(client, &id).await?,
                Err(_) => crate::token::remove(&api, &name).await?,
            };
            eprintln!("deleted the unused rejoin token {name}");
        }
    }
    for token in tokens.undecodable {
        output::warning(format!("{token}; if it is a rejoin token for {cluster}, end it with `lanyard token delete`"));
    }
    Ok(())
}
