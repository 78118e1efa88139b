//! The agent's durable memory on the member: a map whose entries are packed into pages, so that many share one write.

mod digest;
mod page;
#[cfg(test)]
mod tests;

pub use digest::Digest;

use kube::Client;
use lanyard_daemon::{errors::describe, retry::Backoff};
use page::{Book, Stored};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};
use tokio::sync::Notify;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long a change that nobody waits for may stay in memory, gathering company.
const LINGER: Duration = Duration::from_millis(250);
/// How long a change waits for its page to fill while other changes are being saved, as they are in a backlog.
const GATHER: Duration = Duration::from_millis(80);

pub trait Entry: Clone + PartialEq + Serialize + DeserializeOwned {
    /// Keeps a page well below the 1 MiB that a Secret may hold.
    const PER_PAGE: usize;

    fn key(&self) -> Digest;
}

/// How soon a change must be on the member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Now,
    /// In a backlog, it waits a little for other changes to share the write.
    MayShareWrite,
}

pub struct Ledger<E> {
    book: Book,
    state: Mutex<Pages<E>>,
    changed: Notify,
    /// A page has filled, or was written.
    advanced: Notify,
    /// Has a token for each save under way that may share a write.
    sharing: TaskTracker,
}

struct Pages<E> {
    page_of: HashMap<Digest, u32>,
    pages: BTreeMap<u32, Page<E>>,
    with_room: BTreeSet<u32>,
    dirty: BTreeSet<u32>,
    /// Removals that are not on the member yet, by page and revision.
    removed: Vec<(Digest, u32, u64)>,
}

struct Page<E> {
    /// Each with the revision at which it last changed.
    entries: Vec<(Digest, u64, Arc<E>)>,
    revision: u64,
    saved: u64,
    /// Held while writing. Whoever queues behind a write finds its own change saved by the next.
    stored: Arc<tokio::sync::Mutex<Stored>>,
}

impl<E> Page<E> {
    fn new(stored: Stored) -> Self {
        Self { entries: Vec::new(), revision: 0, saved: 0, stored: Arc::new(stored.into()) }
    }
}

impl<E: Entry> Ledger<E> {
    /// Waits until the member has listed the whole book. A page that cannot be read costs only its own entries.
    pub async fn open(client: Client, namespace: &str, name: &'static str) -> Self {
        let book = Book::new(client, namespace, name);
        let mut backoff = Backoff::default();
        loop {
            let mut state = Pages {
                page_of: HashMap::new(),
                pages: BTreeMap::new(),
                with_room: BTreeSet::new(),
                dirty: BTreeSet::new(),
                removed: Vec::new(),
            };
            match book.read(|number, stored, entries| state.load(number, stored, entries)).await {
                Ok(()) => {
                    let (changed, advanced) = (Notify::new(), Notify::new());
                    return Self { book, state: Mutex::new(state), changed, advanced, sharing: TaskTracker::new() };
                }
                Err(error) => tracing::error!(book = name, error = ?describe(&error), "cannot read the ledger"),
            }
            backoff.wait().await;
        }
    }

    pub fn get(&self, key: Digest) -> Option<Arc<E>> {
        self.state.lock().find(key).map(|(_, _, entry)| entry.clone())
    }

    pub fn all(&self) -> Vec<Arc<E>> {
        self.state.lock().pages.values().flat_map(|page| &page.entries).map(|(_, _, entry)| entry.clone()).collect()
    }

    /// Changes memory at once and the member soon; [`Ledger::save`] waits for that.
    pub fn put(&self, entry: E) {
        let key = entry.key();
        let state = &mut *self.state.lock();
        if state.find(key).is_some_and(|(_, _, old)| **old == entry) {
            return;
        }
        let next_page = state.pages.last_key_value().map_or(0, |(number, _)| number + 1);
        let number = *state.page_of.entry(key).or_insert_with(|| state.with_room.first().copied().unwrap_or(next_page));
        self.edit(state, number, |page| {
            page.entries.retain(|(other, ..)| *other != key);
            page.entries.push((key, page.revision, Arc::new(entry)));
        });
    }

    pub fn remove(&self, key: Digest) {
        let state = &mut *self.state.lock();
        if let Some(number) = state.page_of.remove(&key) {
            let revision = self.edit(state, number, |page| page.entries.retain(|(other, ..)| *other != key));
            state.removed.push((key, number, revision));
        }
    }

    fn edit(&self, state: &mut Pages<E>, number: u32, edit: impl FnOnce(&mut Page<E>)) -> u64 {
        let page = state.pages.entry(number).or_insert_with(|| Page::new(Stored::Absent));
        page.revision += 1;
        edit(page);
        if page.entries.len() < E::PER_PAGE {
            state.with_room.insert(number);
        } else if state.with_room.remove(&number) {
            self.advanced.notify_waiters();
        }
        state.dirty.insert(number);
        self.changed.notify_one();
        page.revision
    }

    /// Returns once this entry as it is now, or its removal, is on the member.
    pub async fn save(&self, key: Digest, urgency: Urgency) -> kube::Result<()> {
        let token = (urgency == Urgency::MayShareWrite).then(|| self.sharing.token());
        let is_in_backlog = token.is_some() && self.sharing.len() > 1;
        let changes: Vec<_> = {
            let state = self.state.lock();
            let removals = state.removed.iter().filter(|(other, ..)| *other == key).map(|(_, page, at)| (*page, *at));
            removals.chain(state.page_of.get(&key).copied().zip(state.find(key).map(|(_, at, _)| *at))).collect()
        };
        for (number, revision) in changes {
            if is_in_backlog {
                let _ = tokio::time::timeout(GATHER, self.gather(number, revision)).await;
            }
            self.save_page(number, revision).await?;
        }
        Ok(())
    }

    /// Returns once waiting can add nothing to the write of this revision.
    async fn gather(&self, number: u32, revision: u64) {
        let is_filling = |page: &Page<E>| page.saved < revision && (1..E::PER_PAGE).contains(&page.entries.len());
        loop {
            let advanced = self.advanced.notified();
            if !self.state.lock().pages.get(&number).is_some_and(is_filling) {
                return;
            }
            advanced.await;
        }
    }

    /// Returns once every change so far, removals too, is on the member.
    async fn save_all(&self) -> kube::Result<()> {
        let dirty: Vec<_> = {
            let state = self.state.lock();
            state.dirty.iter().filter_map(|number| Some((*number, state.pages.get(number)?.revision))).collect()
        };
        let mut outcome = Ok(());
        for (number, revision) in dirty {
            outcome = self.save_page(number, revision).await.and(outcome);
        }
        outcome
    }

    /// Saves the changes that nobody waits for, and returns once it has saved the last after `stopping` is cancelled.
    pub async fn keep_saved(&self, stopping: &CancellationToken) {
        stopping.run_until_cancelled(self.save_lingering()).await;
        // If this fails, the next start reads these objects again.
        let _ = self.save_all().await;
    }

    async fn save_lingering(&self) -> ! {
        loop {
            self.changed.notified().await;
            tokio::time::sleep(LINGER).await;
            let mut backoff = Backoff::default();
            while let Err(error) = self.save_all().await {
                tracing::warn!(error = ?describe(&error), "cannot write the ledger; will retry");
                backoff.wait().await;
            }
        }
    }

    async fn save_page(&self, number: u32, revision: u64) -> kube::Result<()> {
        let unsaved = |page: &&Page<E>| page.saved < revision;
        let Some(lock) = self.state.lock().pages.get(&number).filter(unsaved).map(|page| page.stored.clone()) else {
            return Ok(());
        };
        let mut stored = lock.lock().await;
        let snapshot =
            self.state.lock().pages.get(&number).filter(unsaved).map(|page| {
                (page.revision, page.entries.iter().map(|(_, _, entry)| entry.clone()).collect::<Vec<_>>())
            });
        let Some((written, entries)) = snapshot else { return Ok(()) };
        self.book.write(number, &mut stored, &entries).await?;
        let state = &mut *self.state.lock();
        state.removed.retain(|(_, page, revision)| *page != number || *revision > written);
        if let Some(page) = state.pages.get_mut(&number) {
            page.saved = written;
            if page.revision == written {
                state.dirty.remove(&number);
            }
        }
        self.advanced.notify_waiters();
        Ok(())
    }
}

impl<E: Entry> Pages<E> {
    fn find(&self, key: Digest) -> Option<&(Digest, u64, Arc<E>)> {
        self.pages.get(self.page_of.get(&key)?)?.entries.iter().find(|(other, ..)| *other == key)
    }

    fn load(&mut self, number: u32, stored: Stored, entries: Option<Vec<E>>) {
        let mut page = Page::new(stored);
        let Some(entries) = entries else {
            // It never counts as having room, so it is never written: a person or a later release may yet read it.
            self.pages.insert(number, page);
            return;
        };
        for entry in entries {
            let key = entry.key();
            // An entry that was removed and made anew just before a crash can stand on two pages. Either copy is one
            // that the agent once held; the other must go, or it would outlive a later removal.
            if self.page_of.contains_key(&key) {
                page.revision = 1;
                self.dirty.insert(number);
                self.removed.push((key, number, 1));
                continue;
            }
            self.page_of.insert(key, number);
            page.entries.push((key, 0, Arc::new(entry)));
        }
        if page.entries.len() < E::PER_PAGE {
            self.with_room.insert(number);
        }
        self.pages.insert(number, page);
    }
}
