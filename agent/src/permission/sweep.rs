//! Deleting leftovers: grants that Lanyard once made and that no permission wants, as a backup tool restores them.

use super::{outcome::Unrevoked, revoke::Revoker, rules::Grants};
use crate::{
    Context,
    apply::{Engine, Holder},
};
use lanyard_daemon::{Next, Queue};
use parking_lot::Mutex;
use std::collections::HashSet;

/// Whether leftovers keep revocations from being confirmed. Any of them may once have been any permission's.
pub enum Leftovers {
    None,
    BeingDeleted,
    Unrevoked(Vec<Unrevoked>),
}

pub struct Sweeper<'a> {
    context: &'a Context,
    engine: &'a Engine<Grants>,
    to_enforce: &'a Queue<Holder>,
    state: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The permissions that have yet to claim their objects since the agent started; `None` until they are known.
    /// A grant that the ledger has lost would look like a leftover before that.
    unclaimed: Option<HashSet<String>>,
    is_sweeping: bool,
    unrevoked: Vec<Unrevoked>,
}

impl<'a> Sweeper<'a> {
    pub fn new(context: &'a Context, engine: &'a Engine<Grants>, to_enforce: &'a Queue<Holder>) -> Self {
        Self { context, engine, to_enforce, state: Mutex::default() }
    }

    /// Nothing is swept until each of these permissions has had another pass.
    pub fn start_after(&self, names: HashSet<String>) {
        for name in &names {
            self.to_enforce.add(Holder::owner(name));
        }
        self.state.lock().unclaimed = Some(names);
        self.to_enforce.add(Holder::Nobody);
    }

    pub fn note_claimed(&self, name: &str) {
        if let Some(unclaimed) = &mut self.state.lock().unclaimed
            && unclaimed.remove(name)
            && unclaimed.is_empty()
        {
            self.to_enforce.add(Holder::Nobody);
        }
    }

    pub fn leftovers(&self) -> Leftovers {
        let state = self.state.lock();
        if !state.unrevoked.is_empty() {
            Leftovers::Unrevoked(state.unrevoked.clone())
        } else if state.is_sweeping || !self.engine.leftovers().is_empty() {
            Leftovers::BeingDeleted
        } else {
            Leftovers::None
        }
    }

    /// Calls `on_change` if the permissions' reports are now out of date.
    pub async fn sweep(&self, on_change: impl Fn()) -> Next {
        self.engine.first_lists().await;
        if !self.state.lock().unclaimed.as_ref().is_some_and(HashSet::is_empty) {
            return Next::Done;
        }
        self.state.lock().is_sweeping = true;
        let revoker = Revoker::new(self.context, self.engine);
        let unrevoked = revoker.run(revoker.delete_leftovers()).await;

        let mut state = self.state.lock();
        if state.unrevoked != unrevoked {
            for Unrevoked { id, why } in &unrevoked {
                tracing::error!(object = ?id.to_string(), error = ?why, "cannot revoke a grant that nothing wants");
            }
            on_change();
        }
        state.is_sweeping = false;
        state.unrevoked = unrevoked;
        if state.unrevoked.is_empty() { Next::Done } else { Next::Retry }
    }
}
