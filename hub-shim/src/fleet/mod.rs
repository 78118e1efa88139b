//! The shim's one view of the clusters. Controllers read it and subscribe to it, and do not watch these kinds themselves.

mod member;
mod selection;

pub use member::{Member, Membership, NamespacePhase};
pub use selection::{ClusterSelector, Reason, Selection, Selections};

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, core::PartialObjectMeta, runtime::watcher};
use lanyard_api::{ClusterName, cluster::Cluster};
use lanyard_daemon::{Mirror, ObjectKey};
use parking_lot::Mutex;
use std::sync::Arc;

/// What happened to one of a cluster's objects on the hub.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    Member { old: Option<&'a Member>, new: Option<&'a Member> },
    Namespace(NamespacePhase),
}

type Subscriber = Box<dyn Fn(&ClusterName, Change) + Send>;

#[derive(Default)]
pub struct Fleet {
    members: Mirror<Member>,
    namespaces: Mirror<NamespacePhase>,
    subscribers: Mutex<Vec<Subscriber>>,
}

impl Fleet {
    pub async fn watch(&self, client: Client) -> ! {
        let members = self.members.follow(
            Api::<Cluster>::all(client.clone()),
            watcher::Config::default(),
            Member::of,
            |key, old, new| self.notify(key.name.parse().ok(), Change::Member { old, new }),
        );
        let namespaces = self.namespaces.follow(
            Api::<PartialObjectMeta<Namespace>>::all(client),
            watcher::Config::default(),
            |namespace| NamespacePhase::of(&namespace.metadata),
            |key, old, new| self.namespace_changed(key, old, new),
        );
        tokio::select! {
            never = members => never,
            never = namespaces => never,
        }
    }

    /// Resolves once the Clusters and Namespaces are listed. Until then, an absence means nothing.
    pub async fn synced(&self) {
        tokio::join!(self.members.synced(), self.namespaces.synced());
    }

    pub fn member(&self, cluster: &ClusterName) -> Option<Arc<Member>> {
        self.members.get(&ObjectKey::cluster_scoped(cluster.as_str()))
    }

    /// Calls `subscriber` for each Cluster and Namespace that is known now, and then for each change. It is called under
    /// a lock, so it must be quick. The fleet keeps it, so it may hold whatever holds the fleet only through a `Weak`.
    pub fn subscribe(&self, subscriber: impl Fn(&ClusterName, Change) + Send + 'static) {
        let mut subscribers = self.subscribers.lock();
        for (key, member) in self.members.all() {
            if let Ok(cluster) = key.name.parse() {
                subscriber(&cluster, Change::Member { old: None, new: Some(&member) });
            }
        }
        for (key, phase) in self.namespaces.all() {
            if let Some(cluster) = ClusterName::from_namespace(&key.name) {
                subscriber(&cluster, Change::Namespace(*phase));
            }
        }
        subscribers.push(Box::new(subscriber));
    }

    fn namespace_changed(&self, key: &ObjectKey, old: Option<&NamespacePhase>, new: Option<&NamespacePhase>) {
        if old != new {
            self.notify(ClusterName::from_namespace(&key.name), Change::Namespace(new.copied().unwrap_or_default()));
        }
    }

    /// `cluster` is `None` for an object that is named after no cluster.
    fn notify(&self, cluster: Option<ClusterName>, change: Change) {
        let Some(cluster) = cluster else { return };
        for subscriber in self.subscribers.lock().iter() {
            subscriber(&cluster, change);
        }
    }
}
