//! Deletes the APIService when it has stopped working.

use super::{NAME, why_unavailable};
use crate::gateway::named;
use anyhow::Context;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::{
    Api, Client,
    api::{DeleteParams, Preconditions},
};
use lanyard_daemon::{Cache, Next, ObjectKey, Queue, errors};
use parking_lot::Mutex;
use std::time::Duration;
use tokio::time::{Instant, timeout};

/// Long enough for a new pod to become an endpoint. The API server takes up to 35 s to notice a failure, and the two
/// together stay under a minute.
const GRACE: Duration = Duration::from_secs(15);
const DEADLINE_WHEN_STOPPING: Duration = Duration::from_secs(2);

/// Runs in the shim, for when no gateway does, and in the gateway, for when no shim does.
pub async fn when_unavailable(client: Client) -> anyhow::Result<()> {
    let api = Api::<APIService>::all(client);
    let (cache, queue) = (Cache::<APIService>::default(), Queue::new(Duration::from_secs(2)));
    let since = Mutex::new(None);
    let changed = |_: &ObjectKey, old: Option<&APIService>, new: Option<&APIService>| {
        let mut since = since.lock();
        *since = unavailable_since(*since, old, new);
        queue.add(NAME);
    };
    let step = |_| async {
        let (Some(service), Some(since)) = (cache.get(&ObjectKey::cluster_scoped(NAME)), *since.lock()) else {
            return Ok(Next::Done);
        };
        match GRACE.checked_sub(since.elapsed()) {
            Some(left) => Ok(Next::After(left)),
            None => delete_unchanged(&api, &service).await,
        }
    };
    tokio::select! {
        never = cache.watch(api.clone(), named(NAME), |service| service, changed) => never,
        never = queue.run("APIService", 1, step) => never,
    }
}

/// Counts by this process's own clock, since the time in the condition is another machine's.
fn unavailable_since(before: Option<Instant>, old: Option<&APIService>, new: Option<&APIService>) -> Option<Instant> {
    let new = new.filter(|new| why_unavailable(new).is_some())?;
    let is_same_object = old.is_some_and(|old| old.metadata.uid == new.metadata.uid);
    match before {
        Some(before) if is_same_object => Some(before),
        _ => Some(Instant::now()),
    }
}

async fn delete_unchanged(api: &Api<APIService>, service: &APIService) -> anyhow::Result<Next> {
    let unchanged = Preconditions {
        uid: service.metadata.uid.clone(),
        resource_version: service.metadata.resource_version.clone(),
    };
    match api.delete(NAME, &DeleteParams::default().preconditions(unchanged)).await {
        Ok(_) => tracing::warn!(
            reason = why_unavailable(service),
            "deleted the gateway's APIService, which does not work and would hold up the deletion of namespaces"
        ),
        // It has changed or gone, which the watch will show.
        Err(error) if matches!(errors::code(&error), Some(404 | 409)) => {}
        Err(error) => return Err(error).context("cannot delete the gateway's unavailable APIService"),
    }
    Ok(Next::Done)
}

/// For the last replica as it stops: the shim may be stopping too.
pub async fn now(client: Client) {
    // If this fails, the shim does it.
    let _ =
        timeout(DEADLINE_WHEN_STOPPING, Api::<APIService>::all(client).delete(NAME, &DeleteParams::default())).await;
}

#[test]
fn the_grace_period_starts_again_only_after_a_recovery_or_with_a_new_object() {
    let service = |uid: &str, status: &str| -> APIService {
        let conditions = serde_json::json!([{"type": "Available", "status": status}]);
        serde_json::from_value(serde_json::json!({"metadata": {"uid": uid}, "status": {"conditions": conditions}}))
            .unwrap()
    };
    let (down, before) = (service("a", "False"), Some(Instant::now() - Duration::from_secs(1)));
    assert_eq!(unavailable_since(before, Some(&down), Some(&service("a", "Unknown"))), before);
    assert_eq!(unavailable_since(before, Some(&down), Some(&service("a", "True"))), None);
    assert_eq!(unavailable_since(before, Some(&down), None), None);
    assert!(unavailable_since(before, Some(&down), Some(&service("b", "False"))) > before);
    assert!(unavailable_since(None, None, Some(&APIService::default())).is_some());
}
