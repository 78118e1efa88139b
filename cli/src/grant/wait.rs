//! Following a new MRA until its members have answered.

use crate::output::printable;
use anyhow::{Context, bail, ensure};
use kube::{Api, ResourceExt};
use lanyard_api::{
    assignment::{MulticlusterRoleAssignment, Phase, READY, reason},
    conditions,
};
use lanyard_daemon::errors::{code, describe};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(150);

pub async fn until_active(
    api: &Api<MulticlusterRoleAssignment>,
    written: &MulticlusterRoleAssignment,
    timeout: Duration,
) -> anyhow::Result<()> {
    let mut last = "the hub has reported nothing: check that lanyard-hub-shim runs, with `lanyard doctor`".to_owned();
    let outcome = tokio::time::timeout(timeout, follow(api, written, &mut last)).await;
    outcome.ok().with_context(|| format!("not confirmed within {} s: {last}", timeout.as_secs()))?
}

async fn follow(
    api: &Api<MulticlusterRoleAssignment>,
    written: &MulticlusterRoleAssignment,
    last: &mut String,
) -> anyhow::Result<()> {
    let generation = written.metadata.generation;
    loop {
        match api.get(&written.name_any()).await {
            Err(error) if code(&error).is_some_and(|code| code < 500) => return Err(error.into()),
            Err(error) => *last = describe(&error),
            Ok(now) => {
                let same = now.metadata.uid == written.metadata.uid && now.metadata.generation == generation;
                ensure!(same, "someone else changed or deleted the MRA meanwhile");
                let status = now.status.filter(|s| conditions::current(&s.conditions, READY, generation).is_some());
                if let Some(entry) = status.as_ref().and_then(|status| status.role_assignments.first()) {
                    let line = printable(&format!("{:?}: {}", entry.status, entry.message));
                    if entry.status == Phase::Error
                        || [reason::EXPIRED, reason::NO_MATCHING_CLUSTERS].contains(&entry.reason.as_str())
                    {
                        bail!(line);
                    }
                    if line != *last {
                        eprintln!("{line}");
                        *last = line;
                    }
                    if entry.status == Phase::Active {
                        return Ok(());
                    }
                }
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
