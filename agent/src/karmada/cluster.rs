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
use lanyard_daemon::{
    errors::code,
    read::{self, Guarded, guarded},
};
use serde_json::{Value, json};

/// Why this member cannot be that Cluster. Trying again would not help.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the hub's Cluster {0} is another member: choose another --cluster-name, or unregister that one")]
    NameTaken(String),
    #[error("this member is already registered as {0}: use that --cluster-name, or unregister it first")]
    RegisteredAs(String),
    #[error("the hub pushes to Cluster {0}: run `karmadactl unjoin` before you register it")]
    PushMode(String),
}

pub async fn register(context: &Context) -> anyhow::Result<Result<Cluster, Refusal>> {
    let (api, name) = (Api::<Cluster>::all(context.hub.client()), context.cluster().as_str());
    let namespaces = guarded(&Api::<Namespace>::all(context.member.client()));
    let (kube_system, existing) = tokio::join!(namespaces.get("kube-system"), read::get(&api, name));
    let wanted = spec(context, kube_system?.uid());
    if let Some(cluster) = existing? {
        let cluster = cluster.decoded()?;
        if let Err(refusal) = check(&cluster, wanted.id.as_deref()) {
            return Ok(Err(refusal));
        }
        let changes = differences(&cluster.spec, &wanted);
        if !changes.is_empty() {
            update(context, changes).await?;
        }
        return Ok(Ok(cluster));
    }
    if let Some(other) = other_cluster_with_id(context, wanted.id.as_deref()).await? {
        return Ok(Err(Refusal::RegisteredAs(other)));
    }
    let cluster = api.create(&PostParams::default(), &Cluster::new(name, wanted)).await?;
    tracing::info!(cluster = name, "registered with Karmada");
    Ok(Ok(cluster))
}

/// The name of another Cluster that already stands for this member.
async fn other_cluster_with_id(context: &Context, id: Option<&str>) -> anyhow::Result<Option<String>> {
    let api = Api::<Raw<Cluster>>::all(context.hub.client());
    // Small pages, because each Cluster's status lists every API that its member serves.
    let params = ListParams::default().limit(20);
    let (mut same_id, mut undecodable) = (None, None);
    read::for_each(&api, &params, |cluster| match cluster {
        Ok(cluster) => {
            let its_id = cluster.rest.get("spec").and_then(|spec| spec.get("id")?.as_str());
            if its_id == id && cluster.name_any() != context.cluster().as_str() {
                same_id.get_or_insert(cluster.name_any());
            }
        }
        Err(error) => undecodable = Some(error),
    })
    .await?;
    match (same_id, undecodable) {
        // That Cluster may be this member's.
        (None, Some(error)) => Err(error.into()),
        (same_id, _) => Ok(same_id),
    }
}

pub fn check(cluster: &Cluster, id: Option<&str>) -> Result<(), Refusal> {
    match (cluster.spec.sync_mode, cluster.spec.id.as_deref()) {
        (SyncMode::Push, _) => Err(Refusal::PushMode(cluster.name_any())),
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

/// The fields that the flags set, and that have another value on the hub.
fn differences(stored: &ClusterSpec, wanted: &ClusterSpec) -> Vec<(String, Value)> {
    let (stored, Value::Object(wanted)) = (json!(stored), json!(wanted)) else { return Vec::new() };
    wanted.into_iter().filter(|(key, value)| stored.get(key) != Some(value)).collect()
}

async fn update(context: &Context, changes: Vec<(String, Value)>) -> anyhow::Result<()> {
    let (api, name) = (guarded(&Api::<Raw<Cluster>>::all(context.hub.client())), context.cluster().as_str());
    let fields: Vec<_> = changes.iter().map(|(field, _)| field.clone()).collect();
    let mut cluster = api.get(name).await?.decoded()?;
    if let Some(spec) = cluster.rest.get_mut("spec").and_then(Value::as_object_mut) {
        spec.extend(changes);
    }
    match api.replace(name, &PostParams::default(), &Guarded::Decoded(cluster)).await {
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
    fn only_this_members_cluster_in_pull_mode_is_accepted() {
        let cluster =
            |sync_mode| Cluster::new("a", ClusterSpec { id: Some("1".into()), sync_mode, ..Default::default() });
        assert_eq!(check(&cluster(SyncMode::Pull), Some("1")), Ok(()));
        assert_eq!(check(&cluster(SyncMode::Pull), Some("2")), Err(Refusal::NameTaken("a".into())));
        assert_eq!(check(&cluster(SyncMode::Push), Some("1")), Err(Refusal::PushMode("a".into())));
    }

    #[test]
    fn a_field_that_no_flag_sets_is_left_alone() {
        let stored = ClusterSpec { provider: Some("p".into()), region: Some("eu".into()), ..Default::default() };
        let wanted = ClusterSpec { region: Some("us".into()), ..Default::default() };
        assert_eq!(differences(&stored, &wanted), [("region".to_owned(), json!("us"))]);
    }
}
