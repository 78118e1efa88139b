//! What the hub's proxy needs to reach the member. The names are karmada-agent's, which `unregister` removes.

use super::{get_or_create, retry_for_ever};
use crate::Context;
use crate::options::karmada::Reported;
use anyhow::ensure;
use k8s_openapi::{
    ByteString,
    api::{
        core::v1::{Namespace, Secret, ServiceAccount},
        rbac::v1::{ClusterRole, ClusterRoleBinding},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use lanyard_daemon::read::guarded;
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc, time::Duration};

type Data = BTreeMap<String, ByteString>;

pub fn impersonator_name(context: &Context) -> String {
    format!("{}-impersonator", context.cluster())
}

pub async fn report(context: Arc<Context>, owner: OwnerReference) -> anyhow::Result<()> {
    if !context.options.karmada.settings.report_secrets.contains(&Reported::None) {
        let reporter =
            Reporter { namespace: &context.options.karmada.settings.cluster_namespace, context: &context, owner };
        retry_for_ever("report the member's secrets", || reporter.report()).await;
    }
    Ok(())
}

struct Reporter<'a> {
    context: &'a Context,
    namespace: &'a str,
    owner: OwnerReference,
}

impl Reporter<'_> {
    async fn report(&self) -> anyhow::Result<()> {
        let (context, wanted) = (self.context, &self.context.options.karmada.settings.report_secrets);
        get_or_create(&Api::<Namespace>::all(context.member.client()), &labelled(self.namespace, json!({}))).await?;
        let mut access = Data::new();
        if wanted.contains(&Reported::KubeImpersonator) {
            let mut issued = self.token("karmada-impersonator").await?;
            access.extend(issued.remove("ca.crt").map(|ca| ("caBundle".to_owned(), ca)));
            self.upload(&impersonator_name(context), issued.remove_entry("token").into_iter().collect()).await?;
        }
        if wanted.contains(&Reported::KubeCredentials) {
            let account = format!("karmada-{}", context.cluster());
            let mut issued = self.token(&account).await?;
            self.make_admin(&account).await?;
            access.extend(issued.remove("ca.crt").map(|ca| ("caBundle".to_owned(), ca)));
            access.extend(issued.remove_entry("token"));
        }
        let stored = self.upload(context.cluster().as_str(), access).await?;
        if stored.contains_key("token") && !wanted.contains(&Reported::KubeCredentials) {
            let (namespace, cluster) = (self.namespace, context.cluster());
            tracing::warn!(
                "the hub still holds an admin token from an earlier agent; to revoke it, delete the ServiceAccount \
                 {namespace}/karmada-{cluster} here"
            );
        }
        Ok(())
    }

    /// The data of a ServiceAccount's permanent token Secret.
    async fn token(&self, account: &str) -> anyhow::Result<Data> {
        let accounts = Api::<ServiceAccount>::namespaced(self.context.member.client(), self.namespace);
        get_or_create(&accounts, &labelled(account, json!({}))).await?;
        let secrets = Api::<Secret>::namespaced(self.context.member.client(), self.namespace);
        let metadata = json!({"name": account, "annotations": {"kubernetes.io/service-account.name": account}});
        let secret = json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"});
        for _ in 0..20 {
            let stored = get_or_create(&secrets, &secret).await?.decoded()?;
            if let Some(data) = stored.data.filter(|data| data.contains_key("token")) {
                return Ok(data);
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        anyhow::bail!("the member's token controller has not filled the Secret {}/{account}", self.namespace)
    }

    async fn make_admin(&self, account: &str) -> anyhow::Result<()> {
        let (name, member) = (format!("karmada-controller-manager:{account}"), self.context.member.client());
        let rules = json!({"rules": [
            {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]},
            {"nonResourceURLs": ["*"], "verbs": ["get"]},
        ]});
        get_or_create(&Api::<ClusterRole>::all(member.clone()), &labelled(&name, rules)).await?;
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.namespace}],
        });
        get_or_create(&Api::<ClusterRoleBinding>::all(member), &labelled(&name, binding)).await.map(drop)
    }

    /// Makes the hub's Secret hold these keys, and returns all that it held.
    async fn upload(&self, name: &str, data: Data) -> anyhow::Result<Data> {
        let api = Api::<Secret>::namespaced(self.context.hub.client(), self.namespace);
        let metadata = json!({"name": name, "labels": system_label(), "ownerReferences": [self.owner]});
        let wanted = json!({"metadata": metadata, "data": data});
        let secret = get_or_create(&api, &wanted).await?.decoded()?;
        // The clusters `a` and `a-impersonator` both lead to this name.
        let owners = secret.owner_references();
        ensure!(
            owners.iter().all(|owner| owner.kind != "Cluster" || owner.name == self.owner.name),
            "the hub's Secret {}/{name} is another Cluster's: register this one under another name",
            self.namespace
        );
        let is_owned = owners.iter().any(|owner| owner.uid == self.owner.uid);
        let stored = secret.data.unwrap_or_default();
        if !is_owned || data.iter().any(|(key, value)| stored.get(key) != Some(value)) {
            guarded(&api).patch(name, &PatchParams::default(), &Patch::Merge(wanted)).await?;
        }
        Ok(stored)
    }
}

fn labelled(name: &str, mut object: Value) -> Value {
    if let Some(object) = object.as_object_mut() {
        object.insert("metadata".to_owned(), json!({"name": name, "labels": system_label()}));
    }
    object
}

fn system_label() -> Value {
    json!({"karmada.io/system": "true"})
}
