//! The little that the shim keeps of each cluster.

use kube::api::ObjectMeta;
use lanyard_api::cluster::Cluster;
use std::collections::BTreeMap;

/// A Cluster, reduced to what the controllers decide by. One that needs more reads the Cluster from the hub.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub labels: BTreeMap<String, String>,
    pub is_ready: bool,
    /// The Cluster is deleted, and its departure is under way.
    pub is_leaving: bool,
}

impl Member {
    pub fn of(cluster: Cluster) -> Self {
        Self {
            is_ready: cluster.is_ready(),
            is_leaving: cluster.metadata.deletion_timestamp.is_some(),
            labels: cluster.metadata.labels.unwrap_or_default(),
        }
    }
}

/// Whether a cluster is in the fleet. Being unreachable changes nothing here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Membership {
    #[default]
    Absent,
    Joined,
    Leaving,
}

impl Membership {
    pub fn of(member: Option<&Member>) -> Self {
        match member {
            None => Self::Absent,
            Some(member) if member.is_leaving => Self::Leaving,
            Some(_) => Self::Joined,
        }
    }
}

/// The state of a cluster's namespace on the hub.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NamespacePhase {
    #[default]
    Missing,
    Active,
    Terminating,
}

impl NamespacePhase {
    pub fn of(namespace: &ObjectMeta) -> Self {
        if namespace.deletion_timestamp.is_some() { Self::Terminating } else { Self::Active }
    }
}
