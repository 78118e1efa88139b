//! This cluster's Works on the hub: their cache, and the writes of their status.

use super::cached::{CachedWork, WireWork};
use crate::{
    Context,
    apply::{Holder, Owner},
    ledger::Digest,
};
use kube::{Api, Resource, runtime::watcher};
use lanyard_api::work::WorkStatus;
use lanyard_daemon::{Cache, ObjectKey, Queue, cache::Version, errors::found, write};
use parking_lot::Mutex;
use std::{collections::HashSet, sync::Arc};

/// Nothing is applied before the first page is in.
const PAGE: u32 = 50;

pub struct Works {
    namespace: String,
    api: Api<WireWork>,
    cache: Cache<CachedWork>,
    queue: Queue<Holder>,
    /// The Works whose status is being written, so that the echo of that write does not cut a backoff short.
    reporting: Mutex<HashSet<String>>,
}

impl Works {
    /// `queue` gets each Work that changes.
    pub fn new(context: &Context, queue: Queue<Holder>) -> Self {
        let namespace = context.cluster().namespace();
        let api = Api::namespaced(context.hub.client(), &namespace);
        Self { namespace, api, cache: Cache::default(), queue, reporting: Mutex::default() }
    }

    /// Calls `after_change` whenever it may have queued a Work.
    pub async fn watch(&self, context: &Context, after_change: impl Fn()) -> ! {
        context.hub_watches.track("Works", self.cache.state());
        context.hub.ready().await;
        let changed = |key: &ObjectKey, old: Option<&CachedWork>, new: Option<&CachedWork>| {
            self.enqueue_unless_echo(key, old, new);
            after_change();
        };
        let config = watcher::Config::default().page_size(PAGE);
        self.cache.watch(self.api.clone(), config, |wire| wire.work, changed).await
    }

    pub fn get(&self, name: &str) -> Option<Arc<CachedWork>> {
        self.cache.get(&ObjectKey::new(&self.namespace, name))
    }

    pub fn enqueue_all(&self) {
        for (key, _) in self.cache.all() {
            self.queue.add(Holder::Owner(key.name));
        }
    }

    pub fn is_synced(&self) -> bool {
        self.cache.is_synced()
    }

    pub async fn synced(&self) {
        self.cache.synced().await;
    }

    /// Whether a Work other than `owner`, and not being deleted, lists this object.
    pub async fn is_listed_by_another(&self, owner: &str, object: Digest) -> bool {
        self.cache.synced().await;
        self.cache.any(|key, work| key.name != owner && !work.is_deleted() && work.mentions().contains(&object))
    }

    /// By a live read.
    pub async fn is_still_deleted(&self, owner: &Owner) -> kube::Result<bool> {
        let live = found(self.api.get(&owner.name).await, &owner.name)?;
        Ok(live.is_some_and(|live| live.work.is_deleted() && live.work.owner() == *owner))
    }

    pub async fn write_status(&self, work: &CachedWork, old: &WorkStatus, new: WorkStatus) -> kube::Result<()> {
        if new == *old {
            return Ok(());
        }
        let name = work.owner().name;
        self.reporting.lock().insert(name.clone());
        let result = write::status(&self.api, &work.meta(), &new).await.map(|written| {
            if let Some(written) = written {
                let (key, version) = (ObjectKey::of(written.meta()), Version::of(written.meta()));
                self.cache.insert_own_write(key, version, written.work, |key, old, new| {
                    self.enqueue_unless_echo(key, old, new);
                });
            }
        });
        self.reporting.lock().remove(&name);
        result
    }

    fn enqueue_unless_echo(&self, key: &ObjectKey, old: Option<&CachedWork>, new: Option<&CachedWork>) {
        let is_same = old.zip(new).is_some_and(|(old, new)| old.asks_the_same_as(new));
        let is_echo = is_same && self.reporting.lock().contains(&key.name);
        if !is_echo {
            self.queue.add(Holder::owner(&key.name));
        }
    }
}
