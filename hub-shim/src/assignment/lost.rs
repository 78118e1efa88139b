//! ClusterPermissions that go with their namespace, and so without the member's word.
//!
//! Such a member may still hold the grants. Once the namespace is back it gets a ClusterPermission of the same name, an
//! empty one if nothing is granted any more, and its answer to that one settles the matter.
//!
//! The loss is written to the MRA's status before the ClusterPermission is let go, so a restart cannot forget it.

use super::{Controller, routing::State, summary::Summary};
use lanyard_api::{ClusterName, assignment::LostPermissions};
use lanyard_daemon::ObjectKey;

impl Controller {
    pub(super) fn namespace_going(&self, namespace: &str) {
        let state = &mut *self.state.lock();
        if !state.started {
            return;
        }
        for (key, stored) in self.permissions.in_namespace(namespace) {
            state.lost.insert(key.clone(), stored.uid.clone());
            self.touch(state, &key);
        }
    }

    /// Takes over the losses that an earlier shim recorded.
    pub(super) fn restore_losses(&self, state: &mut State, permission: &str, record: &LostPermissions) {
        if record.is_empty() {
            return;
        }
        let clusters = self.context.clusters.all().into_iter().filter_map(|(key, _)| key.name.parse().ok());
        for cluster in clusters.filter(|cluster| record.covers(cluster)) {
            let key = ObjectKey::new(&cluster.namespace(), permission);
            let stored = self.permissions.get(&key);
            // One that is not being deleted is the successor.
            if stored.as_ref().is_none_or(|stored| stored.deleting) {
                state.lost.insert(key, stored.and_then(|stored| stored.uid.clone()));
            }
        }
    }

    pub(super) fn is_terminating(&self, namespace: &str) -> bool {
        self.namespaces.get(&ObjectKey::cluster_scoped(namespace)).is_some_and(|terminating| *terminating)
    }

    /// Notes a ClusterPermission whose namespace is going, or that it has a successor.
    pub(super) fn track_loss(&self, state: &mut State, key: &ObjectKey, stored: &Summary) {
        if self.is_terminating(&key.namespace) {
            state.lost.insert(key.clone(), stored.uid.clone());
        } else if state.lost.get(key).is_some_and(|uid| *uid != stored.uid) {
            state.lost.remove(key);
        }
    }
}

impl State {
    pub(super) fn lost_permissions(&self, permission: &str) -> LostPermissions {
        let keys = self.lost.keys().filter(|key| key.name == permission);
        LostPermissions::new(&keys.filter_map(|key| ClusterName::from_namespace(&key.namespace)).collect())
    }
}
