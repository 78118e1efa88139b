//! Each cluster's links, as the hub sees them.

use super::{Finding, Outcome, fail, ok, warn};
use crate::status::{self, Identity, Summary, Tunnel};
use kube::Client;
use lanyard_api::ClusterName;

/// A healthy fleet of any size takes one line.
pub async fn check(client: &Client, names: &[ClusterName]) -> Vec<Finding> {
    let fleet = match status::read(client, names, None).await {
        Ok(fleet) => fleet,
        Err(error) => return vec![Finding::new("clusters", Err(error))],
    };
    let (mut findings, mut healthy) = (Vec::new(), 0);
    for cluster in &fleet {
        let troubles = troubles(cluster);
        healthy += usize::from(troubles.is_empty());
        let named = |(link, outcome)| Finding::new(format!("cluster {} {link}", cluster.name), Ok(outcome));
        findings.extend(troubles.into_iter().map(named));
    }
    findings.push(Finding::new("clusters", Ok(ok(format!("{healthy} of {} have no trouble", fleet.len())))));
    findings
}

fn troubles(cluster: &Summary) -> Vec<(&'static str, Outcome)> {
    let name = &cluster.name;
    let on_member = "run `lanyard doctor` against the member";
    let rejoin = format!("lanyard token create --cluster-name {name} --rejoin --print-register-command");
    let inspect = |kind| format!("kubectl -n karmada-es-{name} describe {kind}");
    let mut found = Vec::new();
    // The first broken link explains those after it.
    if let Some(step) = &cluster.departing {
        let fix = format!("if the member is gone for good: lanyard unregister {name} --force");
        found.push(("departure", warn(step, fix)));
    } else if cluster.identity == Identity::Revoked {
        found.push(("identity", fail("it is revoked", rejoin)));
    } else if cluster.identity == Identity::Missing {
        found.push(("identity", fail("it has no Enrollment", format!("restore it from a backup, or: {rejoin}"))));
    } else if cluster.ready != "True" {
        let expired = cluster.credential_expires_at.is_some_and(|end| end <= jiff::Timestamp::now());
        let trouble =
            if expired { fail("its credential has expired", rejoin) } else { fail(&cluster.message, on_member) };
        found.push(("heartbeat", trouble));
    } else {
        if let Some(why) = &cluster.renewal_overdue {
            found.push(("renewal", fail(why, "check the shim and the hub's signer before the credential expires")));
        }
        if cluster.tunnel == Tunnel::Closed {
            found.push(("tunnel", fail("it is closed", "check the gateway, then the agent's log")));
        }
    }
    for (link, kind, tally) in [("grants", "clusterpermissions", &cluster.grants), ("works", "works", &cluster.works)] {
        if let Some(first) = &tally.first_failure {
            found.push((link, fail(format!("{} failed, such as {first}", tally.failed), inspect(kind))));
        } else if tally.pending > 0 {
            let fix = format!("if this lasts, {on_member}");
            found.push((link, warn(format!("the member has yet to confirm {}", tally.pending), fix)));
        }
    }
    if cluster.orphans > 0 {
        found.push(("orphans", warn(format!("{} objects have no Work any more", cluster.orphans), "lanyard orphans")));
    }
    found
}
