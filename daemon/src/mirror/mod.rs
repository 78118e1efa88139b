//! A local copy of what a watch sees, reduced to the part that its reader needs.

use crate::{
    errors::describe,
    read::{self, Guarded},
    retry::Backoff,
};
use futures::StreamExt;
use kube::{
    Api, Resource,
    api::ObjectMeta,
    runtime::watcher::{self, Event},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt::{self, Debug},
    sync::Arc,
    time::Duration,
};
use tokio::{sync::watch, time::Instant};

/// Longer than any call may take, so a response never outlives the memory of a deletion that overtook it.
const REMEMBER_DELETIONS: Duration = Duration::from_secs(60);

/// The namespace is empty for a cluster-scoped object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn cluster_scoped(name: &str) -> Self {
        Self::new("", name)
    }

    pub fn of(meta: &ObjectMeta) -> Self {
        Self::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

/// A resourceVersion as a number; 0, which never counts as stale, where a server uses something else.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Version(u64);

impl Version {
    pub fn of(meta: &ObjectMeta) -> Self {
        Self(meta.resource_version.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0))
    }

    fn is_covered_by(self, known: Self) -> bool {
        self.0 != 0 && self <= known
    }
}

/// How the watch behind a mirror is doing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WatchState {
    /// How many complete lists it has seen. With none, absence from the mirror means nothing.
    pub lists: u64,
    /// Why the watch is down, if it is.
    pub error: Option<String>,
}

pub struct Mirror<V> {
    items: Mutex<Items<V>>,
    state: watch::Sender<WatchState>,
}

struct Items<V> {
    live: BTreeMap<ObjectKey, (Version, Arc<V>)>,
    deleted: HashMap<ObjectKey, (Version, Instant)>,
    swept: Instant,
}

impl<V> Default for Mirror<V> {
    fn default() -> Self {
        let items = Items { live: BTreeMap::new(), deleted: HashMap::new(), swept: Instant::now() };
        Self { items: Mutex::new(items), state: watch::Sender::default() }
    }
}

impl<V> Mirror<V> {
    pub fn get(&self, key: &ObjectKey) -> Option<Arc<V>> {
        self.items.lock().live.get(key).map(|(_, value)| value.clone())
    }

    /// Everything, in order of namespace and name.
    pub fn all(&self) -> Vec<(ObjectKey, Arc<V>)> {
        self.items.lock().live.iter().map(|(key, (_, value))| (key.clone(), value.clone())).collect()
    }

    /// Holds the mirror's lock while it looks, so `test` must be quick and must not use the mirror.
    pub fn any(&self, mut test: impl FnMut(&ObjectKey, &V) -> bool) -> bool {
        self.items.lock().live.iter().any(|(key, (_, value))| test(key, value))
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<(ObjectKey, Arc<V>)> {
        let items = self.items.lock();
        let within =
            items.live.range(ObjectKey::new(namespace, "")..).take_while(|(key, _)| key.namespace == namespace);
        within.map(|(key, (_, value))| (key.clone(), value.clone())).collect()
    }

    pub fn state(&self) -> watch::Receiver<WatchState> {
        self.state.subscribe()
    }

    pub fn is_synced(&self) -> bool {
        self.state.borrow().lists > 0
    }

    /// Resolves once one complete list has been seen.
    pub async fn synced(&self) {
        // `self` holds the sender, so the channel cannot close.
        let _ = self.state().wait_for(|state| state.lists > 0).await;
    }

    /// Stores what a call just returned, so that its caller does not act on the older copy before the watch catches
    /// up. The watch then skips that version and all before it, so `changed` is not called for them: the caller must act
    /// on anything else that the answer shows to have changed.
    pub fn record(&self, key: ObjectKey, version: Version, value: V) {
        self.record_shared(key, version, Arc::new(value));
    }

    pub fn record_shared(&self, key: ObjectKey, version: Version, value: Arc<V>) {
        self.advance(&key, version, Some(value));
    }

    /// Lists and watches until dropped. `changed` gets the key, the old value and the new one, after the mirror has
    /// been updated, and also for objects that came, changed or went while the watch was down.
    pub async fn follow<K>(
        &self,
        api: Api<K>,
        config: watcher::Config,
        reduce: impl Fn(K) -> V,
        changed: impl Fn(&ObjectKey, Option<&V>, Option<&V>),
    ) -> !
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let api = read::guarded(&api);
        let mut backoff = Backoff::default();
        loop {
            let started = Instant::now();
            // Every error leads to a new list: a server restored from a backup would accept a watch from a
            // resourceVersion that it has yet to reach, and stay silent.
            let mut events = watcher::watcher(api.clone(), config.clone()).boxed();
            let (mut unlisted, mut undecodable) = (HashSet::new(), HashSet::new());
            let mut listed_before = HashMap::new();
            let error = loop {
                match events.next().await {
                    Some(Ok(Event::Init)) => {
                        let mut items = self.items.lock();
                        items.deleted.clear();
                        listed_before = items.live.iter().map(|(key, (version, _))| (key.clone(), *version)).collect();
                        unlisted = listed_before.keys().cloned().collect();
                    }
                    // It keeps its last known state: an object that does not decode is not a missing one.
                    Some(Ok(
                        Event::InitApply(Guarded::Undecodable(object)) | Event::Apply(Guarded::Undecodable(object)),
                    )) => {
                        let key = ObjectKey::of(&object.metadata);
                        if undecodable.insert(key.clone()) {
                            tracing::warn!(watch = api.resource_url(), object = ?key.to_string(), "cannot decode; ignoring it");
                        }
                        unlisted.remove(&key);
                    }
                    Some(Ok(Event::InitApply(Guarded::Decoded(object)))) => {
                        let (key, version) = (ObjectKey::of(object.meta()), Version::of(object.meta()));
                        unlisted.remove(&key);
                        let new = Arc::new(reduce(object));
                        let old = self.relist(&key, listed_before.get(&key).copied(), Some((version, new)));
                        changed(&key, old.as_deref(), self.get(&key).as_deref());
                    }
                    Some(Ok(Event::InitDone)) => {
                        for key in std::mem::take(&mut unlisted) {
                            let old = self.relist(&key, listed_before.get(&key).copied(), None);
                            changed(&key, old.as_deref(), self.get(&key).as_deref());
                        }
                        listed_before = HashMap::new();
                        self.state.send_modify(|state| {
                            state.lists += 1;
                            if state.error.take().is_some() {
                                tracing::info!(watch = api.resource_url(), "the watch is back");
                            }
                        });
                    }
                    Some(Ok(Event::Apply(Guarded::Decoded(object)))) => {
                        let (key, version) = (ObjectKey::of(object.meta()), Version::of(object.meta()));
                        if !self.items.lock().knows(&key, version) {
                            let new = Arc::new(reduce(object));
                            if let Some(old) = self.advance(&key, version, Some(new.clone())) {
                                changed(&key, old.as_deref(), Some(&new));
                            }
                        }
                    }
                    Some(Ok(Event::Delete(object))) => {
                        let key = ObjectKey::of(object.meta());
                        if let Some(old) = self.advance(&key, Version::of(object.meta()), None) {
                            changed(&key, old.as_deref(), None);
                        }
                    }
                    Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => break None,
                    Some(Err(error)) => break Some(describe(std::error::Error::source(&error).unwrap_or(&error))),
                    None => break None,
                }
            };
            drop(events);
            if let Some(error) = error {
                self.state.send_modify(|state| {
                    if state.error.is_none() {
                        tracing::warn!(watch = api.resource_url(), ?error, "the watch is down; retrying");
                    }
                    state.error = Some(error);
                });
            }
            if started.elapsed() > Duration::from_secs(30) {
                backoff = Backoff::default();
            }
            backoff.wait().await;
        }
    }

    /// Applies a change unless a later one is known. Returns the old value if it did.
    fn advance(&self, key: &ObjectKey, version: Version, new: Option<Arc<V>>) -> Option<Option<Arc<V>>> {
        let mut items = self.items.lock();
        let old = match new {
            Some(_) if items.knows(key, version) => return None,
            Some(new) => items.live.insert(key.clone(), (version, new)),
            None if items.live.get(key).is_some_and(|(known, _)| version.0 != 0 && version < *known) => return None,
            None => {
                let now = Instant::now();
                if now - items.swept > REMEMBER_DELETIONS {
                    items.deleted.retain(|_, (_, at)| now - *at < REMEMBER_DELETIONS);
                    items.swept = now;
                }
                items.deleted.insert(key.clone(), (version, now));
                items.live.remove(key)
            }
        };
        Some(old.map(|(_, value)| value))
    }

    /// Takes a list's word even if it goes back in time, unless the entry was recorded while the list was under way.
    fn relist(&self, key: &ObjectKey, before: Option<Version>, new: Option<(Version, Arc<V>)>) -> Option<Arc<V>> {
        let mut items = self.items.lock();
        if let Some((known, value)) = items.live.get(key)
            && Some(*known) != before
            && new.as_ref().is_some_and(|(listed, _)| listed.is_covered_by(*known))
        {
            return Some(value.clone());
        }
        let old = match new {
            Some(new) => items.live.insert(key.clone(), new),
            None => items.live.remove(key),
        };
        old.map(|(_, value)| value)
    }
}

impl<V> Items<V> {
    fn knows(&self, key: &ObjectKey, version: Version) -> bool {
        self.live.get(key).is_some_and(|(known, _)| version.is_covered_by(*known))
            || self.deleted.get(key).is_some_and(|(known, _)| version.is_covered_by(*known))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_news_never_overwrites_newer() {
        let (mirror, key) = (Mirror::default(), ObjectKey::new("ns", "a"));
        mirror.record(key.clone(), Version(5), "written");
        assert!(mirror.advance(&key, Version(4), Some(Arc::new("late event"))).is_none());
        assert!(mirror.advance(&key, Version(3), None).is_none());
        assert_eq!(mirror.get(&key).as_deref(), Some(&"written"));

        mirror.advance(&key, Version(7), None);
        mirror.record(key.clone(), Version(6), "late response");
        assert_eq!(mirror.get(&key), None);
    }

    #[test]
    fn a_list_from_a_restored_server_wins() {
        let (mirror, key) = (Mirror::default(), ObjectKey::new("ns", "a"));
        mirror.record(key.clone(), Version(900), "before the restore");
        mirror.relist(&key, Some(Version(900)), Some((Version(2), Arc::new("restored"))));
        assert_eq!(mirror.get(&key).as_deref(), Some(&"restored"));
    }
}
