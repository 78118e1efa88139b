//! The Lease on the hub that tells it that this agent is alive.

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference},
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use lanyard_api::{
    ClusterName,
    cluster::{HEARTBEAT_EVERY, SILENCE_LIMIT},
    markers::HEARTBEAT_NAMESPACE,
};
use lanyard_daemon::{
    Link,
    errors::{code, describe, found},
    link::LinkError,
    metrics,
    retry::Backoff,
};
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use std::{sync::LazyLock, time::Duration};
use tokio::time::{sleep, timeout};

/// With the pause between beats, this bounds how long a silent connection stays in use.
const DEADLINE: Duration = Duration::from_secs(8);

static CONNECTED: LazyLock<Gauge> =
    LazyLock::new(|| metrics::register("hub_connected", "1 while the hub accepts this agent's heartbeats"));
static FAILURES: LazyLock<Counter> =
    LazyLock::new(|| metrics::register("heartbeat_failures", "Heartbeats that the hub did not accept"));

/// Uses only get, create and update, which is all that a Karmada hub allows.
pub struct Heartbeat {
    hub: Link,
    cluster: ClusterName,
    owner: Option<OwnerReference>,
    /// The hub's answer to the last beat, which saves a read before each write.
    last: Option<Lease>,
}

impl Heartbeat {
    pub fn new(hub: Link, cluster: ClusterName) -> Self {
        Self { hub, cluster, owner: None, last: None }
    }

    /// Gives the Lease this owner, for a hub that leaves its removal to the garbage collector.
    pub fn owned_by(mut self, owner: OwnerReference) -> Self {
        self.owner = Some(owner);
        self
    }

    /// Beats until dropped, and tells `accepted` how each beat went.
    pub async fn run(mut self, accepted: impl Fn(bool)) -> ! {
        LazyLock::force(&FAILURES);
        let mut outage = None;
        loop {
            let result = self.beat().await;
            CONNECTED.set(result.is_ok().into());
            accepted(result.is_ok());
            match result {
                Ok(()) => {
                    if outage.take().is_some() {
                        tracing::info!("the hub accepts heartbeats again");
                    }
                    // The jitter spreads a fleet that came back all at once.
                    sleep(HEARTBEAT_EVERY.mul_f64(0.95 + fastrand::f64() / 10.0)).await;
                }
                Err(error) => {
                    FAILURES.inc();
                    let (backoff, logged) = outage.get_or_insert_with(|| (Backoff::default(), String::new()));
                    let error = describe(&error);
                    if error != *logged {
                        tracing::warn!(?error, "the heartbeat failed; retrying");
                        *logged = error;
                    }
                    backoff.wait().await;
                }
            }
        }
    }

    /// Renews the Lease once. A beat that gets no answer in time drops the link's connections, watches included.
    pub async fn beat(&mut self) -> kube::Result<()> {
        let last = self.last.take();
        let renewed = timeout(DEADLINE, self.renew(last)).await.unwrap_or_else(|_| {
            self.hub.reconnect();
            Err(kube::Error::Service(LinkError::TimedOut(DEADLINE).into()))
        });
        self.last = Some(renewed?);
        Ok(())
    }

    async fn renew(&self, last: Option<Lease>) -> kube::Result<Lease> {
        let api = Api::<Lease>::namespaced(self.hub.client(), HEARTBEAT_NAMESPACE);
        let (name, params) = (self.cluster.as_str(), PostParams::default());
        if let Some(last) = last {
            match api.replace(name, &params, &self.stamped(last.metadata)).await {
                Err(error) if code(&error) == Some(409) => {}
                result => return result,
            }
        }
        match found(api.get(name).await, name)? {
            Some(lease) => api.replace(name, &params, &self.stamped(lease.metadata)).await,
            None => {
                let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
                api.create(&params, &self.stamped(metadata)).await
            }
        }
    }

    fn stamped(&self, mut metadata: ObjectMeta) -> Lease {
        metadata.managed_fields = None;
        if let Some(owner) = &self.owner {
            metadata.owner_references = Some(vec![owner.clone()]);
        }
        let spec = LeaseSpec {
            holder_identity: Some(self.cluster.to_string()),
            lease_duration_seconds: SILENCE_LIMIT.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(jiff::Timestamp::now())),
            ..LeaseSpec::default()
        };
        Lease { metadata, spec: Some(spec) }
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        CONNECTED.set(0);
    }
}
