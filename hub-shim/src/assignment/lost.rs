//! ClusterPermissions that go with their namespace, and so without the member's word.
//!
//! Such a member may still hold the grants. Once the namespace is back it gets a ClusterPermission of the same name, an
//! empty one if nothing is granted any more, and its answer to that one settles the matter.

use super::{Controller, routing::State, summary::Summary};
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

    /// Notes a ClusterPermission whose namespace is going, or that it has a successor.
    pub(super) fn track_loss(&self, state: &mut State, key: &ObjectKey, stored: &Summary) {
        if self.namespaces.get(&ObjectKey::cluster_scoped(&key.namespace)).is_some_and(|terminating| *terminating) {
            state.lost.insert(key.clone(), stored.uid.clone());
        } else if state.lost.get(key).is_some_and(|uid| *uid != stored.uid) {
            state.lost.remove(key);
        }
    }
}
