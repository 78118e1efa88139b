//! Counting how often each object has been repaired.

use crate::ledger::Digest;
use lanyard_daemon::metrics;
use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family};
use std::{collections::HashMap, sync::LazyLock, time::Duration};
use tokio::time::Instant;

/// A workload that needs more repairs than this is in a fight with a controller, which writing faster cannot win.
const REPAIRS_PER_WINDOW: u32 = 10;
const WINDOW: Duration = Duration::from_secs(30);

static REPAIRS: LazyLock<Family<[(&str, &str); 1], Counter>> =
    LazyLock::new(|| metrics::register("drift_repairs", "Objects put back after someone changed or deleted them"));

pub struct Repairs {
    recent: Mutex<HashMap<Digest, Window>>,
    total: Counter,
}

struct Window {
    opened: Instant,
    repairs: u32,
}

impl Repairs {
    pub fn new(domain: &'static str) -> Self {
        Self { recent: Mutex::default(), total: REPAIRS.get_or_create(&[("domain", domain)]).clone() }
    }

    pub fn count(&self, key: Digest) {
        self.total.inc();
        let mut recent = self.recent.lock();
        recent.retain(|_, window| window.opened.elapsed() < WINDOW);
        recent.entry(key).or_insert(Window { opened: Instant::now(), repairs: 0 }).repairs += 1;
    }

    pub fn too_many(&self, key: Digest) -> bool {
        let recent = self.recent.lock();
        recent.get(&key).is_some_and(|window| window.repairs >= REPAIRS_PER_WINDOW && window.opened.elapsed() < WINDOW)
    }
}

#[tokio::test(start_paused = true)]
async fn a_contested_object_is_paused_until_its_window_ends() {
    let (repairs, contested, other) = (Repairs::new("test"), Digest::of(["a"]), Digest::of(["b"]));
    for _ in 0..REPAIRS_PER_WINDOW {
        assert!(!repairs.too_many(contested));
        repairs.count(contested);
    }
    assert!(repairs.too_many(contested));
    assert!(!repairs.too_many(other));
    tokio::time::advance(WINDOW).await;
    assert!(!repairs.too_many(contested));
}
