//! Counts a queue's running handlers, and says whether another may start.

use std::{collections::HashMap, hash::Hash, time::Duration};
use tokio::time::{Instant, sleep_until};

/// A handler that takes this long is waiting for something, and costs the API server little.
const SLOW_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Workers<K> {
    concurrency: usize,
    ceiling: usize,
    /// When each handler that counts against `concurrency` started.
    counted: HashMap<K, Instant>,
    /// All handlers, the slow ones too.
    running: usize,
}

impl<K: Eq + Hash> Workers<K> {
    pub fn new(concurrency: usize, ceiling: usize) -> Self {
        Self { concurrency, ceiling, counted: HashMap::new(), running: 0 }
    }

    pub fn start(&mut self, key: K) {
        self.counted.insert(key, Instant::now());
        self.running += 1;
    }

    pub fn finish(&mut self, key: &K) {
        self.counted.remove(key);
        self.running -= 1;
    }

    pub fn has_room(&self) -> bool {
        self.counted.len() < self.concurrency && self.running < self.ceiling
    }

    /// Whether one more handler would still leave a quarter of the workers for new keys.
    pub fn has_room_to_spare(&self) -> bool {
        self.counted.len() < three_quarters(self.concurrency) && self.running < three_quarters(self.ceiling)
    }

    /// How many retries get a turn however busy the queue is.
    pub fn share_for_retries(&self) -> usize {
        (self.concurrency / 8).max(4).min(three_quarters(self.concurrency))
    }

    /// Resolves once a handler has become slow, and stops counting it.
    pub async fn overflow(&mut self) {
        let oldest = if self.ceiling > self.concurrency { self.counted.values().min().copied() } else { None };
        let Some(oldest) = oldest else { return std::future::pending().await };
        sleep_until(oldest + SLOW_AFTER).await;
        self.counted.retain(|_, started| started.elapsed() < SLOW_AFTER);
    }
}

fn three_quarters(workers: usize) -> usize {
    (workers - workers.div_ceil(4)).max(1)
}
