//! `lanyard revoke`.

use crate::{Connection, output};
use anyhow::Context;
use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{ClusterRoleBinding, RoleBinding},
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use lanyard_api::{
    ClusterName, conditions,
    enrollment::{Enrollment, rbac_name},
    markers::HEARTBEAT_NAMESPACE,
    token::JoinToken,
};
use lanyard_daemon::errors::found;
use serde_json::json;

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
        let enrollment = found(enrollments.get(name).await, name).context("read the Enrollment")?;
        let mut enrollment =
            enrollment.with_context(|| format!("no cluster {name} is enrolled: see `kubectl get enrollments`"))?;
        if enrollment.spec.revoked_at.is_none() {
            let patch = Patch::Merge(json!({"spec": {"revokedAt": conditions::now()}}));
            enrollment = enrollments.patch(name, &PatchParams::default(), &patch).await.context("revoke")?;
        }

        // The shim does the same, but it may be down.
        let role = rbac_name(&self.cluster);
        let remove_rights = async {
            for namespace in [self.cluster.namespace().as_str(), HEARTBEAT_NAMESPACE] {
                crate::token::remove(&Api::<RoleBinding>::namespaced(client.clone(), namespace), &role).await?;
            }
            crate::token::remove(&Api::<ClusterRoleBinding>::all(client.clone()), &role).await?;
            if let Some((namespace, subject)) =
                enrollment.spec.service_account_namespace.as_ref().zip(enrollment.subject())
            {
                let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
                crate::token::remove(&accounts, &subject.service_account()).await?;
            }
            anyhow::Ok(())
        };
        remove_rights
            .await
            .context("the revocation is recorded, but the agent keeps its rights until the shim removes them")?;

        // A thief who has the agent's Secrets may also have a token that would undo this.
        for token in Api::<JoinToken>::all(client.clone()).list(&ListParams::default()).await.context("list tokens")? {
            let spec = &token.spec;
            if spec.rejoin.is_some() && spec.cluster_name.as_ref() == Some(&self.cluster) && spec.used_by.is_empty() {
                crate::token::delete(&client, &token.name_any().parse()?).await?;
                eprintln!("deleted the unused rejoin token {}", token.name_any());
            }
        }
        output::line(format!("cluster({name}) is revoked"))?;
        eprintln!("Its workloads and grants stay, and no change reaches it until it rejoins:");
        eprintln!("  lanyard token create --cluster-name {name} --rejoin");
        Ok(())
    }
}
