//! Waits until the members have confirmed a new MRA.

use crate::output::printable;
use anyhow::{Context, bail, ensure};
use kube::{Api, Resource, api::ObjectMeta};
use lanyard_api::{
    assignment::{MulticlusterRoleAssignment, MulticlusterRoleAssignmentStatus, Phase, READY, reason},
    conditions,
    raw::Raw,
};
use lanyard_daemon::{
    errors::{code, describe},
    read,
};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(150);

pub async fn until_active(
    api: &Api<Raw<MulticlusterRoleAssignment>>,
    written: &ObjectMeta,
    timeout: Duration,
) -> anyhow::Result<()> {
    let mut progress =
        "the hub has reported nothing: check that lanyard-hub-shim runs, with `lanyard doctor`".to_owned();
    match tokio::time::timeout(timeout, poll(api, written, &mut progress)).await {
        Ok(result) => result,
        Err(_) => bail!("not confirmed within {} s: {progress}", timeout.as_secs()),
    }
}

/// Keeps the latest status or error in `progress`, for the message after a time-out.
async fn poll(
    api: &Api<Raw<MulticlusterRoleAssignment>>,
    written: &ObjectMeta,
    progress: &mut String,
) -> anyhow::Result<()> {
    let name = written.name.as_deref().context("the hub returned an MRA without a name")?;
    loop {
        match read::get(api, name).await {
            Err(error) if code(&error).is_some_and(|code| code < 500) => return Err(error.into()),
            Err(error) => *progress = describe(&error),
            Ok(None) => bail!("someone else deleted the MRA meanwhile"),
            Ok(Some(mra)) => {
                let unchanged = mra.meta().uid == written.uid && mra.meta().generation == written.generation;
                ensure!(unchanged, "someone else changed or deleted the MRA meanwhile");
                if is_active(&mra.decoded()?, progress)? {
                    return Ok(());
                }
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Prints the status if it is new. A status that waiting would not change is an error.
fn is_active(mra: &Raw<MulticlusterRoleAssignment>, progress: &mut String) -> anyhow::Result<bool> {
    let status: MulticlusterRoleAssignmentStatus = mra.status();
    if conditions::current(&status.conditions, READY, mra.metadata.generation).is_none() {
        return Ok(false);
    }
    let Some(entry) = status.role_assignments.first() else { return Ok(false) };
    let line = printable(&format!("{:?}: {}", entry.status, entry.message));
    let grants_nothing = [reason::EXPIRED, reason::NO_MATCHING_CLUSTERS].contains(&entry.reason.as_str());
    if entry.status == Phase::Error || grants_nothing {
        bail!(line);
    }
    if line != *progress {
        eprintln!("{line}");
        *progress = line;
    }
    Ok(entry.status == Phase::Active)
}
