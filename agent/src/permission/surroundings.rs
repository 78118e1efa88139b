//! The member's namespaces and role names. Each is watched only once a permission needs it.

use k8s_openapi::api::{
    core::v1::Namespace,
    rbac::v1::{ClusterRole, Role},
};
use kube::{Api, Client, Resource, api::ObjectMeta, core::PartialObjectMeta, runtime::watcher};
use lanyard_daemon::{Mirror, ObjectKey};
use std::{collections::BTreeMap, fmt::Debug};
use tokio::sync::Notify;

#[derive(Default)]
pub struct Surroundings {
    /// Each namespace's labels; `None` while it is being deleted.
    pub namespaces: OnDemand<Option<BTreeMap<String, String>>>,
    /// Each ClusterRole's UID; `None` while it is being deleted.
    pub cluster_roles: OnDemand<Option<String>>,
    pub roles: OnDemand<()>,
}

impl Surroundings {
    pub async fn follow(&self, client: &Client, changed: impl Fn()) -> ! {
        let alive = |meta: ObjectMeta| meta.deletion_timestamp.is_none().then_some(meta);
        let labels = |meta| alive(meta).map(|meta| meta.labels.unwrap_or_default());
        tokio::select! {
            never = self.namespaces.follow::<Namespace>(client, labels, &changed) => never,
            never = self.cluster_roles.follow::<ClusterRole>(client, |meta| alive(meta)?.uid, &changed) => never,
            never = self.roles.follow::<Role>(client, |_| (), &changed) => never,
        }
    }
}

pub struct OnDemand<V> {
    mirror: Mirror<V>,
    needed: Notify,
}

impl<V> Default for OnDemand<V> {
    fn default() -> Self {
        Self { mirror: Mirror::default(), needed: Notify::new() }
    }
}

impl<V: PartialEq> OnDemand<V> {
    pub async fn get(&self) -> &Mirror<V> {
        self.needed.notify_one();
        self.mirror.synced().await;
        &self.mirror
    }

    async fn follow<K>(&self, client: &Client, reduce: impl Fn(ObjectMeta) -> V, changed: impl Fn()) -> !
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
    {
        self.needed.notified().await;
        let api = Api::<PartialObjectMeta<K>>::all(client.clone());
        let changed = |_: &ObjectKey, old: Option<&V>, new: Option<&V>| {
            // Until the first list is complete, every reader is waiting for it anyway.
            if old != new && self.mirror.is_synced() {
                changed();
            }
        };
        self.mirror.follow(api, watcher::Config::default(), |object| reduce(object.metadata), changed).await
    }
}
