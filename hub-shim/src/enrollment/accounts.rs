//! Tokens for agents that have a ServiceAccount. They come from Secrets and not from TokenRequests, which some hubs
//! cap at a day: a member that was off for longer would be locked out.

use super::{
    live,
    request::{Purpose, Request},
};
use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, PostParams},
};
use lanyard_api::{enrollment::CLUSTER_LABEL, identity::seal::seal, names::digest};
use lanyard_daemon::{
    errors::{code, found},
    read::guarded,
    retry::Backoff,
};

const POLLS: usize = 5;

fn token(secret: &Secret) -> Option<&str> {
    str::from_utf8(&secret.data.as_ref()?.get("token")?.0).ok().filter(|token| !token.is_empty())
}

/// A new token for the request's identity, which only the requester can open.
pub async fn sealed_token(
    client: Client,
    namespace: &str,
    request: &Request,
    reply_key: &[u8],
) -> anyhow::Result<String> {
    let api = Api::<Secret>::namespaced(client, namespace);
    let account = request.subject.service_account();
    let name = format!("{account}.{}", digest([&request.uid]));
    // Kubernetes fills the Secret in, and deletes it with its ServiceAccount.
    let secret = Secret {
        metadata: ObjectMeta {
            name: Some(name.clone()),
            labels: Some([(CLUSTER_LABEL.to_owned(), request.subject.cluster.to_string())].into()),
            annotations: Some([("kubernetes.io/service-account.name".to_owned(), account)].into()),
            ..ObjectMeta::default()
        },
        type_: Some("kubernetes.io/service-account-token".to_owned()),
        ..Secret::default()
    };
    match api.create(&PostParams::default(), &secret).await {
        Err(error) if code(&error) != Some(409) => return Err(error).context("create the token's Secret"),
        _ => {}
    }
    if let Purpose::Renewal { current_token: Some(current), .. } = &request.purpose {
        retire_before(&api, request, current).await.context("delete earlier tokens")?;
    }
    let mut pause = Backoff::default();
    for _ in 0..POLLS {
        if let Some(token) = live::get(&api, &name).await?.as_ref().and_then(token) {
            return seal(&token.into(), reply_key).context("seal the token");
        }
        pause.wait().await;
    }
    anyhow::bail!("the hub has put no token in the Secret {name}: check its serviceaccount-token controller")
}

/// Deletes the tokens that are older than the one in use. That one stays, as the agent may never get its successor.
async fn retire_before(api: &Api<Secret>, request: &Request, current: &str) -> kube::Result<()> {
    let of_cluster = ListParams::default().labels(&format!("{CLUSTER_LABEL}={}", request.subject.cluster));
    let mut secrets = live::list_decodable(api, &of_cluster).await?;
    // An earlier cluster with this name needs its token to read its Tombstone.
    let own = format!("{}.", request.subject.service_account());
    secrets.retain(|secret| secret.name_any().starts_with(&own));
    let in_use = secrets.iter().find(|secret| token(secret).is_some_and(|token| digest([token]) == current));
    let since = in_use.and_then(ResourceExt::creation_timestamp);
    for secret in &secrets {
        if secret.creation_timestamp() < since {
            let name = secret.name_any();
            found(guarded(api).delete(&name, &DeleteParams::default()).await, &name)?;
        }
    }
    Ok(())
}
