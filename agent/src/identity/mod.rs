//! The agent's credential for the hub: joining, keeping it current, and saying how that stands.

mod credential;
mod failure;
mod hub;
mod manager;
mod request;
mod schedule;
mod store;

pub use failure::Failure;
pub use request::{Applicant, Key, enroll};

use crate::{Context, Membership, Options};
use lanyard_api::identity::join::{IDENTITY_SECRET, JOIN_SECRET};
use lanyard_daemon::{Mirror, discovery::Endpoint, process::Daemon};
use std::{sync::Arc, time::Duration};

#[derive(clap::Args, Clone, Debug)]
pub struct IdentityOptions {
    /// The Secret in the agent's namespace that says which hub to join, and how
    #[arg(long, default_value = JOIN_SECRET)]
    pub join_secret: String,
    /// The lifetime to ask for. The hub may issue less [default: 365d for a certificate, 30d for a ServiceAccount token]
    #[arg(long, value_parser = duration)]
    pub credential_lifetime: Option<Duration>,
    /// How often to ask the hub whether the credential still counts, and for a new CA
    #[arg(long, default_value = "30s", value_parser = duration)]
    pub hub_check_interval: Duration,
}

fn duration(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(3650 * 24);
    match lanyard_api::duration::parse_std(text) {
        Ok(duration) if allowed.contains(&duration) => Ok(duration),
        _ => Err("use a length of time from 1s to 3650d".to_owned()),
    }
}

/// Runs on every replica, leading or not, and goes by what the leader has stored.
pub async fn report_readiness(daemon: &Daemon, options: &Options) -> anyhow::Result<()> {
    let verdicts = Mirror::default();
    let readiness_of = |secret| store::readiness(&secret, &options.cluster_name);
    let show = |verdict: Option<&Result<(), String>>| match verdict {
        Some(Ok(())) => daemon.readiness.ready(),
        Some(Err(why)) => daemon.readiness.not_ready(why),
        None => daemon.readiness.not_ready(store::NOT_JOINED),
    };
    show(None);
    let secrets = kube::Api::namespaced(daemon.link.client(), &options.daemon.namespace);
    verdicts.follow(secrets, store::only(IDENTITY_SECRET), readiness_of, |_, _, new| show(new)).await
}

/// Whether the identity Secret records a departure. Waits until the member's API server answers.
pub async fn stored_membership(context: &Context) -> Membership {
    let store = store::Store::new(context);
    tokio::select! {
        never = store.follow() => never,
        () = store.synced() => store.load().membership(),
    }
}

/// Returns when the cluster has left the fleet, or has joined after leaving. The agent's other parts must then start
/// anew, so that none acts on the Works and ClusterPermissions that it pulled before.
pub async fn run(context: Arc<Context>) {
    let store = store::Store::new(&context);
    tokio::select! {
        never = store.follow() => never,
        () = manager::run(&context, &store) => {}
    }
}
