//! Writing to the hub: each permission's finalizer and status. Nothing here calls the member.

use super::{hub::Hub, outcome::Outcome, specs::Specs};
use lanyard_api::markers::AGENT_FINALIZER;
use lanyard_daemon::{Next, Queue, write};
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc};

pub struct Reporter<'a> {
    hub: &'a Hub<'a>,
    specs: &'a Specs,
    to_report: &'a Queue<String>,
    outcomes: Mutex<HashMap<String, Arc<Outcome>>>,
}

impl<'a> Reporter<'a> {
    pub fn new(hub: &'a Hub<'a>, specs: &'a Specs, to_report: &'a Queue<String>) -> Self {
        Self { hub, specs, to_report, outcomes: Mutex::default() }
    }

    pub fn publish(&self, name: &str, outcome: Option<Outcome>) {
        match outcome {
            Some(outcome) => self.outcomes.lock().insert(name.to_owned(), Arc::new(outcome)),
            None => self.outcomes.lock().remove(name),
        };
        self.to_report.add(name.to_owned());
    }

    pub async fn report(&self, name: String) -> anyhow::Result<Next> {
        let Some(permission) = self.hub.get(&name) else {
            let needs_asking = self.hub.is_synced() && self.specs.contains(&name);
            let is_settled = !needs_asking || self.hub.confirm_gone(&name).await?;
            return Ok(if is_settled { Next::Done } else { Next::Retry });
        };
        if !permission.is_deleted && !permission.has_our_finalizer() {
            write::add_finalizer(&self.hub.api, &permission.meta, AGENT_FINALIZER).await?;
            return Ok(Next::Done);
        }
        let outcome = self.outcomes.lock().get(&name).cloned();
        let Some(outcome) = outcome.filter(|outcome| outcome.owner == permission.owner) else { return Ok(Next::Done) };
        if outcome.is_cleared() && permission.has_our_finalizer() {
            write::remove_finalizer(&self.hub.api, &permission.meta, AGENT_FINALIZER).await?;
            return Ok(Next::Done);
        }
        let status = outcome.status(&permission.status);
        if status != permission.status
            && let Some(written) = write::status(&self.hub.api, &permission.meta, &status).await?
        {
            self.hub.insert_own_write(written);
        }
        Ok(Next::Done)
    }
}
