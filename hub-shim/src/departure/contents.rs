//! The Works and ClusterPermissions in one cluster's namespace.

use futures::StreamExt;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, Preconditions},
    core::PartialObjectMeta,
};
use lanyard_api::{
    markers::{AGENT_FINALIZER, KARMADA_WORK_FINALIZER},
    permission::ClusterPermission,
    work::Work,
};
use lanyard_daemon::{
    errors::{code, found},
    read::{self, Guarded, guarded},
    write,
};
use serde_json::json;

const AT_ONCE: usize = 8;

/// Read live, and as metadata only: a departure is rare, and must not act on a stale copy or trip over a bad spec.
pub struct Contents {
    pub permissions: Listed<ClusterPermission>,
    pub works: Listed<Work>,
}

pub struct Listed<K> {
    api: Api<Guarded<PartialObjectMeta<K>>>,
    items: Vec<ObjectMeta>,
}

impl Contents {
    pub async fn read(client: &Client, namespace: &str) -> kube::Result<Self> {
        let (permissions, works) = tokio::try_join!(Listed::read(client, namespace), Listed::read(client, namespace))?;
        Ok(Self { permissions, works })
    }

    /// Deletes each ClusterPermission, held by the finalizer through which the agent confirms its revocation.
    pub async fn revoke_grants(&self) -> kube::Result<()> {
        let Listed { api, items } = &self.permissions;
        let revoke = async |meta: ObjectMeta| {
            let mut finalizers = meta.finalizers.clone().unwrap_or_default();
            if !finalizers.iter().any(|name| name == AGENT_FINALIZER) {
                finalizers.push(AGENT_FINALIZER.to_owned());
                write::finalizers(api, &meta, &finalizers).await?;
            }
            let name = meta.name.unwrap_or_default();
            found(api.delete(&name, &DeleteParams::default()).await, &name).map(drop)
        };
        each(not_yet_deleted(items), revoke).await
    }

    /// Deletes each Work. Unless `purge`, only a version that tells the agent to keep its objects is deleted.
    pub async fn delete_works(&self, purge: bool) -> kube::Result<()> {
        let Listed { api, items } = &self.works;
        let delete = async |meta: ObjectMeta| {
            let (name, mut params) = (meta.name.unwrap_or_default(), DeleteParams::default());
            if !purge {
                let keep = json!({"metadata": {"uid": meta.uid}, "spec": {"preserveResourcesOnDeletion": true}});
                let kept = found(api.patch(&name, &PatchParams::default(), &Patch::Merge(keep)).await, &name)?;
                let Some(kept) = kept else { return Ok(()) };
                params.preconditions = Some(Preconditions { uid: None, resource_version: kept.resource_version() });
            }
            found(api.delete(&name, &params).await, &name).map(drop)
        };
        each(not_yet_deleted(items), delete).await
    }
}

impl<K> Listed<K>
where
    K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope> + Clone + std::fmt::Debug,
{
    async fn read(client: &Client, namespace: &str) -> kube::Result<Self> {
        let api = Api::<PartialObjectMeta<K>>::namespaced(client.clone(), namespace);
        let listing = read::list(&api, &ListParams::default()).await?;
        let decoded = listing.items.into_iter().map(|object| object.metadata);
        let items = decoded.chain(listing.undecodable.into_iter().map(|object| object.metadata)).collect();
        Ok(Self { api: guarded(&api), items })
    }

    /// The names of those that are not deleted yet, or that the agent still holds.
    pub fn outstanding(&self) -> Vec<String> {
        let waiting = self.items.iter().filter(|meta| meta.deletion_timestamp.is_none() || agent_holds(meta));
        waiting.filter_map(|meta| meta.name.clone()).collect()
    }

    /// Lets deleted objects go without the agent's word. Other parties' finalizers stay.
    pub async fn stop_waiting_for_agent(&self) -> kube::Result<()> {
        let held = self.items.iter().filter(|meta| meta.deletion_timestamp.is_some() && agent_holds(meta));
        let strip = async |meta: ObjectMeta| {
            let others: Vec<_> = meta.finalizers.iter().flatten().filter(|name| !is_agents(name)).cloned().collect();
            write::finalizers(&self.api, &meta, &others).await.map(drop)
        };
        each(held.cloned().collect(), strip).await
    }
}

fn is_agents(finalizer: &str) -> bool {
    [AGENT_FINALIZER, KARMADA_WORK_FINALIZER].contains(&finalizer)
}

fn agent_holds(meta: &ObjectMeta) -> bool {
    meta.finalizers.iter().flatten().any(|name| is_agents(name))
}

fn not_yet_deleted(items: &[ObjectMeta]) -> Vec<ObjectMeta> {
    items.iter().filter(|meta| meta.deletion_timestamp.is_none()).cloned().collect()
}

/// Tries every object before it fails for one. An object that changed meanwhile is left for the next round.
async fn each<F>(items: Vec<ObjectMeta>, act: impl Fn(ObjectMeta) -> F) -> kube::Result<()>
where
    F: Future<Output = kube::Result<()>>,
{
    let results: Vec<_> = futures::stream::iter(items).map(act).buffer_unordered(AT_ONCE).collect().await;
    results.into_iter().filter_map(Result::err).find(|error| code(error) != Some(409)).map_or(Ok(()), Err)
}
