//! The credential's metrics.

use crate::context::CredentialReport;
use jiff::Timestamp;
use lanyard_daemon::metrics::register;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use std::sync::LazyLock;

struct Metrics {
    expiry: Gauge,
    overdue: Gauge,
    renewals: Counter,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    expiry: register("credential_expiry_timestamp_seconds", "When the hub certificate expires; 0 for a token"),
    overdue: register("credential_renewal_overdue", "1 while the hub credential should have been renewed already"),
    renewals: register("credential_renewals", "Renewals of the hub credential"),
});

pub fn export(report: &CredentialReport) {
    METRICS.expiry.set(report.expires_at.map_or(0, Timestamp::as_second));
    METRICS.overdue.set(report.overdue.is_some().into());
}

pub fn count_renewal() {
    METRICS.renewals.inc();
}
