//! The writes to an MRA: its finalizer, status and Events.

use super::{
    Controller,
    plan::Assignment,
    routing::News,
    status::{FEW, same_in_outline, status},
};
use crate::COMPONENT;
use jiff::Timestamp;
use kube::{Api, Resource};
use lanyard_api::{
    assignment::{
        FINALIZER, MulticlusterRoleAssignment, MulticlusterRoleAssignmentStatus, Phase, READY, permission_name, reason,
    },
    conditions,
    names::first_few,
    raw::Raw,
};
use lanyard_daemon::{
    Next, ObjectKey,
    errors::code,
    events::{self, Severity},
    mirror::Version,
    read::{Guarded, guarded},
    write,
};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// Between two writes that change only counts and messages.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Between two looks at one MRA, so that a storm of confirmations from a large fleet becomes a few writes.
fn pause(clusters: usize) -> Duration {
    Duration::from_micros(200 * clusters.min(1000) as u64)
}

enum Due {
    Later(Duration),
    Status(MulticlusterRoleAssignmentStatus),
    /// The MRA is deleted, and no member holds anything of it.
    Release,
    Nothing,
}

type Mra = Raw<MulticlusterRoleAssignment>;

impl Controller {
    pub(super) async fn report(&self, key: ObjectKey) -> anyhow::Result<Next> {
        let api = guarded(&Api::<Mra>::namespaced(self.context.client.clone(), &key.namespace));
        // If the finalizer is refused, the status must still say that nothing is granted.
        let held = match self.assignments.get(&key) {
            Some(mra) if !mra.is_deleting() && !mra.has_finalizer() => self.set_finalizer(&api, &mra, true).await,
            _ => Ok(()),
        };
        let Some((mra, due, News { granted, revoked })) = self.judge(&key) else { return Ok(Next::Done) };
        if !granted.is_empty() {
            let lines = granted.iter().map(|(grant, clusters)| format!("{grant} on {}", first_few(clusters, FEW)));
            self.event(&mra, Severity::Normal, "Granted", &first_few(lines, FEW));
        }
        if !revoked.is_empty() {
            let message = format!("{} confirmed the revocation", first_few(&revoked, FEW));
            self.event(&mra, Severity::Normal, "Revoked", &message);
        }
        let reported = match due {
            Due::Later(wait) if held.is_ok() => return Ok(Next::After(wait)),
            Due::Status(status) => write::status(&api, &mra.meta, &status).await.map(|written| {
                self.announce(&mra, &status);
                self.record(written);
            }),
            Due::Release => self.set_finalizer(&api, &mra, false).await,
            Due::Later(_) | Due::Nothing => Ok(()),
        };
        match held.and(reported) {
            Ok(()) => Ok(until_next_expiry(&mra).map_or(Next::Done, Next::After)),
            Err(error) if code(&error) == Some(409) => Ok(Next::Retry),
            Err(error) => Err(error.into()),
        }
    }

    /// What to write now, and what to say in Events.
    fn judge(&self, key: &ObjectKey) -> Option<(Arc<Assignment>, Due, News)> {
        let (state, permission) = (&mut *self.state.lock(), permission_name(&key.namespace, &key.name));
        self.recount(state, &permission);
        let lost_permissions = state.lost_permissions(&permission);
        let (board, now) = (state.boards.get_mut(&permission)?, Instant::now());
        let mra = board.latest.clone();
        let left = |since: Option<Instant>, gap| {
            since.map(|since| since + gap - now).filter(|left: &Duration| !left.is_zero())
        };
        if mra.is_deleting() && mra.has_finalizer() && board.tally.clusters() == 0 {
            return Some((mra, Due::Release, std::mem::take(&mut board.news)));
        }
        if let Some(wait) = left(board.judged_at, pause(board.tally.clusters())) {
            return Some((mra, Due::Later(wait), News::default()));
        }
        board.judged_at = Some(now);
        let status =
            MulticlusterRoleAssignmentStatus { lost_permissions, ..status(&mra, &board.tally, Timestamp::now()) };
        let due = match left(board.reported_at, PROGRESS_INTERVAL) {
            Some(wait) if same_in_outline(&status, &mra.status) => {
                return Some((mra, Due::Later(wait), News::default()));
            }
            _ if status == mra.status => Due::Nothing,
            _ => {
                board.reported_at = Some(now);
                Due::Status(status)
            }
        };
        Some((mra, due, std::mem::take(&mut board.news)))
    }

    async fn set_finalizer(&self, api: &Api<Guarded<Mra>>, mra: &Assignment, present: bool) -> kube::Result<()> {
        let others = mra.meta.finalizers.iter().flatten().filter(|finalizer| *finalizer != FINALIZER).cloned();
        let finalizers: Vec<_> = others.chain(present.then(|| FINALIZER.to_owned())).collect();
        let written = write::finalizers(api, &mra.meta, &finalizers).await?;
        self.record(written.filter(|_| present));
        Ok(())
    }

    fn record(&self, written: Option<Guarded<Mra>>) {
        if let Some(Guarded::Decoded(written)) = written {
            let key = ObjectKey::of(&written.metadata);
            self.assignments.record(key.clone(), Version::of(&written.metadata), Assignment::new(written));
            self.assignment_changed(&key);
        }
    }

    /// One Event for the assignments that have expired and one for those that have failed, however many clusters took part.
    fn announce(&self, mra: &Assignment, new: &MulticlusterRoleAssignmentStatus) {
        let same_spec = conditions::current(&mra.status.conditions, READY, mra.meta.generation).is_some();
        let before = if same_spec { mra.status.role_assignments.as_slice() } else { &[] };
        let plan = mra.plan.as_ref().ok();
        let subject = plan.map(|plan| format!("{} {}: ", plan.subject.kind, plan.subject.name)).unwrap_or_default();
        for (phase, severity, reason) in
            [(Phase::Expired, Severity::Normal, "Expired"), (Phase::Error, Severity::Warning, "Failed")]
        {
            let entered = new.role_assignments.iter().filter(|entry| {
                entry.status == phase && !before.iter().any(|old| old.name == entry.name && old.status == phase)
            });
            let lines = entered.map(|entry| {
                let planned = plan.and_then(|plan| plan.entries.iter().find(|planned| planned.name == entry.name));
                let role = planned.map(|planned| format!("ClusterRole {}, ", planned.role)).unwrap_or_default();
                format!("{} ({role}{})", entry.name, entry.message)
            });
            let text = first_few(lines, FEW);
            if !text.is_empty() {
                self.event(mra, severity, reason, &format!("{subject}{text}"));
            }
        }
    }

    fn event(&self, mra: &Assignment, severity: Severity, reason: &str, message: &str) {
        let about = k8s_openapi::api::core::v1::ObjectReference {
            api_version: Some(Mra::api_version(&()).into_owned()),
            kind: Some(Mra::kind(&()).into_owned()),
            namespace: mra.meta.namespace.clone(),
            name: mra.meta.name.clone(),
            uid: mra.meta.uid.clone(),
            ..Default::default()
        };
        events::record(&self.context.client, COMPONENT, about, severity, reason, message);
    }
}

/// An expiry changes the status even if no member is there to report it.
fn until_next_expiry(mra: &Assignment) -> Option<Duration> {
    let reported =
        |name| mra.status.role_assignments.iter().any(|entry| entry.name == name && entry.reason == reason::EXPIRED);
    let ahead = mra.in_force()?.entries.iter().filter(|entry| !reported(entry.name.as_str()));
    let next = ahead.filter_map(|entry| entry.expires_at.as_ref()).map(|at| at.0).min()?;
    Some(Duration::try_from(next.duration_since(Timestamp::now())).unwrap_or_default())
}
