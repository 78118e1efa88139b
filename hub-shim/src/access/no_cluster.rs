//! No agent reads a hand-written ClusterPermission in a namespace that belongs to no cluster. The shim says so in its
//! status, and takes that back when the cluster joins.

use super::report::{NoClusterCondition, Permission};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use lanyard_api::{
    ClusterName,
    cluster::Cluster,
    conditions,
    permission::{APPLIED, ClusterPermission, ClusterPermissionStatus, VALIDATION, reason},
    raw::Raw,
};
use lanyard_daemon::{
    ObjectKey,
    read::{self, Guarded, guarded},
};
use serde_json::json;

const MESSAGE: &str = "this namespace belongs to no cluster: put the ClusterPermission in karmada-es-<cluster>, for a \
                       cluster that `kubectl get clusters` lists";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Set,
    Remove,
}

pub fn needed_edit(permission: &Permission, has_cluster: bool) -> Option<Edit> {
    match permission.report.no_cluster {
        _ if permission.is_deleting => None,
        NoClusterCondition::Current | NoClusterCondition::Outdated if has_cluster => Some(Edit::Remove),
        NoClusterCondition::Absent | NoClusterCondition::Outdated if !has_cluster => Some(Edit::Set),
        _ => None,
    }
}

/// Returns the ClusterPermission if it was written.
pub async fn write(client: &Client, key: &ObjectKey, edit: Edit) -> anyhow::Result<Option<Raw<ClusterPermission>>> {
    // The cache of Clusters may be behind.
    if edit == Edit::Set
        && let Some(cluster) = ClusterName::from_namespace(&key.namespace)
        && read::get(&Api::<Raw<Cluster>>::all(client.clone()), cluster.as_str()).await?.is_some()
    {
        return Ok(None);
    }
    let api = Api::<Raw<ClusterPermission>>::namespaced(client.clone(), &key.namespace);
    let Some(live) = read::get(&api, &key.name).await?.map(Guarded::decoded).transpose()? else { return Ok(None) };
    let mut all = live.status::<ClusterPermissionStatus>().conditions;
    all.retain(|condition| condition.reason != reason::NO_SUCH_CLUSTER);
    if edit == Edit::Set {
        for type_ in [VALIDATION, APPLIED] {
            conditions::set(&mut all, type_, false, reason::NO_SUCH_CLUSTER, MESSAGE, live.metadata.generation);
        }
    }
    // The resourceVersion keeps this from overwriting what an agent has just reported.
    let patch = json!({"metadata": {"resourceVersion": live.metadata.resource_version}, "status": {"conditions": all}});
    let written = guarded(&api).patch_status(&key.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    Ok(Some(written.decoded()?))
}
