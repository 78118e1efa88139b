//! An MRA's status, from its tally. Its size does not grow with the fleet.

use super::{
    plan::{Assignment, Entry, Plan},
    standing::{Lag, Tally},
};
use jiff::Timestamp;
use lanyard_api::{
    ClusterName,
    assignment::{
        APPLIED, MulticlusterRoleAssignmentStatus as Status, Phase, READY, RoleAssignmentStatus, VALIDATED, reason,
    },
    conditions,
    names::first_few,
    permission::{MAX_OBJECTS, MAX_SPEC_BYTES},
};
use std::collections::BTreeMap;

/// How many clusters, and how many causes, a message names.
pub(super) const FEW: usize = 5;
const MAX_MESSAGE_BYTES: usize = 1000;

/// A condition's status, reason and message.
type Finding = (bool, &'static str, String);

/// The status that `assignment` should have. It equals the stored one while nothing has changed.
pub fn status(assignment: &Assignment, tally: &Tally, now: Timestamp) -> Status {
    let mut status = assignment.status.clone();
    let mut overrule = |phase, why: &'static str, message: String| {
        for entry in &mut status.role_assignments {
            (entry.status, entry.reason, entry.message) = (phase, why.to_owned(), message.clone());
            (entry.selected_clusters, entry.confirmed_clusters) = (0, 0);
        }
        (false, why, message)
    };
    let (applied, ready) = match &assignment.plan {
        _ if assignment.is_deleting() => {
            let message = revocations(tally).unwrap_or_else(|| "every member has confirmed the revocation".to_owned());
            (applied(tally), overrule(Phase::Pending, reason::REVOCATION_PENDING, message))
        }
        Err(error) => {
            let message = format!("the spec is refused, and earlier grants stay as they were: {error}");
            let refused = overrule(Phase::Error, reason::INVALID_SPEC, conditions::cut(&message, MAX_MESSAGE_BYTES));
            (refused.clone(), refused)
        }
        Ok(plan) => {
            status.role_assignments = entries(plan, &assignment.status, tally, now);
            (applied(tally), ready(&status.role_assignments, tally))
        }
    };
    let validated = match &assignment.plan {
        Ok(_) => (true, reason::SPEC_IS_VALID, "the spec is valid".to_owned()),
        Err(error) => (false, reason::INVALID_SPEC, error.clone()),
    };
    for (type_, (holds, why, message)) in [(VALIDATED, validated), (APPLIED, applied), (READY, ready)] {
        conditions::set(&mut status.conditions, type_, holds, why, &message, assignment.meta.generation);
    }
    status
}

/// Whether two statuses differ in no more than counts and messages.
pub fn same_in_outline(a: &Status, b: &Status) -> bool {
    let ready = |status: &Status| {
        conditions::find(&status.conditions, READY).map(|ready| (ready.reason.clone(), ready.observed_generation))
    };
    let phase = |entry: &RoleAssignmentStatus| entry.status;
    ready(a) == ready(b) && a.role_assignments.iter().map(phase).eq(b.role_assignments.iter().map(phase))
}

fn entries(plan: &Plan, old: &Status, tally: &Tally, now: Timestamp) -> Vec<RoleAssignmentStatus> {
    let entries = plan.entries.iter().enumerate().map(|(i, entry)| {
        let counts = tally.counts(i);
        // A member whose clock runs ahead has revoked already.
        let expired = counts.expired > 0 || entry.expires_at.as_ref().is_some_and(|at| at.0 <= now);
        let (status, why, message) = if expired { expiry(i, entry, tally) } else { progress(i, tally) };
        let before = old.role_assignments.iter().find(|old| old.name == entry.name);
        RoleAssignmentStatus {
            name: entry.name.clone(),
            status,
            reason: why.to_owned(),
            message: conditions::cut(&message, MAX_MESSAGE_BYTES),
            created_at: before.map_or_else(conditions::now, |before| before.created_at.clone()),
            selected_clusters: counts.selected,
            confirmed_clusters: if expired { counts.expired } else { counts.held },
        }
    });
    entries.collect()
}

fn lags(entry: usize, tally: &Tally) -> BTreeMap<&Lag, Vec<&ClusterName>> {
    let mut lags = BTreeMap::<_, Vec<_>>::new();
    for (name, standing) in tally.unsettled() {
        for (_, lag) in standing.lags.iter().filter(|(entries, _)| entries.contains(entry)) {
            lags.entry(lag).or_default().push(name);
        }
    }
    lags
}

fn describe(lags: &BTreeMap<&Lag, Vec<&ClusterName>>) -> String {
    let causes = lags.iter().take(FEW).map(|(lag, clusters)| {
        let clusters = first_few(clusters, FEW);
        match lag {
            Lag::Missing => format!("missing cluster {clusters}"),
            Lag::Failed(why) => format!("on {clusters}: {why}"),
            Lag::NoRoom => format!(
                "on {clusters}: not granted, as one MRA has room for {MAX_OBJECTS} bindings ({} kB) on a cluster: \
                 move it to another MRA",
                MAX_SPEC_BYTES / 1000
            ),
            Lag::Revoking => format!("waiting for {clusters} to confirm the revocation"),
            Lag::NotReady => format!("waiting for {clusters} (not Ready)"),
            Lag::Unconfirmed => format!("waiting for {clusters}"),
        }
    });
    causes.collect::<Vec<_>>().join("; ")
}

fn progress(entry: usize, tally: &Tally) -> (Phase, &'static str, String) {
    let (counts, lags) = (tally.counts(entry), lags(entry, tally));
    let confirmed = format!("confirmed by {} of {} clusters", counts.held, counts.selected);
    let (phase, why) = match lags.keys().next() {
        None if counts.selected == 0 => {
            return (Phase::Pending, reason::NO_MATCHING_CLUSTERS, "no cluster matches the selector".to_owned());
        }
        None => return (Phase::Active, reason::PERMISSION_APPLIED, confirmed),
        Some(Lag::Missing) => (Phase::Error, reason::MISSING_CLUSTERS),
        Some(Lag::Failed(_) | Lag::NoRoom) => (Phase::Error, reason::PERMISSION_FAILED),
        Some(Lag::Revoking) => (Phase::Pending, reason::REVOCATION_PENDING),
        Some(Lag::NotReady | Lag::Unconfirmed) => (Phase::Pending, reason::CLUSTERS_VALID),
    };
    (phase, why, format!("{confirmed}; {}", describe(&lags)))
}

fn expiry(position: usize, entry: &Entry, tally: &Tally) -> (Phase, &'static str, String) {
    let (counts, mut lags) = (tally.counts(position), lags(position, tally));
    lags.remove(&Lag::Missing);
    // Where it did not fit there is nothing to remove.
    let granted = counts.selected - lags.remove(&Lag::NoRoom).map_or(0, |clusters| clusters.len() as i32);
    if counts.held > 0 {
        lags.entry(&Lag::Unconfirmed).or_default().extend(tally.holding(position));
    }
    let at = entry.expires_at.as_ref().map(|at| format!(" at {}", at.0)).unwrap_or_default();
    let message = format!("expired{at}; removal confirmed by {} of {granted} clusters", counts.expired);
    match lags.keys().next() {
        None => (Phase::Expired, reason::EXPIRED, message),
        Some(Lag::Failed(_)) => (Phase::Error, reason::EXPIRED, format!("{message}; {}", describe(&lags))),
        Some(_) => (Phase::Pending, reason::EXPIRED, format!("{message}; {}", describe(&lags))),
    }
}

fn revocations(tally: &Tally) -> Option<String> {
    let revoking = || tally.unsettled().filter(|(_, standing)| standing.revoking);
    revoking().next()?;
    let trouble = revoking().find_map(|(name, standing)| {
        Some(format!("; on {name}: {}", standing.write_error.as_ref().or(standing.stuck.as_ref())?))
    });
    let clusters = first_few(revoking().map(|(name, _)| name), FEW);
    Some(format!("waiting for {clusters} to confirm the revocation{}", trouble.unwrap_or_default()))
}

fn applied(tally: &Tally) -> Finding {
    let failure = tally.unsettled().find_map(|(name, standing)| Some((name, standing.write_error.as_ref()?)));
    if let Some((name, error)) = failure {
        (false, reason::PERMISSION_FAILED, format!("for {name}: {error}"))
    } else if tally.unsettled().any(|(_, standing)| standing.unwritten) {
        (false, reason::APPLY_IN_PROGRESS, "writing ClusterPermissions".to_owned())
    } else {
        (true, reason::PERMISSION_APPLIED, "the ClusterPermissions on the hub are up to date".to_owned())
    }
}

fn ready(entries: &[RoleAssignmentStatus], tally: &Tally) -> Finding {
    let count = |phase| entries.iter().filter(|entry| entry.status == phase).count();
    let first = |phase| {
        let entry = entries.iter().find(|entry| entry.status == phase)?;
        Some((entry, format!("{}: {}", entry.name, entry.message)))
    };
    if let Some((_, message)) = first(Phase::Error) {
        let all = count(Phase::Error) == entries.len();
        let revocations = revocations(tally).map(|text| format!("{text}; ")).unwrap_or_default();
        (false, if all { reason::APPLY_FAILED } else { reason::PARTIAL_FAILURE }, revocations + &message)
    } else if let Some(message) = revocations(tally) {
        (false, reason::REVOCATION_PENDING, message)
    } else if let Some((entry, message)) = first(Phase::Pending) {
        (false, if entry.reason == reason::EXPIRED { reason::EXPIRED } else { reason::IN_PROGRESS }, message)
    } else if count(Phase::Active) == 0 {
        (false, reason::EXPIRED, "every assignment has expired".to_owned())
    } else {
        (true, reason::ALL_APPLIED, format!("{} of {} assignments are Active", count(Phase::Active), entries.len()))
    }
}
