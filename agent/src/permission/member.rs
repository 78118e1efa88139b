//! The member's namespaces and role names. Each is watched only once a permission needs it.

use k8s_openapi::api::{
    core::v1::Namespace,
    rbac::v1::{ClusterRole, Role},
};
use kube::{Api, Client, Resource, api::ObjectMeta, core::PartialObjectMeta, runtime::watcher};
use lanyard_api::{
    markers::GRANT_OWNER,
    permission::plan::{RbacKind, RbacRef},
};
use lanyard_daemon::{Cache, ObjectKey};
use std::{collections::BTreeMap, fmt::Debug};
use tokio::sync::Notify;

#[derive(Default)]
pub struct MemberCaches {
    /// Each namespace's labels; `None` while it is being deleted.
    pub namespaces: OnDemand<Option<BTreeMap<String, String>>>,
    /// Each ClusterRole's UID; `None` while it is being deleted.
    cluster_roles: OnDemand<Option<String>>,
    roles: OnDemand<()>,
}

impl MemberCaches {
    /// The UID of the ClusterRole that owns every granted object, if the member has it.
    pub async fn grant_owner(&self) -> Option<String> {
        let uid = self.cluster_roles.get().await.get(&ObjectKey::cluster_scoped(GRANT_OWNER))?;
        Option::clone(&uid)
    }

    pub async fn has_role(&self, role: &RbacRef) -> bool {
        let key = ObjectKey::new(&role.namespace, &role.name);
        match role.kind {
            RbacKind::Role => self.roles.get().await.get(&key).is_some(),
            _ => self.cluster_roles.get().await.get(&key).is_some(),
        }
    }

    pub async fn watch(&self, client: &Client, changed: impl Fn()) -> ! {
        let alive = |meta: ObjectMeta| meta.deletion_timestamp.is_none().then_some(meta);
        let labels = |meta| alive(meta).map(|meta| meta.labels.unwrap_or_default());
        tokio::select! {
            never = self.namespaces.watch::<Namespace>(client, labels, &changed) => never,
            never = self.cluster_roles.watch::<ClusterRole>(client, |meta| alive(meta)?.uid, &changed) => never,
            never = self.roles.watch::<Role>(client, |_| (), &changed) => never,
        }
    }
}

pub struct OnDemand<V> {
    cache: Cache<V>,
    needed: Notify,
}

impl<V> Default for OnDemand<V> {
    fn default() -> Self {
        Self { cache: Cache::default(), needed: Notify::new() }
    }
}

impl<V: PartialEq> OnDemand<V> {
    pub async fn get(&self) -> &Cache<V> {
        self.needed.notify_one();
        self.cache.synced().await;
        &self.cache
    }

    async fn watch<K>(&self, client: &Client, reduce: impl Fn(ObjectMeta) -> V, changed: impl Fn()) -> !
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
    {
        self.needed.notified().await;
        let api = Api::<PartialObjectMeta<K>>::all(client.clone());
        let changed = |_: &ObjectKey, old: Option<&V>, new: Option<&V>| {
            // Until the first list is complete, every reader is waiting for it anyway.
            if old != new && self.cache.is_synced() {
                changed();
            }
        };
        self.cache.watch(api, watcher::Config::default(), |object| reduce(object.metadata), changed).await
    }
}
