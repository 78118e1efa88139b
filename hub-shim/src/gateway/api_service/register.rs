//! Makes the APIService, and keeps it pointing at the gateway's Service and certificate authority.

use super::{NAME, why_unavailable};
use crate::gateway::{Gateway, authority, named};
use anyhow::Context;
use k8s_openapi::{
    api::{
        core::v1::{Secret, Service},
        rbac::v1::ClusterRole,
    },
    kube_aggregator::pkg::apis::apiregistration::v1::{APIService, APIServiceSpec, ServiceReference},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};
use lanyard_daemon::{Cache, Next, ObjectKey, Queue, read};
use lanyard_tunnel::{API_GROUP, VERSION};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use std::{fmt::Debug, sync::Arc, time::Duration};
use tokio::time::Instant;

/// The name of the chart's Service and ClusterRole, and the gateway's name as a field manager.
const GATEWAY: &str = "lanyard-gateway";
/// On the Service. One of type ExternalName maps no ports, so the API server has to be told the gateway's own.
const PORT_ANNOTATION: &str = "lanyard.dev/gateway-port";
const FIRST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// Only a registered gateway can learn whether the API server reaches it. Each attempt that fails holds up namespaces
/// for a moment, so there is a growing pause between them.
#[derive(Default)]
struct Pause {
    length: Duration,
    until: Option<Instant>,
}

impl Pause {
    fn observe(&mut self, old: Option<&APIService>, new: Option<&APIService>) {
        match (old, new) {
            (_, Some(new)) if why_unavailable(new).is_none() => *self = Self::default(),
            (Some(old), None) if why_unavailable(old).is_some() => {
                self.length = (2 * self.length).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                self.until = Some(Instant::now() + self.length);
            }
            _ => {}
        }
    }

    fn left(&self) -> Option<Duration> {
        self.until?.checked_duration_since(Instant::now())
    }
}

/// Call this once the replica serves.
pub async fn maintain(gateway: &Gateway) -> ! {
    let (cache, queue) = (Cache::<APIService>::default(), Queue::new(Duration::from_secs(4)));
    let pause = Mutex::new(Pause::default());
    let api_service_changed = |_: &ObjectKey, old: Option<&APIService>, new: Option<&APIService>| {
        pause.lock().observe(old, new);
        queue.add(NAME);
    };
    let service_changed = |_: &ObjectKey, old: Option<&Option<String>>, new: Option<&Option<String>>| {
        // Someone may have repaired it.
        if old != new {
            *pause.lock() = Pause::default();
        }
        queue.add(NAME);
    };
    let step = |_| async {
        cache.synced().await;
        let current = cache.get(&ObjectKey::cluster_scoped(NAME));
        let paused = pause.lock().left();
        match (current, paused) {
            (None, Some(left)) => Ok(Next::After(left)),
            (current, _) => apply(gateway, current).await.map(|()| Next::Done),
        }
    };
    let watch_certificate = async {
        let mut credential = gateway.credential.subscribe();
        loop {
            queue.add(NAME);
            // `gateway` holds the sender, so the channel cannot close.
            let _ = credential.changed().await;
        }
    };
    let services = Api::<Service>::namespaced(gateway.client.clone(), &gateway.namespace);
    let (service, version) = (Cache::default(), |service: Service| service.metadata.resource_version);
    let api_services = Api::<APIService>::all(gateway.client.clone());
    tokio::select! {
        never = cache.watch(api_services, named(NAME), |service| service, api_service_changed) => never,
        never = service.watch(services, named(GATEWAY), version, service_changed) => never,
        never = watch_certificate => never,
        never = queue.run("APIService", 1, step) => never,
    }
}

async fn apply(gateway: &Gateway, current: Option<Arc<APIService>>) -> anyhow::Result<()> {
    let desired = desired(gateway).await?;
    if let Some(current) = &current
        && current.spec == desired.spec
        && current.owner_references() == desired.owner_references()
    {
        return Ok(());
    }
    // RBAC can limit a create to one name only when it is an apply.
    let params = PatchParams::apply(GATEWAY).force();
    let api = read::guarded(&Api::<APIService>::all(gateway.client.clone()));
    api.patch(NAME, &params, &Patch::Apply(desired)).await.context("cannot apply the gateway's APIService")?;
    tracing::info!("applied the APIService");
    Ok(())
}

/// Reads everything anew, so that replicas whose watches differ do not undo each other's writes.
async fn desired(gateway: &Gateway) -> anyhow::Result<APIService> {
    let (client, namespace) = (&gateway.client, &gateway.namespace);
    let owner = from_chart(Api::<ClusterRole>::all(client.clone()), GATEWAY).await?;
    let service = from_chart(Api::<Service>::namespaced(client.clone(), namespace), GATEWAY).await?;
    let secret = from_chart(Api::<Secret>::namespaced(client.clone(), namespace), authority::SECRET).await?;
    let ca_bundle = secret.data.unwrap_or_default().remove(authority::CERTIFICATE);
    let port = service.annotations().get(PORT_ANNOTATION).map_or(Ok(443), |port| port.trim().parse::<u16>());
    let port =
        port.with_context(|| format!("set {PORT_ANNOTATION} on the Service {GATEWAY} to a port, or remove it"))?;
    let spec = APIServiceSpec {
        group: Some(API_GROUP.to_owned()),
        version: Some(VERSION.to_owned()),
        group_priority_minimum: 100,
        version_priority: 10,
        service: Some(ServiceReference {
            name: Some(GATEWAY.to_owned()),
            namespace: Some(namespace.clone()),
            port: Some(port.into()),
        }),
        ca_bundle: Some(ca_bundle.context("the gateway's CA is being replaced")?),
        insecure_skip_tls_verify: None,
    };
    let metadata = ObjectMeta {
        name: Some(NAME.to_owned()),
        // When the chart goes, no daemon is left to clean up. The garbage collector does it.
        owner_references: Some(owner.owner_ref(&()).into_iter().collect()),
        ..ObjectMeta::default()
    };
    Ok(APIService { metadata, spec: Some(spec), status: None })
}

async fn from_chart<K>(api: Api<K>, name: &str) -> anyhow::Result<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    let missing = || format!("the {} {name} is missing: the hub chart makes it, so run helm upgrade", K::kind(&()));
    Ok(read::get(&api, name).await?.with_context(missing)?.decoded()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn service(available: &str) -> APIService {
        serde_json::from_value(json!({"status": {"conditions": [{"type": "Available", "status": available}]}})).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_grow_with_each_failed_attempt_until_one_works() {
        let mut pause = Pause::default();
        for seconds in [20, 40, 80, 120, 120] {
            pause.observe(None, Some(&service("False")));
            pause.observe(Some(&service("False")), None);
            assert_eq!(pause.left(), Some(Duration::from_secs(seconds)));
            tokio::time::advance(Duration::from_secs(seconds + 1)).await;
            assert_eq!(pause.left(), None);
        }
        pause.observe(None, Some(&service("True")));
        pause.observe(Some(&service("False")), None);
        assert_eq!(pause.left(), Some(FIRST_PAUSE));
    }

    #[test]
    fn one_that_was_deleted_while_it_worked_comes_back_at_once() {
        let mut pause = Pause::default();
        pause.observe(Some(&service("True")), None);
        assert_eq!(pause.left(), None);
    }
}
