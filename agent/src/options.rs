//! The agent's command line.

use crate::{identity, karmada, relay};
use lanyard_api::ClusterName;
use lanyard_daemon::process::DaemonOptions;

/// Joins a Lanyard hub, applies the Works and ClusterPermissions assigned to this cluster, and reports back.
#[derive(clap::Parser, Clone, Debug)]
#[command(name = "lanyard-agent", version, args_override_self = true)]
pub struct Options {
    /// This cluster's name on the hub
    #[arg(long)]
    pub cluster_name: ClusterName,
    /// What the hub may do here. The agent's RBAC must match
    #[arg(long, default_value = "full")]
    pub profile: Profile,
    #[command(flatten)]
    pub daemon: DaemonOptions,
    #[command(flatten)]
    pub identity: identity::IdentityOptions,
    #[command(flatten)]
    pub relay: relay::RelayOptions,
    #[command(flatten)]
    pub karmada: karmada::KarmadaOptions,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// Works, roles, bindings and the gateway
    Full,
    /// Only bindings to the ClusterRoles that the member allows
    Grants,
}
