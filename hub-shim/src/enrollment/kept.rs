//! The hub objects that are kept for Enrollments: watching them, and making them as they should be.

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Namespace, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, PartialObjectMeta, Patch, PatchParams, PostParams},
    runtime::watcher,
};
use lanyard_api::{ClusterName, enrollment::CLUSTER_LABEL, markers::HEARTBEAT_NAMESPACE, names::digest};
use lanyard_daemon::{
    Mirror, ObjectKey,
    errors::{code, found},
    mirror::Version,
    read::{Guarded, guarded},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Namespace,
    Lease,
    ClusterRole,
    ClusterRoleBinding,
    Role,
    RoleBinding,
    ServiceAccount,
}

impl Kind {
    fn resource(self) -> ApiResource {
        match self {
            Self::Namespace => ApiResource::erase::<Namespace>(&()),
            Self::Lease => ApiResource::erase::<Lease>(&()),
            Self::ClusterRole => ApiResource::erase::<ClusterRole>(&()),
            Self::ClusterRoleBinding => ApiResource::erase::<ClusterRoleBinding>(&()),
            Self::Role => ApiResource::erase::<Role>(&()),
            Self::RoleBinding => ApiResource::erase::<RoleBinding>(&()),
            Self::ServiceAccount => ApiResource::erase::<ServiceAccount>(&()),
        }
    }

    /// Whether it is enough that the object exists.
    fn is_left_alone(self) -> bool {
        matches!(self, Self::Namespace | Self::Lease)
    }

    fn cluster_of(self, name: &str) -> Option<ClusterName> {
        match self {
            Self::Namespace => ClusterName::from_namespace(name),
            Self::Lease => name.parse().ok(),
            Self::ServiceAccount => name.split('.').nth(1)?.parse().ok(),
            _ => name.rsplit(':').next()?.parse().ok(),
        }
    }
}

pub struct Wanted {
    pub kind: Kind,
    pub key: ObjectKey,
    pub body: Value,
}

#[derive(Debug, PartialEq)]
struct Seen {
    /// Of the fields that the shim keeps.
    fingerprint: String,
    terminating: bool,
}

impl Seen {
    fn existing(metadata: &ObjectMeta) -> Self {
        Self { fingerprint: String::new(), terminating: metadata.deletion_timestamp.is_some() }
    }

    fn of(object: &DynamicObject) -> Self {
        Self { fingerprint: fingerprint(&json!(object)), ..Self::existing(&object.metadata) }
    }
}

fn fingerprint(object: &Value) -> String {
    let mut fields =
        json!(["/metadata/ownerReferences", "/rules", "/roleRef", "/subjects"].map(|at| object.pointer(at)));
    fields.sort_all_objects();
    digest([fields.to_string()])
}

pub struct Kept {
    client: Client,
    namespace: String,
    namespaces: Mirror<Seen>,
    leases: Mirror<Seen>,
    cluster_roles: Mirror<Seen>,
    cluster_role_bindings: Mirror<Seen>,
    roles: Mirror<Seen>,
    role_bindings: Mirror<Seen>,
    accounts: Mirror<Seen>,
    account_names: Mutex<BTreeSet<String>>,
}

impl Kept {
    const LABELLED: [Kind; 5] =
        [Kind::ClusterRole, Kind::ClusterRoleBinding, Kind::Role, Kind::RoleBinding, Kind::ServiceAccount];

    pub fn new(client: Client, namespace: &str) -> Self {
        Self {
            client,
            namespace: namespace.to_owned(),
            namespaces: Mirror::default(),
            leases: Mirror::default(),
            cluster_roles: Mirror::default(),
            cluster_role_bindings: Mirror::default(),
            roles: Mirror::default(),
            role_bindings: Mirror::default(),
            accounts: Mirror::default(),
            account_names: Mutex::default(),
        }
    }

    fn mirror(&self, kind: Kind) -> &Mirror<Seen> {
        match kind {
            Kind::Namespace => &self.namespaces,
            Kind::Lease => &self.leases,
            Kind::ClusterRole => &self.cluster_roles,
            Kind::ClusterRoleBinding => &self.cluster_role_bindings,
            Kind::Role => &self.roles,
            Kind::RoleBinding => &self.role_bindings,
            Kind::ServiceAccount => &self.accounts,
        }
    }

    fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), &kind.resource()),
            _ => Api::namespaced_with(self.client.clone(), namespace, &kind.resource()),
        }
    }

    /// Calls `changed` with the cluster whose object came, went or was edited.
    pub async fn follow(&self, changed: impl Fn(ClusterName) + Sync) -> ! {
        let changed = &changed;
        let tell = |kind: Kind| {
            move |key: &ObjectKey, old: Option<&Seen>, new: Option<&Seen>| {
                self.index(kind, key);
                if let Some(cluster) = kind.cluster_of(&key.name).filter(|_| old != new) {
                    changed(cluster);
                }
            }
        };
        let labelled = Self::LABELLED.map(|kind| {
            let namespace = match kind {
                Kind::Role => HEARTBEAT_NAMESPACE,
                Kind::ServiceAccount => &self.namespace,
                _ => "",
            };
            let config = watcher::Config::default().labels(CLUSTER_LABEL);
            Box::pin(self.mirror(kind).follow(self.api(kind, namespace), config, |it| Seen::of(&it), tell(kind)))
        });
        let namespaces = Api::<PartialObjectMeta<Namespace>>::all(self.client.clone());
        let leases = Api::<PartialObjectMeta<Lease>>::namespaced(self.client.clone(), HEARTBEAT_NAMESPACE);
        let all = watcher::Config::default;
        tokio::select! {
            never = self.namespaces.follow(namespaces, all(), |it| Seen::existing(&it.metadata), tell(Kind::Namespace)) => never,
            never = self.leases.follow(leases, all(), |it| Seen::existing(&it.metadata), tell(Kind::Lease)) => never,
            ended = futures::future::select_all(labelled) => ended.0,
        }
    }

    fn index(&self, kind: Kind, key: &ObjectKey) {
        if kind == Kind::ServiceAccount {
            let mut names = self.account_names.lock();
            match self.has(kind, key) {
                true => names.insert(key.name.clone()),
                false => names.remove(&key.name),
            };
        }
    }

    pub async fn synced(&self) {
        for kind in Self::LABELLED.into_iter().chain([Kind::Namespace, Kind::Lease]) {
            self.mirror(kind).synced().await;
        }
    }

    pub fn has(&self, kind: Kind, key: &ObjectKey) -> bool {
        self.mirror(kind).get(key).is_some()
    }

    pub fn is_terminating(&self, namespace: &str) -> bool {
        self.namespaces.get(&ObjectKey::cluster_scoped(namespace)).is_some_and(|seen| seen.terminating)
    }

    /// The ServiceAccounts of a cluster's present and earlier identities.
    pub fn accounts_of(&self, cluster: &ClusterName) -> Vec<ObjectKey> {
        let (names, prefix) = (self.account_names.lock(), format!("agent.{cluster}."));
        let own = names.range(prefix.clone()..).take_while(|name| name.starts_with(&prefix));
        own.map(|name| ObjectKey::new(&self.namespace, name)).collect()
    }

    pub fn is_as_wanted(&self, Wanted { kind, key, body }: &Wanted) -> bool {
        self.mirror(*kind).get(key).is_some_and(|seen| kind.is_left_alone() || seen.fingerprint == fingerprint(body))
    }

    pub async fn make(&self, Wanted { kind, key, body }: &Wanted) -> anyhow::Result<()> {
        let (api, params) = (self.api(*kind, &key.namespace), PostParams::default());
        let mut object: DynamicObject = serde_json::from_value(body.clone())?;
        object.types = DynamicObject::new("", &kind.resource()).types;
        let created = match self.has(*kind, key) {
            true => None,
            false => match api.create(&params, &object).await {
                Err(error) if code(&error) == Some(409) => None,
                created => Some(Guarded::Decoded(created?)),
            },
        };
        let written = match created {
            Some(created) => created,
            None if kind.is_left_alone() => guarded(&api).get(&key.name).await?,
            None => match guarded(&api).patch(&key.name, &PatchParams::default(), &Patch::Merge(body)).await {
                // A binding's role cannot be changed.
                Err(error) if code(&error) == Some(422) && body.get("roleRef").is_some() => {
                    self.remove(*kind, key).await?;
                    Guarded::Decoded(api.create(&params, &object).await?)
                }
                patched => patched?,
            },
        };
        let version = Version::of(written.meta());
        let seen = if kind.is_left_alone() { Seen::existing(written.meta()) } else { Seen::of(&written.decoded()?) };
        self.mirror(*kind).record(key.clone(), version, seen);
        self.index(*kind, key);
        Ok(())
    }

    pub async fn remove(&self, kind: Kind, key: &ObjectKey) -> kube::Result<()> {
        let api = guarded(&self.api(kind, &key.namespace));
        found(api.delete(&key.name, &DeleteParams::default()).await, &key.name).map(drop)
    }
}
