//! What the hub has said about this cluster's ClusterPermissions.

use crate::{
    Context, Membership,
    apply::{Holder, Owner},
};
use kube::{Api, api::ObjectMeta, runtime::watcher};
use lanyard_api::{
    markers::AGENT_FINALIZER,
    permission::{ClusterPermission, ClusterPermissionSpec, ClusterPermissionStatus, plan},
    raw::Raw,
};
use lanyard_daemon::{Cache, ObjectKey, Queue, cache::Version, read};
use parking_lot::Mutex;
use std::{collections::HashSet, sync::Arc, time::Duration};
use tokio::time::{Instant, timeout_at};

/// How long a starting agent waits for a silent hub before it goes by its ledger alone.
const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// A ClusterPermission as the hub has it.
pub struct CachedPermission {
    pub owner: Owner,
    pub meta: ObjectMeta,
    pub is_deleted: bool,
    /// The error says why the spec is refused.
    pub spec: Result<Arc<ClusterPermissionSpec>, String>,
    pub status: ClusterPermissionStatus,
}

/// What is known of one name.
pub enum OnHub {
    Present(Arc<CachedPermission>),
    /// The hub has said that there is no such permission, or that this cluster has left.
    Gone,
    /// The hub is about to say.
    AnswerExpected,
    /// The hub cannot be asked.
    Unreachable,
}

pub struct Hub<'a> {
    context: &'a Context,
    pub api: Api<Raw<ClusterPermission>>,
    cache: Cache<CachedPermission>,
    /// Names that a live read has found to be gone, until a pass has acted on that.
    gone: Mutex<HashSet<String>>,
    first_answer_due: Instant,
    to_enforce: Queue<Holder>,
}

impl<'a> Hub<'a> {
    pub fn new(context: &'a Context, to_enforce: Queue<Holder>) -> Self {
        Self {
            context,
            api: Api::namespaced(context.hub.client(), &context.cluster().namespace()),
            cache: Cache::default(),
            gone: Mutex::default(),
            first_answer_due: Instant::now() + FIRST_ANSWER_WITHIN,
            to_enforce,
        }
    }

    /// Queues each permission that changes: to be enforced if that could make a difference, and to be reported on.
    pub async fn watch(&self, to_report: &Queue<String>) -> ! {
        self.context.hub_watches.track("ClusterPermissions", self.cache.state());
        self.context.hub.ready().await;
        let changed = |key: &ObjectKey, old: Option<&CachedPermission>, new: Option<&CachedPermission>| {
            self.enqueue_if_changed(&key.name, old, new);
            to_report.add(key.name.clone());
        };
        let config = watcher::Config::default().page_size(50);
        self.cache.watch(self.api.clone(), config, CachedPermission::from, changed).await
    }

    pub fn get(&self, name: &str) -> Option<Arc<CachedPermission>> {
        if self.has_departed() { None } else { self.cache.get(&self.key(name)) }
    }

    pub fn names(&self) -> impl Iterator<Item = String> + use<> {
        self.cache.all().into_iter().map(|(key, _)| key.name)
    }

    /// The finding of a live read is given out once, so the caller must act on [`OnHub::Gone`].
    pub fn take_answer(&self, name: &str) -> OnHub {
        let was_found_gone = self.gone.lock().remove(name);
        if let Some(permission) = self.get(name) {
            return OnHub::Present(permission);
        }
        let is_watching = self.cache.is_synced() && self.cache.state().borrow().error.is_none();
        if was_found_gone || self.has_departed() {
            OnHub::Gone
        } else if is_watching || self.is_first_answer_expected() {
            OnHub::AnswerExpected
        } else {
            OnHub::Unreachable
        }
    }

    /// Whether the agent has only just started, and the hub has neither answered nor failed to.
    pub fn is_first_answer_expected(&self) -> bool {
        let has_answered = self.cache.is_synced() || self.cache.state().borrow().error.is_some();
        !has_answered && !self.has_departed() && Instant::now() < self.first_answer_due
    }

    /// Resolves once [`Self::is_first_answer_expected`] is false.
    pub async fn first_answer(&self) {
        let mut state = self.cache.state();
        while self.is_first_answer_expected() {
            let _ = timeout_at(self.first_answer_due, state.changed()).await;
        }
    }

    pub fn is_synced(&self) -> bool {
        self.cache.is_synced()
    }

    pub async fn synced(&self) {
        self.cache.synced().await;
    }

    /// Returns whether the permission is gone. A list that lacks it is not enough to revoke it: only the hub's own
    /// "not found" is.
    pub async fn confirm_gone(&self, name: &str) -> kube::Result<bool> {
        let is_gone = read::get(&self.api, name).await?.is_none();
        if is_gone {
            self.gone.lock().insert(name.to_owned());
            self.to_enforce.add(Holder::owner(name));
        }
        Ok(is_gone)
    }

    pub fn insert_own_write(&self, written: Raw<ClusterPermission>) {
        let (key, version) = (ObjectKey::of(&written.metadata), Version::of(&written.metadata));
        self.cache.insert_own_write(key, version, CachedPermission::from(written), |key, old, new| {
            self.enqueue_if_changed(&key.name, old, new);
        });
    }

    fn enqueue_if_changed(&self, name: &str, old: Option<&CachedPermission>, new: Option<&CachedPermission>) {
        let is_same = old.zip(new).is_some_and(|(old, new)| old.asks_the_same_as(new));
        if !is_same {
            self.to_enforce.add(Holder::owner(name));
        }
    }

    fn has_departed(&self) -> bool {
        *self.context.membership.borrow() == Membership::Departed
    }

    fn key(&self, name: &str) -> ObjectKey {
        ObjectKey::new(&self.context.cluster().namespace(), name)
    }
}

impl CachedPermission {
    pub fn has_our_finalizer(&self) -> bool {
        self.meta.finalizers.iter().flatten().any(|finalizer| finalizer == AGENT_FINALIZER)
    }

    fn asks_the_same_as(&self, other: &Self) -> bool {
        self.owner == other.owner
            && self.is_deleted == other.is_deleted
            && self.has_our_finalizer() == other.has_our_finalizer()
            && self.spec == other.spec
    }

    /// A valid permission named `p` that has our finalizer.
    #[cfg(test)]
    pub fn example(uid: &str) -> Self {
        Self {
            owner: Owner { name: "p".to_owned(), uid: uid.to_owned(), generation: 2 },
            meta: ObjectMeta { finalizers: Some(vec![AGENT_FINALIZER.to_owned()]), ..ObjectMeta::default() },
            is_deleted: false,
            spec: Ok(Arc::default()),
            status: ClusterPermissionStatus::default(),
        }
    }
}

impl From<Raw<ClusterPermission>> for CachedPermission {
    fn from(raw: Raw<ClusterPermission>) -> Self {
        let spec = raw.strict_spec().map_err(|error| error.to_string());
        let spec = spec.and_then(|spec| plan::check(&spec).map(|()| Arc::new(spec)));
        let status = raw.status();
        let ObjectMeta { name, uid, generation, resource_version, finalizers, deletion_timestamp, .. } = raw.metadata;
        Self {
            owner: Owner {
                name: name.clone().unwrap_or_default(),
                uid: uid.clone().unwrap_or_default(),
                generation: generation.unwrap_or_default(),
            },
            meta: ObjectMeta { name, uid, resource_version, finalizers, ..ObjectMeta::default() },
            is_deleted: deletion_timestamp.is_some(),
            spec,
            status,
        }
    }
}
