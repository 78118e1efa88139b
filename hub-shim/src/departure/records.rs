//! What a cluster's joins and renewals left on the hub.

use crate::enrollment::live;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams},
    core::PartialObjectMeta,
};
use lanyard_api::{
    ClusterName,
    token::{JoinToken, JoinTokenSpec},
};
use lanyard_daemon::{errors::found, read::guarded};

pub async fn remove(client: &Client, cluster: &ClusterName) -> kube::Result<()> {
    let all = ListParams::default();
    let tokens = Api::<JoinToken>::all(client.clone());
    // A JoinToken that does not decode admits no one, so it can stay.
    for token in live::list_decodable(&tokens, &all).await? {
        if leaves_with_cluster(&token.spec, cluster) {
            found(guarded(&tokens).delete(&token.name_any(), &DeleteParams::default()).await, &token.name_any())?;
        }
    }
    let requests = Api::<PartialObjectMeta<CertificateSigningRequest>>::all(client.clone());
    for name in live::list_decodable(&requests, &all).await?.iter().map(ResourceExt::name_any) {
        if is_request_of(&name, cluster) {
            found(guarded(&requests).delete(&name, &DeleteParams::default()).await, &name)?;
        }
    }
    Ok(())
}

/// A rejoin token would let the cluster back in. An unused one for its name is meant for its successor, and stays.
fn leaves_with_cluster(token: &JoinTokenSpec, cluster: &ClusterName) -> bool {
    token.cluster_name.as_ref() == Some(cluster)
        && (token.rejoin.is_some() || token.used_by.len() >= token.uses as usize)
}

/// An agent names its requests `lanyard-<cluster>-<16 hex digits>`.
fn is_request_of(name: &str, cluster: &ClusterName) -> bool {
    let suffix = name.strip_prefix(&format!("lanyard-{cluster}-"));
    suffix.is_some_and(|suffix| suffix.len() == 16 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[test]
fn only_this_clusters_requests_and_rejoin_tokens_are_removed() {
    let east = "east".parse().unwrap();
    assert!(is_request_of("lanyard-east-0123456789abcdef", &east));
    assert!(!is_request_of("lanyard-east-2-0123456789abcdef", &east));
    let goes = |name: &str, rejoin: Option<&str>| {
        let spec =
            serde_json::json!({"clusterName": name, "rejoin": rejoin, "uses": 1, "expiresAt": "2030-01-01T00:00:00Z"});
        leaves_with_cluster(&serde_json::from_value(spec).unwrap(), &east)
    };
    assert_eq!(
        [goes("east", Some("Rebuilt")), goes("east", None), goes("west", Some("Rebuilt"))],
        [true, false, false]
    );
}
