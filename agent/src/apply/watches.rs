//! One filtered watch for each kind in use, keeping of each object only what shows drift and health.

use super::{ApplyError, Engine, Kind, Live, ObjectId, Rules, Wanted};
use crate::ledger::Digest;
use futures::{
    StreamExt,
    stream::{AbortHandle, AbortRegistration, Abortable, FuturesUnordered},
};
use kube::{Api, Resource, runtime::watcher};
use lanyard_api::markers::MANAGED_LABEL;
use lanyard_daemon::{Mirror, ObjectKey, mirror::Version};
use parking_lot::Mutex;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};
use tokio::sync::Notify;

/// Objects are decoded a page at a time, so this bounds the memory that a list takes.
const PAGE: u32 = 100;
const DROP_UNUSED_EVERY: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub struct Seen<D> {
    pub uid: String,
    pub fingerprint: Digest,
    pub terminating: bool,
    pub detail: D,
}

type Watch<D> = Arc<Mirror<Seen<D>>>;
type NewWatch<D> = (Arc<Kind>, Watch<D>, AbortRegistration);
type Running<D> = HashMap<Arc<Kind>, (Watch<D>, AbortHandle)>;

pub struct Watches<D> {
    running: Mutex<Running<D>>,
    to_start: Mutex<Vec<NewWatch<D>>>,
    wanted: Notify,
}

impl<D> Default for Watches<D> {
    fn default() -> Self {
        Self { running: Mutex::default(), to_start: Mutex::default(), wanted: Notify::new() }
    }
}

impl<D> Watches<D> {
    fn of(&self, kind: &Arc<Kind>) -> Watch<D> {
        let mut running = self.running.lock();
        let (watch, _) = running.entry(kind.clone()).or_insert_with(|| {
            let (watch, (handle, registration)) = (Watch::default(), AbortHandle::new_pair());
            self.to_start.lock().push((kind.clone(), watch.clone(), registration));
            self.wanted.notify_one();
            (watch, handle)
        });
        watch.clone()
    }
}

impl<R: Rules> Engine<R> {
    /// What the watch knows. `None` may only mean that the label was stripped or that the kind cannot be watched.
    pub async fn seen(&self, kind: &Arc<Kind>, id: &ObjectId) -> Option<Arc<Seen<R::Detail>>> {
        let (watch, key) = (self.watches.of(kind), ObjectKey::new(&id.namespace, &id.name));
        if watch.get(&key).is_none() {
            // `watch` holds the sender, so the channel cannot close.
            let _ = watch.state().wait_for(|state| state.lists > 0 || state.error.is_some()).await;
        }
        watch.get(&key).filter(|_| watch.state().borrow().error.is_none())
    }

    pub(super) fn is_watched(&self, kind: &Arc<Kind>) -> bool {
        self.watches.of(kind).state().borrow().error.is_none()
    }

    /// The object as the watch has it, if it is the one in the ledger.
    pub async fn seen_as_ours(&self, wanted: &Wanted) -> Option<Arc<Seen<R::Detail>>> {
        let uid = self.claims.ledger.get(wanted.key)?.applied.as_ref()?.uid.clone();
        self.seen(&wanted.kind, &wanted.id).await.filter(|seen| seen.uid == uid)
    }

    /// The object by a live read, if it is ours or inherited. No watch tells of its changes.
    pub async fn read(&self, wanted: &Wanted) -> Result<Option<Seen<R::Detail>>, ApplyError> {
        let record = self.claims.ledger.get(wanted.key);
        let applied = record.as_ref().and_then(|record| record.applied.as_ref());
        let live = self.target(&wanted.kind, &wanted.id).get().await?;
        let live = live.filter(|live| self.is_ours(wanted.key, applied, live) || self.rules.inherits(live));
        Ok(live.map(|live| self.summarize(&wanted.kind, &live)))
    }

    /// Takes note of what a call returned, ahead of the watch.
    pub(super) fn note(&self, kind: &Arc<Kind>, live: &Live) -> Arc<Seen<R::Detail>> {
        let seen = Arc::new(self.summarize(kind, live));
        self.watches.of(kind).record_shared(ObjectKey::of(live.meta()), Version::of(live.meta()), seen.clone());
        seen
    }

    fn summarize(&self, kind: &Kind, live: &Live) -> Seen<R::Detail> {
        Seen {
            uid: live.uid().to_owned(),
            fingerprint: self.rules.fingerprint(live),
            terminating: live.is_terminating(),
            detail: self.rules.detail(kind, live),
        }
    }

    pub(super) async fn keep_watching(&self) -> ! {
        let mut tasks = FuturesUnordered::new();
        let mut sweep = tokio::time::interval(DROP_UNUSED_EVERY);
        loop {
            tokio::select! {
                () = self.watches.wanted.notified() => {
                    for (kind, watch, registration) in self.watches.to_start.lock().drain(..) {
                        tasks.push(Abortable::new(self.follow(kind, watch), registration));
                    }
                }
                _ = sweep.tick() => self.drop_unused_watches(),
                Some(_) = tasks.next() => {}
            }
        }
    }

    async fn follow(&self, kind: Arc<Kind>, watch: Watch<R::Detail>) {
        let api = Api::<Live>::all_with(self.client.clone(), &kind.resource);
        let config = watcher::Config::default().labels(&format!("{MANAGED_LABEL}={}", R::LABEL)).page_size(PAGE);
        let changed = |key: &ObjectKey, old: Option<&Seen<_>>, new: Option<&Seen<_>>| {
            if old != new {
                self.wake_owners(kind.id(&key.namespace, &key.name).key(), None);
            }
        };
        watch.follow(api, config, |live| self.summarize(&kind, &live), changed).await
    }

    fn drop_unused_watches(&self) {
        let records = self.claims.ledger.all();
        let used: HashSet<_> = records.iter().map(|record| (&record.id.group, &record.id.kind)).collect();
        self.watches.running.lock().retain(|kind, (watch, handle)| {
            // The map and the watch's own task hold one reference each; any other is a reader waiting for it.
            let keep = used.contains(&(&kind.resource.group, &kind.resource.kind)) || Arc::strong_count(watch) > 2;
            if !keep {
                handle.abort();
            }
            keep
        });
    }
}
