//! A member's side of the chain. The connection to the hub is taken from the agent's own report, since this machine may have
//! other routes than the member.

use super::{Finding, Outcome, daemon, fail, ok};
use crate::install::installed::{AGENT, Installed, OLDEST_MEMBER, flag, is_connected, join_secret};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret, rbac::v1::ClusterRole};
use kube::Api;
use lanyard_api::{
    identity::{
        Reason,
        join::{JOIN_SECRET, JoinSettings, Phase},
    },
    markers::GRANT_OWNER,
    permission::RBAC_GROUP,
};
use lanyard_daemon::read;

const REINSTALL: &str = "run `lanyard register` again, or upgrade the agent chart with helm";
const RIGHTS: [daemon::Right; 5] = [
    ("watch", "", "namespaces"),
    ("watch", RBAC_GROUP, "clusterroles"),
    ("create", RBAC_GROUP, "rolebindings"),
    ("delete", RBAC_GROUP, "rolebindings"),
    ("delete", RBAC_GROUP, "clusterrolebindings"),
];

pub async fn check(member: &Installed) -> Vec<Finding> {
    let mut findings = vec![
        Finding::new("member version", daemon::version(member, OLDEST_MEMBER).await),
        Finding::new("agent", daemon::runs(member, AGENT, REINSTALL).await),
        Finding::new("agent rights", daemon::may(member, AGENT, &RIGHTS, REINSTALL).await),
        Finding::new("grant owner", grant_owner(member).await),
    ];
    let agent = member.get::<Deployment>(AGENT).await.ok().flatten();
    // An agent of a Karmada hub is handed its credential.
    if agent.as_ref().is_none_or(|agent| flag(agent, "--karmada-kubeconfig").is_none()) {
        findings.push(Finding::new(
            "join settings",
            settings(member, agent.as_ref().map_or(JOIN_SECRET, join_secret)).await,
        ));
        findings.push(Finding::new("hub connection", connection(member).await));
    }
    findings
}

async fn grant_owner(member: &Installed) -> anyhow::Result<Outcome> {
    Ok(match read::get(&Api::<ClusterRole>::all(member.client.clone()), GRANT_OWNER).await? {
        Some(_) => ok(format!("the ClusterRole {GRANT_OWNER} is there")),
        None => fail(format!("the ClusterRole {GRANT_OWNER}, which owns every grant, is missing"), REINSTALL),
    })
}

async fn settings(member: &Installed, name: &str) -> anyhow::Result<Outcome> {
    Ok(match member.get::<Secret>(name).await?.as_ref().map(JoinSettings::of) {
        None => fail(format!("there is no Secret {name} in {}", member.namespace), REINSTALL),
        Some(Err(invalid)) => fail(format!("the Secret {name}: {invalid}"), "correct it; the agent needs no restart"),
        Some(Ok(settings)) => ok(format!("the hub is at {}", settings.server)),
    })
}

async fn connection(member: &Installed) -> anyhow::Result<Outcome> {
    let Some(status) = member.join_status().await? else {
        return Ok(fail("the agent has not tried to join yet", "get the agent running"));
    };
    let detail = format!("{}: {}", status.reason, status.message);
    Ok(match status.phase {
        _ if is_connected(&status) => ok(format!("joined as {}, by the agent's last report", status.cluster)),
        Phase::Refused => {
            fail(detail, "correct that, and run `lanyard register` again, with a new token if it asks for one")
        }
        _ if status.reason != Reason::HubUnreachable => {
            fail(detail, "correct that; `lanyard doctor` against the hub may say more")
        }
        Phase::Joining | Phase::Joined => fail(
            detail,
            "check that the member's pods reach the hub's API server (firewall, DNS, the chart's proxy values), and \
             run `lanyard doctor` against the hub",
        ),
    })
}
