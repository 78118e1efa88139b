//! The gauges for role assignments.

use lanyard_api::{ClusterName, assignment::MulticlusterRoleAssignmentStatus};
use lanyard_daemon::metrics::register;
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use std::sync::LazyLock;

type Gauges = Family<[(&'static str, String); 1], Gauge>;

static REVOCATIONS: LazyLock<Gauges> = LazyLock::new(|| {
    register("revocations_pending", "ClusterPermissions with a revocation that the cluster has yet to confirm")
});
static ASSIGNMENTS: LazyLock<Gauges> = LazyLock::new(|| register("role_assignments", "Role assignments by status"));

pub fn set_revocations(cluster: &ClusterName, pending: usize) {
    let labels = [("cluster", cluster.to_string())];
    if pending == 0 {
        REVOCATIONS.remove(&labels);
    } else {
        REVOCATIONS.get_or_create(&labels).set(pending as i64);
    }
}

pub fn count_assignments(status: &MulticlusterRoleAssignmentStatus, sign: i64) {
    for entry in &status.role_assignments {
        ASSIGNMENTS.get_or_create(&[("status", entry.status.as_str().to_owned())]).inc_by(sign);
    }
}

/// Clears the gauges when dropped: a shim that no longer leads knows nothing.
pub struct Term;

impl Drop for Term {
    fn drop(&mut self) {
        REVOCATIONS.clear();
        ASSIGNMENTS.clear();
    }
}
