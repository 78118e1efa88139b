//! The member's Cluster on the hub, which on Karmada the agent makes itself.

use super::secrets;
use crate::Context;
use crate::options::karmada::Reported;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, ResourceExt,
    api::{ListParams, PostParams},
};
use lanyard_api::{
    cluster::{Cluster, ClusterSpec, SecretRef, SyncMode},
    raw::Raw,
};
use lanyard_daemon::errors::{code, found};
use serde_json::{Value, json};

/// Why this member cannot be that Cluster. Trying again would not help.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the hub's Cluster {0} is another member: choose another --cluster-name, or unregister that one")]
    NameTaken(String),
    #[error("this member is already registered as {0}: use that --cluster-name, or unregister it first")]
    RegisteredAs(String),
    #[error("the hub pushes to Cluster {0}: run `karmadactl unjoin` before you register it")]
    Pushed(String),
}

pub async fn register(context: &Context) -> anyhow::Result<Result<Cluster, Refusal>> {
    let (api, name) = (Api::<Cluster>::all(context.hub.client()), context.cluster().as_str());
    let namespaces = Api::<Namespace>::all(context.member.client());
    let (system, existing) = tokio::join!(namespaces.get_metadata("kube-system"), api.get(name));
    let wanted = spec(context, system?.uid());
    if let Some(cluster) = found(existing, name)? {
        if let Err(refusal) = check(&cluster, wanted.id.as_deref()) {
            return Ok(Err(refusal));
        }
        if !differences(&cluster.spec, &wanted).is_empty() {
            update(context, differences(&cluster.spec, &wanted)).await?;
        }
        return Ok(Ok(cluster));
    }
    // In pages: each Cluster's status lists every API that its member serves.
    let mut params = ListParams::default().limit(20);
    loop {
        let page = api.list(&params).await?;
        if let Some(other) = page.iter().find(|other| other.spec.id == wanted.id && other.name_any() != name) {
            return Ok(Err(Refusal::RegisteredAs(other.name_any())));
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            break;
        }
    }
    let cluster = api.create(&PostParams::default(), &Cluster::new(name, wanted)).await?;
    tracing::info!(cluster = name, "registered with Karmada");
    Ok(Ok(cluster))
}

pub fn check(cluster: &Cluster, id: Option<&str>) -> Result<(), Refusal> {
    match (cluster.spec.sync_mode, cluster.spec.id.as_deref()) {
        (SyncMode::Push, _) => Err(Refusal::Pushed(cluster.name_any())),
        (_, Some(theirs)) if id.is_some_and(|id| id != theirs) => Err(Refusal::NameTaken(cluster.name_any())),
        _ => Ok(()),
    }
}

fn spec(context: &Context, id: Option<String>) -> ClusterSpec {
    let settings = &context.options.karmada.settings;
    let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
    let reference = |name| SecretRef { namespace: settings.cluster_namespace.clone(), name };
    let reports = |what| settings.report_secrets.contains(&what);
    ClusterSpec {
        id,
        api_endpoint: given(&settings.cluster_api_endpoint),
        proxy_url: given(&settings.proxy_server_address),
        provider: given(&settings.cluster_provider),
        region: given(&settings.cluster_region),
        zones: settings.cluster_zones.iter().filter(|zone| !zone.is_empty()).cloned().collect(),
        secret_ref: (!reports(Reported::None)).then(|| reference(context.cluster().to_string())),
        impersonator_secret_ref: reports(Reported::KubeImpersonator)
            .then(|| reference(secrets::impersonator_name(context))),
        ..ClusterSpec::default()
    }
}

/// The fields that the flags set and the hub has otherwise.
fn differences(stored: &ClusterSpec, wanted: &ClusterSpec) -> Vec<(String, Value)> {
    let (stored, Value::Object(wanted)) = (json!(stored), json!(wanted)) else { return Vec::new() };
    wanted.into_iter().filter(|(key, value)| stored.get(key) != Some(value)).collect()
}

async fn update(context: &Context, changes: Vec<(String, Value)>) -> anyhow::Result<()> {
    let (api, name) = (Api::<Raw<Cluster>>::all(context.hub.client()), context.cluster().as_str());
    let fields: Vec<_> = changes.iter().map(|(field, _)| field.clone()).collect();
    let mut cluster = api.get(name).await?;
    if let Some(spec) = cluster.rest.get_mut("spec").and_then(Value::as_object_mut) {
        spec.extend(changes);
    }
    match api.replace(name, &PostParams::default(), &cluster).await {
        Err(error) if matches!(code(&error), Some(403 | 422)) => {
            tracing::warn!(
                ?fields,
                "the flags differ from the Cluster's spec, and the hub refuses the change: edit it there"
            );
            Ok(())
        }
        result => Ok(result.map(drop)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_members_pull_cluster_will_do() {
        let cluster =
            |sync_mode| Cluster::new("a", ClusterSpec { id: Some("1".into()), sync_mode, ..Default::default() });
        assert_eq!(check(&cluster(SyncMode::Pull), Some("1")), Ok(()));
        assert_eq!(check(&cluster(SyncMode::Pull), Some("2")), Err(Refusal::NameTaken("a".into())));
        assert_eq!(check(&cluster(SyncMode::Push), Some("1")), Err(Refusal::Pushed("a".into())));
    }

    #[test]
    fn what_an_admin_set_is_no_difference() {
        let stored = ClusterSpec { provider: Some("p".into()), region: Some("eu".into()), ..Default::default() };
        let wanted = ClusterSpec { region: Some("us".into()), ..Default::default() };
        assert_eq!(differences(&stored, &wanted), [("region".to_owned(), json!("us"))]);
    }
}
