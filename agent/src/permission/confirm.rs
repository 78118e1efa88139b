//! The end of a pass: what may be confirmed to the hub, and when.

use super::{
    hub::OnHub,
    member::MemberCaches,
    outcome::{Findings, ObjectState, Outcome},
    patience::Patience,
    report::Reporter,
    rules::Grants,
    schedule::Schedule,
    specs::Specs,
    sweep::{Leftovers, Sweeper},
};
use crate::apply::Engine;
use lanyard_daemon::errors::describe;
use parking_lot::Mutex;
use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};
use tokio::time::timeout;

/// How long a pass waits for the ledger.
pub const LEDGER_WAIT: Duration = Duration::from_secs(1);
/// Most grants are written sooner than this, so most changes cost the hub one report and not two.
const REPORT_PENDING_AFTER: Duration = Duration::from_secs(2);
const REPORT_PROGRESS_EVERY: Duration = Duration::from_secs(10);
const REPORT_OBSTACLE_AFTER: Duration = Duration::from_secs(10);

pub struct Confirmer<'a> {
    pub member: &'a MemberCaches,
    pub engine: &'a Engine<Grants>,
    pub specs: &'a Specs,
    pub sweeper: &'a Sweeper<'a>,
    pub reporter: &'a Reporter<'a>,
    pub waits: Mutex<HashMap<String, Waits>>,
}

/// What a permission's report is being held back for, from one pass to the next.
#[derive(Default)]
pub struct Waits {
    for_grants: Patience,
    for_obstacle: Patience,
}

/// Why nothing can be confirmed, as a clause that follows "while".
enum Obstacle {
    Passing(String),
    Failure(String),
}

impl Confirmer<'_> {
    /// Hands the findings to the reporter, or schedules another pass if it is better to wait a moment.
    pub async fn confirm(&self, name: &str, on_hub: &OnHub, findings: Findings, schedule: &mut Schedule) {
        let mut waits = self.waits.lock().remove(name).unwrap_or_default();
        if let Some(findings) = self.report_unless_waiting(name, findings, &mut waits, schedule).await {
            self.reporter.publish(name, outcome(on_hub, self.specs.contains(name), findings));
        }
        if waits.for_grants.is_waiting() || waits.for_obstacle.is_waiting() {
            self.waits.lock().insert(name.to_owned(), waits);
        }
    }

    /// Adds what else a report needs. Returns `None` if it is better to wait a moment for a fuller one.
    async fn report_unless_waiting(
        &self,
        name: &str,
        mut findings: Findings,
        waits: &mut Waits,
        schedule: &mut Schedule,
    ) -> Option<Findings> {
        schedule.retry = !findings.unrevoked.is_empty();
        let wait_for_grants = waits.for_grants.remaining(findings.has_pending(), REPORT_PENDING_AFTER);
        if findings.has_pending() {
            schedule.within(wait_for_grants.unwrap_or(REPORT_PROGRESS_EVERY));
        }
        if wait_for_grants.is_some() && findings.unrevoked.is_empty() {
            return None;
        }

        let mut obstacle = self.save(name).await.err().or_else(|| self.watch_obstacle());
        match self.sweeper.leftovers() {
            Leftovers::None => {}
            Leftovers::BeingDeleted => {
                obstacle.get_or_insert(Obstacle::Passing("grants that nothing wants are being deleted".to_owned()));
            }
            Leftovers::Unrevoked(leftovers) => findings.unrevoked.extend(leftovers),
        }
        schedule.retry |= obstacle.is_some();
        let wait_for_obstacle = waits.for_obstacle.remaining(obstacle.is_some(), REPORT_OBSTACLE_AFTER);
        findings.obstacle = match obstacle {
            Some(Obstacle::Passing(_)) if wait_for_obstacle.is_some() && findings.unrevoked.is_empty() => return None,
            Some(Obstacle::Passing(why) | Obstacle::Failure(why)) => Some(why),
            None => None,
        };
        if findings.validate {
            self.find_missing_roles(&mut findings).await;
        }
        Some(findings)
    }

    /// Until the ledger has the spec and the objects' UIDs, a restart could undo this pass.
    async fn save(&self, name: &str) -> Result<(), Obstacle> {
        let both = async { tokio::try_join!(self.specs.save(name), self.engine.claims().save_applied(name)) };
        match timeout(LEDGER_WAIT, both).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => {
                Err(Obstacle::Failure(format!("the agent cannot write its ledger: {}", describe(&error))))
            }
            Err(_) => Err(Obstacle::Passing("the member is slow to store the agent's ledger".to_owned())),
        }
    }

    /// Without its watches, the agent would see neither drift nor leftovers.
    fn watch_obstacle(&self) -> Option<Obstacle> {
        let error = self.engine.watch_error()?;
        Some(Obstacle::Passing(format!("the agent cannot watch the member's roles and bindings: {error}")))
    }

    async fn find_missing_roles(&self, findings: &mut Findings) {
        // The watch on role names may not have seen these yet.
        let mut own_roles = BTreeSet::new();
        for (reference, object) in &findings.objects {
            if object.role.is_none() && matches!(object.state, ObjectState::Applied | ObjectState::Pending) {
                own_roles.insert(reference.clone());
            }
        }
        for object in findings.objects.values_mut() {
            if let Some(role) = object.role.as_ref().filter(|role| !own_roles.contains(role)) {
                object.role_is_missing = !self.member.has_role(role).await;
            }
        }
    }
}

/// `None` if there is nothing on the hub to report on.
fn outcome(on_hub: &OnHub, has_spec: bool, findings: Findings) -> Option<Outcome> {
    let OnHub::Present(permission) = on_hub else { return None };
    // A new permission is not looked at until it has our finalizer.
    let was_looked_at = has_spec || permission.has_our_finalizer() || permission.is_deleted;
    was_looked_at.then(|| Outcome::new(permission, findings))
}
