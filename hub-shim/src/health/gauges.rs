//! Each cluster's state as metrics, for alerts.

use lanyard_api::{
    cluster::{Cluster, RENEWAL_OVERDUE},
    conditions,
};
use lanyard_daemon::metrics;
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use std::sync::LazyLock;

type PerCluster = LazyLock<Family<[(&'static str, String); 1], Gauge>>;

static READY: PerCluster = LazyLock::new(|| metrics::register("cluster_ready", "1 while the cluster is Ready"));
static OVERDUE: PerCluster = LazyLock::new(|| {
    metrics::register("cluster_renewal_overdue", "1 while the cluster's agent fails to renew its credential")
});
static EXPIRY: PerCluster = LazyLock::new(|| {
    metrics::register("cluster_credential_expiry_timestamp_seconds", "When the credential of the cluster's agent ends")
});

/// Dropping it removes every series, so that a replica which no longer leads shows no stale state.
pub struct Gauges;

impl Gauges {
    pub fn show(&self, name: &str, cluster: Option<&Cluster>) {
        let labels = [("cluster", name.to_owned())];
        let ready = cluster.map(|cluster| cluster.is_ready().into());
        let overdue = cluster.map(|cluster| conditions::is_true(cluster.conditions(), RENEWAL_OVERDUE).into());
        let expiry = cluster.and_then(|cluster| Some(cluster.agent()?.credential_expires_at.as_ref()?.0.as_second()));
        for (family, value) in [(&READY, ready), (&OVERDUE, overdue), (&EXPIRY, expiry)] {
            if let Some(value) = value {
                family.get_or_create(&labels).set(value);
            } else {
                family.remove(&labels);
            }
        }
    }
}

impl Drop for Gauges {
    fn drop(&mut self) {
        [&READY, &OVERDUE, &EXPIRY].into_iter().for_each(|family| family.clear());
    }
}
