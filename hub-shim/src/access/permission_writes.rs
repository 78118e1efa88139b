//! The calls that make one fan-out [`Step`] on a ClusterPermission.

use super::plan::Grants;
use crate::{
    COMPONENT,
    fanout::{ChildKey, NoAgent, Step},
};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, PostParams, Preconditions},
};
use lanyard_api::{
    assignment::{MulticlusterRoleAssignment, OWNER_ANNOTATION, REVOKING_ANNOTATION, Revoking, owner_of},
    cluster::Cluster,
    markers::AGENT_FINALIZER,
    permission::{ClusterPermission, ClusterPermissionSpec},
    raw::Raw,
};
use lanyard_daemon::{
    ObjectKey,
    errors::found,
    read::{self, Guarded, guarded},
    write,
};

type Object = Raw<ClusterPermission>;

/// Returns the ClusterPermission as it is now, if the hub's answer had it.
pub async fn write(client: &Client, key: &ChildKey, step: Step<Grants>) -> anyhow::Result<Option<Object>> {
    let writer = Writer { client, key, api: Api::namespaced(client.clone(), &key.cluster.namespace()) };
    match step {
        Step::Create(content) => writer.create(&content.source).await.map(Some),
        Step::Update { uid, content } => writer.update(&uid, &content.source).await,
        Step::Delete { uid, parent_is_missing, add_finalizer } => {
            if parent_is_missing && !writer.parent_is_missing(&uid).await? {
                return Ok(None);
            }
            if add_finalizer {
                writer.add_finalizer(&uid).await?;
            }
            writer.delete(uid).await
        }
        Step::RemoveFinalizer { uid, cause } => writer.remove_finalizer(&uid, cause).await.map(|()| None),
    }
}

struct Writer<'a> {
    client: &'a Client,
    key: &'a ChildKey,
    api: Api<Object>,
}

impl Writer<'_> {
    fn name(&self) -> &str {
        self.key.name.as_str()
    }

    /// The object that the step was decided for, as it is now.
    async fn read(&self, uid: &str) -> anyhow::Result<Option<Object>> {
        let live = read::get(&self.api, self.name()).await?.map(Guarded::decoded).transpose()?;
        Ok(live.filter(|live| live.metadata.uid.as_deref() == Some(uid)))
    }

    async fn create(&self, grants: &Grants) -> anyhow::Result<Object> {
        let meta = ObjectMeta { name: Some(self.name().to_owned()), ..ObjectMeta::default() };
        let object = build(meta, &grants.mra, grants.spec())?;
        Ok(guarded(&self.api).create(&post_params(), &object).await?.decoded()?)
    }

    async fn update(&self, uid: &str, grants: &Grants) -> anyhow::Result<Option<Object>> {
        let Some(mut live) = self.read(uid).await? else { return Ok(None) };
        if live.metadata.deletion_timestamp.is_some() {
            return Ok(Some(live));
        }
        let spec = grants.spec();
        record_revocations(&mut live, &spec);
        let object = build(live.metadata, &grants.mra, spec)?;
        Ok(Some(guarded(&self.api).replace(self.name(), &post_params(), &object).await?.decoded()?))
    }

    /// Whether the hub itself says that the MRA is gone.
    async fn parent_is_missing(&self, uid: &str) -> anyhow::Result<bool> {
        let Some(live) = self.read(uid).await? else { return Ok(false) };
        let Some((namespace, name)) = owner_of(&live.metadata) else { return Ok(false) };
        let mras = Api::<Raw<MulticlusterRoleAssignment>>::namespaced(self.client.clone(), namespace);
        Ok(read::get(&mras, name).await?.is_none())
    }

    async fn add_finalizer(&self, uid: &str) -> anyhow::Result<()> {
        if let Some(mut live) = self.read(uid).await? {
            add_agent_finalizer(&mut live.metadata);
            write::finalizers(&guarded(&self.api), &live.metadata, live.finalizers()).await?;
        }
        Ok(())
    }

    async fn delete(&self, uid: String) -> anyhow::Result<Option<Object>> {
        let params = DeleteParams::default().preconditions(Preconditions { uid: Some(uid), resource_version: None });
        let answer = found(guarded(&self.api).delete(self.name(), &params).await, self.name())?;
        let object = answer.and_then(|answer| answer.left()).map(Guarded::decoded).transpose()?;
        // An object with no deletionTimestamp had no finalizer, and is gone already.
        Ok(object.filter(|object| object.metadata.deletion_timestamp.is_some()))
    }

    async fn remove_finalizer(&self, uid: &str, cause: NoAgent) -> anyhow::Result<()> {
        let Some(live) = self.read(uid).await? else { return Ok(()) };
        // The cause is checked last: if the cluster or its namespace has come back meanwhile, the finalizer must stay.
        let cause_holds = match cause {
            NoAgent::ClusterGone => {
                let clusters = Api::<Raw<Cluster>>::all(self.client.clone());
                read::get(&clusters, self.key.cluster.as_str()).await?.is_none()
            }
            NoAgent::NamespaceTerminating => {
                let namespaces = Api::<Namespace>::all(self.client.clone());
                let namespace = read::get(&namespaces, &self.key.cluster.namespace()).await?;
                namespace.is_some_and(|namespace| namespace.meta().deletion_timestamp.is_some())
            }
        };
        if cause_holds {
            write::remove_finalizer(&guarded(&self.api), &live.metadata, AGENT_FINALIZER).await?;
        }
        Ok(())
    }
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(COMPONENT.to_owned()), ..PostParams::default() }
}

fn add_agent_finalizer(meta: &mut ObjectMeta) {
    let finalizers = meta.finalizers.get_or_insert_default();
    if !finalizers.iter().any(|finalizer| finalizer == AGENT_FINALIZER) {
        finalizers.push(AGENT_FINALIZER.to_owned());
    }
}

/// The object to send. Our finalizer and annotation are added to `meta`, and other people's stay.
fn build(mut meta: ObjectMeta, mra: &ObjectKey, spec: ClusterPermissionSpec) -> serde_json::Result<Guarded<Object>> {
    add_agent_finalizer(&mut meta);
    meta.managed_fields = None;
    meta.annotations.get_or_insert_default().insert(OWNER_ANNOTATION.to_owned(), mra.to_string());
    let json = serde_json::to_value(ClusterPermission { metadata: meta, spec, status: None })?;
    serde_json::from_value(json).map(Guarded::Decoded)
}

/// Notes in an annotation what a change of the spec to `new` takes away.
fn record_revocations(live: &mut Object, new: &ClusterPermissionSpec) {
    let old = live.strict_spec::<ClusterPermissionSpec>().unwrap_or_default();
    if old == *new {
        return;
    }
    let pending = Revoking::pending(&live.metadata, &live.status());
    let next_generation = live.metadata.generation.unwrap_or_default() + 1;
    match Revoking::annotation(pending, &old, new, next_generation) {
        Some(record) => live.annotations_mut().insert(REVOKING_ANNOTATION.to_owned(), record),
        None => live.annotations_mut().remove(REVOKING_ANNOTATION),
    };
}
