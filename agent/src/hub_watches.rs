//! The watches through which the agent hears of changes on the hub.

use lanyard_daemon::cache::WatchState;
use parking_lot::Mutex;
use std::{collections::BTreeMap, time::Duration};
use tokio::sync::watch;

#[derive(Default)]
pub struct HubWatches(Mutex<BTreeMap<&'static str, watch::Receiver<WatchState>>>);

impl HubWatches {
    /// Replaces an earlier watch of the same kind.
    pub fn track(&self, kind: &'static str, state: watch::Receiver<WatchState>) {
        self.0.lock().insert(kind, state);
    }

    /// Names the watches that have been down for at least `tolerance`, each with its cause.
    pub fn failure(&self, tolerance: Duration) -> Option<String> {
        let mut watches = self.0.lock();
        // The agent has stopped watching a kind whose cache is gone.
        watches.retain(|_, state| state.has_changed().is_ok());
        let mut failing = Vec::new();
        for (kind, state) in watches.iter() {
            let state = state.borrow();
            if state.down_since.is_some_and(|since| since.elapsed() >= tolerance) {
                failing.push(format!("{kind}: {}", state.error.as_deref().unwrap_or("the list is not complete yet")));
            }
        }
        if failing.is_empty() {
            return None;
        }
        Some(format!("the agent is not hearing of changes on the hub: {}", failing.join("; ")))
    }
}

#[test]
fn only_a_current_watch_that_stays_down_is_a_failure() {
    let (watches, minute) = (HubWatches::default(), Duration::from_secs(60));
    let down = WatchState { lists: 1, error: Some("forbidden".into()), down_since: Some(tokio::time::Instant::now()) };
    let (first, second) = (watch::Sender::new(down.clone()), watch::Sender::new(WatchState::default()));
    watches.track("Works", first.subscribe());
    assert_eq!(watches.failure(minute), None);
    assert!(watches.failure(Duration::ZERO).unwrap().ends_with("on the hub: Works: forbidden"));

    watches.track("Works", second.subscribe());
    assert_eq!(watches.failure(Duration::ZERO), None);
    second.send_replace(down);
    drop(second);
    assert_eq!(watches.failure(Duration::ZERO), None);
}
