//! A lock for each object, because two owners may list the same one.

use crate::ledger::Digest;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};
use tokio::sync::OwnedMutexGuard;

#[derive(Default)]
pub struct ObjectLocks(Mutex<HashMap<Digest, Weak<tokio::sync::Mutex<()>>>>);

impl ObjectLocks {
    pub async fn lock(&self, key: Digest) -> OwnedMutexGuard<()> {
        self.find_or_make(key).lock_owned().await
    }

    fn find_or_make(&self, key: Digest) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.0.lock();
        if let Some(lock) = locks.get(&key).and_then(Weak::upgrade) {
            return lock;
        }
        // Locks that nobody uses are dropped before the map would grow.
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.upgrade().is_some());
        }
        let lock = Arc::default();
        locks.insert(key, Arc::downgrade(&lock));
        lock
    }
}
