//! One pass over a ClusterPermission: plan, revoke, hand the grants to their own queue, and publish the outcome.
//!
//! A pass never calls the hub and never waits for a grant, so neither can delay a revocation or an expiry.

use super::{
    hub::{Hub, OnHub},
    jobs::{Jobs, Write},
    member::MemberCaches,
    outcome::{Findings, ObjectState, Outcome, Unrevoked},
    patience::Patience,
    report::Reporter,
    revoke::{Revoker, Suspect},
    rules::Grants,
    specs::{LastValidSpec, Specs},
    steps::{Grant, Observed, Step, Steps, steps},
    sweep::{Leftovers, Sweeper},
};
use crate::{
    Context,
    apply::{Claimed, Engine, Owner, Record},
    ledger::Entry,
};
use futures::future::join;
use jiff::Timestamp;
use lanyard_api::permission::plan::Namespaces;
use lanyard_daemon::{Next, Queue, errors::describe};
use parking_lot::Mutex;
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

/// How long a pass waits for the ledger.
const LEDGER_WAIT: Duration = Duration::from_secs(1);
/// Most grants are written sooner than this, so most changes cost the hub one report and not two.
const REPORT_PENDING_AFTER: Duration = Duration::from_secs(2);
const REPORT_PROGRESS_EVERY: Duration = Duration::from_secs(10);
const REPORT_OBSTACLE_AFTER: Duration = Duration::from_secs(10);
const RECHECK_HUB_EVERY: Duration = Duration::from_secs(1);
/// Timers stand still while a machine is suspended and ignore a corrected clock, so a long wait is taken in steps.
const RECHECK_EXPIRY_EVERY: Duration = Duration::from_secs(60);
const LONGEST_REST: Duration = Duration::from_millis(500);

pub struct Enforcer<'a> {
    pub context: &'a Context,
    pub hub: &'a Hub<'a>,
    pub member: &'a MemberCaches,
    pub engine: &'a Engine<Grants>,
    pub specs: &'a Specs,
    pub jobs: &'a Jobs,
    pub to_grant: &'a Queue<String>,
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

/// The calls that a pass has to make, once its wanted objects are claimed.
#[derive(Default)]
struct Calls {
    unwanted: Vec<Arc<Record>>,
    suspects: Vec<Suspect>,
    grants: Vec<Arc<Claimed>>,
    /// The writes that an earlier attempt may still make.
    allowed: HashSet<Write>,
}

/// Why nothing can be confirmed, as a clause that follows "while".
enum Obstacle {
    Passing(String),
    Failure(String),
}

/// When the next pass is due, unless something changes before.
#[derive(Default)]
struct Schedule {
    within: Option<Duration>,
    retry: bool,
}

impl Enforcer<'_> {
    pub async fn enforce(&self, name: &str) -> Next {
        let mut waits = self.waits.lock().remove(name).unwrap_or_default();
        let schedule = self.pass(name, &mut waits).await;
        if !waits.is_empty() {
            self.waits.lock().insert(name.to_owned(), waits);
        }
        schedule.next()
    }

    async fn pass(&self, name: &str, waits: &mut Waits) -> Schedule {
        let mut schedule = Schedule::default();
        self.engine.first_lists().await;
        let grant_owner = self.member.grant_owner().await;
        let on_hub = self.hub.take_answer(name);
        let spec = self.specs.update(name, &on_hub, grant_owner);
        let is_answer_expected = matches!(on_hub, OnHub::AnswerExpected);
        if spec.is_none() && is_answer_expected && self.hub.is_first_answer_expected() {
            // The ledger may have lost the spec of a permission that the hub still has.
            schedule.within(RECHECK_HUB_EVERY);
            return schedule;
        }

        let owner = spec.as_ref().map(|spec| spec.owner.clone()).unwrap_or_default();
        let started = Instant::now();
        let Steps { objects, wanted, next_expiry, .. } = self.plan(spec.as_ref()).await;
        let mut calls = self.claim(name, &owner, wanted);
        let planning_time = started.elapsed();
        self.sweeper.note_claimed(name);

        let stopped_attempt = self.jobs.restrict(name, &calls.allowed);
        let unrevoked = self.revoke(name, &calls, stopped_attempt.as_ref()).await;
        if is_answer_expected && !calls.grants.is_empty() {
            // The ledger may be from a backup, and hold a grant that the hub has revoked since.
            calls.grants.clear();
            schedule.within(RECHECK_HUB_EVERY);
        }
        let is_granting = self.jobs.replace(name, &owner, calls.grants);
        if is_granting {
            self.to_grant.add(name.to_owned());
        }

        let validate = spec.as_ref().is_some_and(|spec| spec.spec.validate == Some(true));
        let findings = Findings { validate, objects, unrevoked, obstacle: None };
        // An attempt that was stopped may have written more since the plan was made. Its end brings another pass.
        if stopped_attempt.is_none()
            && let Some(findings) = self.complete(name, findings, waits, &mut schedule).await
        {
            self.reporter.publish(name, outcome(&on_hub, spec.is_some(), findings));
        }
        if is_granting {
            // Each write can wake this queue. Without a rest, a permission with thousands of objects would be planned
            // again after every few of them.
            sleep((planning_time * 4).min(LONGEST_REST)).await;
        }
        if let Some(at) = next_expiry {
            let wait = Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default();
            schedule.within(wait.min(RECHECK_EXPIRY_EVERY));
        }
        schedule
    }

    async fn plan(&self, spec: Option<&LastValidSpec>) -> Steps {
        let Some(spec) = spec else { return Steps::default() };
        let cached = self.member.namespaces.get().await.all();
        let mut namespaces = Namespaces::new();
        for (key, labels) in &cached {
            if let Some(labels) = labels.as_ref() {
                namespaces.insert(&key.name, labels);
            }
        }
        let failures = self.jobs.failures(&spec.owner);
        steps(spec, &namespaces, Timestamp::now(), |wanted| Observed {
            drift: self.engine.drift(&spec.owner.name, wanted),
            failure: failures.get(&Write::of(wanted)).cloned(),
        })
    }

    fn claim(&self, name: &str, owner: &Owner, steps: Vec<Step>) -> Calls {
        let wanted_keys: HashSet<_> = steps.iter().map(|step| step.wanted.key).collect();
        let mut calls = Calls { unwanted: self.engine.claims().of(name), ..Calls::default() };
        calls.unwanted.retain(|record| !wanted_keys.contains(&record.key()));
        // Those that are known to exist go first.
        calls.unwanted.sort_by_key(|record| record.applied.is_none());

        for Step { reference, wanted, may_have_excess, grant } in steps {
            let claimed = Arc::new(self.engine.claims().claim(owner, wanted));
            if grant == Grant::Now {
                calls.grants.push(claimed.clone());
            }
            let pending_role = if let Grant::AfterRole(role) = grant { Some(role) } else { None };
            if pending_role.is_none() {
                calls.allowed.insert(Write::of(claimed.wanted()));
            }
            if may_have_excess {
                calls.suspects.push(Suspect { reference, claimed, pending_role });
            }
        }
        calls
    }

    async fn revoke(&self, name: &str, calls: &Calls, stopped_attempt: Option<&CancellationToken>) -> Vec<Unrevoked> {
        if calls.unwanted.is_empty() && calls.suspects.is_empty() {
            return Vec::new();
        }
        // The spec is saved first, so that a restart without the hub cannot bring back what this pass revokes. If that
        // fails, the revocation goes ahead, and is not confirmed until a later save succeeds.
        let saved = timeout(LEDGER_WAIT, self.specs.save(name)).await;
        let may_update = !matches!(saved, Ok(Err(_)));

        let revoker = Revoker::new(self.context, self.engine);
        let narrow = async {
            if let Some(ended) = stopped_attempt {
                ended.cancelled().await;
            }
            revoker.remove_excess(&calls.suspects, may_update).await;
        };
        revoker.run(join(revoker.delete(name, &calls.unwanted), narrow)).await
    }

    /// Adds what else a report needs. Returns `None` if it is better to wait a moment for a fuller one.
    async fn complete(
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

impl Waits {
    fn is_empty(&self) -> bool {
        !self.for_grants.is_waiting() && !self.for_obstacle.is_waiting()
    }
}

impl Schedule {
    fn within(&mut self, wait: Duration) {
        self.within = Some(self.within.map_or(wait, |sooner| sooner.min(wait)));
    }

    fn next(self) -> Next {
        match self.within {
            Some(wait) if self.retry => Next::RetryWithin(wait),
            Some(wait) => Next::After(wait),
            None if self.retry => Next::Retry,
            None => Next::Done,
        }
    }
}
