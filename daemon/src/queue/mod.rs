//! A work queue: each key is handled by one task at a time, and once more if it was added meanwhile.

#[cfg(test)]
mod tests;
mod workers;

use crate::{errors::describe, retry::Backoff};
use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use std::{
    collections::{HashMap, HashSet, VecDeque},
    fmt::Display,
    hash::Hash,
    sync::Arc,
    time::Duration,
};
use tokio::sync::Notify;
use tokio_util::time::{DelayQueue, delay_queue};
use workers::Workers;

/// What a handler wants next for its key. An error is logged, and then treated as [`Next::Retry`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    /// Nothing, until the key is added again.
    Done,
    After(Duration),
    /// Again after a delay that grows with each retry in a row.
    Retry,
    /// As `Retry`, but no later than this.
    RetryWithin(Duration),
}

pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    keys: Mutex<Keys<K>>,
    added: Notify,
    retry_cap: Duration,
}

struct Keys<K> {
    order: VecDeque<K>,
    waiting: HashSet<K>,
    running: HashSet<K>,
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Clone + Eq + Hash + Display> Queue<K> {
    /// `retry_cap` is the longest wait between retries of one key.
    pub fn new(retry_cap: Duration) -> Self {
        let keys = Keys { order: VecDeque::new(), waiting: HashSet::new(), running: HashSet::new() };
        Self(Arc::new(Shared { keys: Mutex::new(keys), added: Notify::new(), retry_cap }))
    }

    pub fn add(&self, key: K) {
        let mut keys = self.0.keys.lock();
        if keys.waiting.insert(key.clone()) && !keys.running.contains(&key) {
            keys.order.push_back(key);
            self.0.added.notify_one();
        }
    }

    /// How many keys wait for a turn.
    pub fn waiting(&self) -> usize {
        self.0.keys.lock().waiting.len()
    }

    /// Handles keys, at most `concurrency` at once, until dropped. `what` names the kind of key in logs.
    pub async fn run<F>(&self, what: &'static str, concurrency: usize, handle: impl Fn(K) -> F) -> !
    where
        F: Future<Output = anyhow::Result<Next>>,
    {
        self.run_with_overflow(what, concurrency, concurrency, handle).await
    }

    /// As [`Queue::run`], but a handler that has run for a second no longer counts against `concurrency`, so that keys
    /// which hang do not hold up the rest. At most `ceiling` handlers run in all.
    pub async fn run_with_overflow<F>(
        &self,
        what: &'static str,
        concurrency: usize,
        ceiling: usize,
        handle: impl Fn(K) -> F,
    ) -> !
    where
        F: Future<Output = anyhow::Result<Next>>,
    {
        let mut tasks = FuturesUnordered::new();
        let mut workers = Workers::new(concurrency, ceiling);
        let mut timers = DelayQueue::<(K, bool)>::new();
        let mut timer_of = HashMap::<K, delay_queue::Key>::new();
        let mut failing = HashMap::<K, (Backoff, String)>::new();
        let (mut to_retry, mut retrying) = (VecDeque::<K>::new(), HashSet::<K>::new());
        loop {
            // A few retries queue like any key, so that a stream of new keys cannot starve them. The others take only
            // idle workers, so that keys which fail slowly cannot crowd out the rest.
            loop {
                while workers.has_room()
                    && let Some(key) = self.take()
                {
                    if let Some(timer) = timer_of.remove(&key) {
                        timers.remove(&timer);
                    }
                    workers.start(key.clone());
                    let task = handle(key.clone());
                    tasks.push(async { (key, task.await) });
                }
                if retrying.len() >= workers.share_for_retries() && !workers.has_room_to_spare() {
                    break;
                }
                let Some(key) = to_retry.pop_front() else { break };
                if failing.contains_key(&key) && !timer_of.contains_key(&key) && retrying.insert(key.clone()) {
                    self.add(key);
                }
            }
            tokio::select! {
                () = self.0.added.notified() => {}
                () = workers.overflow() => {}
                Some(due) = timers.next() => {
                    let (key, is_retry) = due.into_inner();
                    timer_of.remove(&key);
                    if is_retry { to_retry.push_back(key) } else { self.add(key) }
                }
                Some((key, result)) = tasks.next() => {
                    workers.finish(&key);
                    retrying.remove(&key);
                    let is_retry = matches!(result, Ok(Next::Retry) | Err(_));
                    if let Some(delay) = self.delay(what, &key, result, &mut failing) {
                        timer_of.insert(key.clone(), timers.insert((key.clone(), is_retry), delay));
                    }
                    self.finish(key);
                }
            }
        }
    }

    fn delay(
        &self,
        what: &str,
        key: &K,
        result: anyhow::Result<Next>,
        failing: &mut HashMap<K, (Backoff, String)>,
    ) -> Option<Duration> {
        /// The timer wheel panics on delays of years, and waking early is harmless.
        const LONGEST: Duration = Duration::from_secs(3600);
        let (mut backoff, mut logged) =
            failing.remove(key).unwrap_or_else(|| (Backoff::up_to(self.0.retry_cap), String::new()));
        let limit = match result {
            Ok(Next::Done) => return None,
            Ok(Next::After(delay)) => return Some(delay.min(LONGEST)),
            Ok(Next::Retry) => LONGEST,
            Ok(Next::RetryWithin(limit)) => limit,
            Err(error) => {
                let text = describe(error.as_ref());
                if text != logged {
                    tracing::warn!(what, %key, error = ?text, "failed; will retry");
                    logged = text;
                }
                LONGEST
            }
        };
        let delay = backoff.next_delay().min(limit);
        failing.insert(key.clone(), (backoff, logged));
        Some(delay)
    }

    fn take(&self) -> Option<K> {
        let mut keys = self.0.keys.lock();
        let key = keys.order.pop_front()?;
        keys.waiting.remove(&key);
        keys.running.insert(key.clone());
        Some(key)
    }

    fn finish(&self, key: K) {
        let mut keys = self.0.keys.lock();
        keys.running.remove(&key);
        if keys.waiting.contains(&key) {
            keys.order.push_back(key);
        }
    }
}
