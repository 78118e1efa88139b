//! Writing roles and bindings. This has a queue of its own, because a write can hang and no revocation may wait for it.

use super::{events, jobs::Jobs, outcome::ObjectState, rules::Grants, specs::Specs};
use crate::{
    Context,
    apply::{ApplyError, Change, Claimed, Drift, Engine, Holder},
};
use futures::{StreamExt, stream};
use lanyard_api::markers::MANAGED_LABEL;
use lanyard_daemon::{Next, Queue};
use std::{sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

const OBJECTS_AT_ONCE: usize = 16;
/// How long the writes under way may take to finish once they are told to stop. A write that was dropped half-way may
/// still land. The watch then shows it, and it is taken away again.
const STOP_WITHIN: Duration = Duration::from_millis(250);

pub struct Granter<'a> {
    pub context: &'a Context,
    pub engine: &'a Engine<Grants>,
    pub specs: &'a Specs,
    pub jobs: &'a Jobs,
    pub to_enforce: &'a Queue<Holder>,
}

impl Granter<'_> {
    pub async fn grant(&self, name: String) -> anyhow::Result<Next> {
        let Some(attempt) = self.jobs.start(&name) else { return Ok(Next::Done) };
        let stopped = async {
            attempt.stop.cancelled().await;
            tokio::time::sleep(STOP_WITHIN).await;
        };
        tokio::select! {
            () = self.write_all(&name, &attempt.objects, &attempt.stop) => {}
            () = stopped => {}
        }
        self.to_enforce.add(Holder::owner(&name));
        let is_unfinished = attempt.stop.is_cancelled() || self.jobs.has_failures(&name);
        Ok(if is_unfinished { Next::Retry } else { Next::Done })
    }

    async fn write_all(&self, name: &str, objects: &[Arc<Claimed>], stop: &CancellationToken) {
        // Nothing is granted that could not be expired, after a restart, without the hub.
        if let Err(error) = self.specs.save(name).await {
            let failure = ObjectState::from(ApplyError::Ledger(error));
            for claimed in objects {
                self.jobs.record_result(claimed, Err(failure.clone()));
            }
            return;
        }
        let writes = stream::iter(objects).for_each_concurrent(OBJECTS_AT_ONCE, |claimed| async move {
            if !stop.is_cancelled() {
                self.jobs.record_result(claimed, self.write(claimed).await);
            }
        });
        writes.await;
        // The next pass saves again, and reports it if that fails. It cannot wait long, though, and this can.
        let _ = stop.run_until_cancelled(self.engine.claims().save_applied(name)).await;
    }

    async fn write(&self, claimed: &Claimed) -> Result<(), ObjectState> {
        let (change, _) = self.engine.converge(claimed).await?;
        events::record_change(self.context, claimed, &change);
        if change == Change::None && self.engine.drift(claimed.owner(), claimed.wanted()) == Drift::Differs {
            let why = format!("the agent cannot watch it: does something on the member remove {MANAGED_LABEL}?");
            return Err(ObjectState::Failed(why));
        }
        Ok(())
    }
}
