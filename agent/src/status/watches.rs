//! The watches through which the agent hears of changes on the hub.

use lanyard_daemon::mirror::WatchState;
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub struct HubWatches(Mutex<Vec<(&'static str, watch::Receiver<WatchState>)>>);

impl HubWatches {
    pub fn track(&self, kind: &'static str, state: watch::Receiver<WatchState>) {
        self.0.lock().push((kind, state));
    }
}
