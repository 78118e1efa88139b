//! How the member's own API server is doing.

use kube::Client;
use lanyard_api::{
    cluster::{ClusterStatus, HUB_WATCH_FAILING, READY},
    conditions,
    names::first_few,
};
use lanyard_daemon::errors::describe;
use std::time::Duration;
use tokio::time::{Instant, timeout};

const DEADLINE: Duration = Duration::from_secs(8);
/// A healthy member counts as unhealthy only once it has failed for this long.
const TOLERANCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub enum MemberHealth {
    Ready {
        version: String,
    },
    /// The API server answers, and names these failing checks.
    NotReady(String),
    NotReachable(String),
    /// The API server is healthy, but what changes on the hub does not reach it.
    HubWatchFailing {
        version: String,
        why: String,
    },
}

impl MemberHealth {
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready { .. })
    }

    /// Sets the Ready condition, with Karmada's reasons, and the version if it is known.
    pub fn write_to(&self, status: &mut ClusterStatus) {
        let (reason, message) = match self {
            Self::Ready { version } => {
                status.kubernetes_version = Some(version.clone());
                ("ClusterReady", "the agent is connected and the member's API server is healthy".to_owned())
            }
            Self::HubWatchFailing { version, why } => {
                status.kubernetes_version = Some(version.clone());
                (HUB_WATCH_FAILING, why.clone())
            }
            Self::NotReady(why) => ("ClusterNotReady", format!("the member's API server is not ready: {why}")),
            Self::NotReachable(why) => {
                ("ClusterNotReachable", format!("the agent cannot reach the member's API server: {why}"))
            }
        };
        conditions::set(&mut status.conditions, READY, self.is_ready(), reason, &message, None);
    }
}

/// Probes the member, and keeps a passing failure out of the result.
#[derive(Default)]
pub struct MemberProbe {
    reported: Option<MemberHealth>,
    failing_since: Option<Instant>,
}

impl MemberProbe {
    pub async fn check(&mut self, member: &Client) -> MemberHealth {
        let seen = timeout(DEADLINE, ask(member)).await;
        let seen = seen.unwrap_or_else(|_| MemberHealth::NotReachable("it does not answer".to_owned()));
        self.settle(seen, Instant::now())
    }

    fn settle(&mut self, seen: MemberHealth, now: Instant) -> MemberHealth {
        self.failing_since = (!seen.is_ready()).then(|| self.failing_since.unwrap_or(now));
        let passing = self.failing_since.is_some_and(|since| now - since < TOLERANCE);
        let earlier = self.reported.take().filter(|earlier| passing && earlier.is_ready());
        self.reported.insert(earlier.unwrap_or(seen)).clone()
    }
}

async fn ask(member: &Client) -> MemberHealth {
    let mut readyz = http::Request::new(Vec::new());
    *readyz.uri_mut() = http::Uri::from_static("/readyz");
    let answers = async {
        member.request_text(readyz).await?;
        member.apiserver_version().await
    };
    match answers.await {
        Ok(info) => MemberHealth::Ready { version: info.git_version },
        Err(kube::Error::Api(status)) => MemberHealth::NotReady(failing_checks(&status.message)),
        Err(error) => MemberHealth::NotReachable(describe(&error)),
    }
}

/// `/readyz` lists dozens of checks, and marks the failing ones with `[-]`.
fn failing_checks(answer: &str) -> String {
    let names = answer.split("[-]").skip(1).filter_map(|rest| rest.split_whitespace().next());
    let names = first_few(names, 5);
    if names.is_empty() { answer.to_owned() } else { format!("it fails the checks {names}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_counts_at_first_sight_or_once_it_lasts() {
        let (up, down) = (MemberHealth::Ready { version: "v1".into() }, MemberHealth::NotReady("etcd".into()));
        let (mut probe, start) = (MemberProbe::default(), Instant::now());
        let steps = [(0, &down, &down), (10, &up, &up), (20, &down, &up), (30, &up, &up), (40, &down, &up)];
        for (second, seen, reported) in steps.into_iter().chain([(69, &down, &up), (70, &down, &down)]) {
            assert_eq!(probe.settle(seen.clone(), start + Duration::from_secs(second)), *reported, "at {second} s");
        }
    }

    #[test]
    fn only_failing_checks_are_named() {
        let answer = "[+]ping ok\n[-]etcd failed: reason withheld\n[+]log ok\n[-]shutdown failed\nreadyz check failed";
        assert_eq!(failing_checks(answer), "it fails the checks etcd, shutdown");
        assert_eq!(failing_checks("Unauthorized"), "Unauthorized");
    }
}
