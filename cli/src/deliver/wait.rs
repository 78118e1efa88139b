//! Following Works until the members have confirmed them.

use super::{CLUSTERS_AT_ONCE, manifest::ObjectId, say, works::Works};
use kube::ResourceExt;
use lanyard_api::{ClusterName, work::Work};
use lanyard_daemon::errors::describe;
use std::time::Duration;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};

static POLLS: Semaphore = Semaphore::const_new(CLUSTERS_AT_ONCE);

/// What was sent to one cluster.
pub struct Batch<'a> {
    pub works: Works,
    pub sent: Vec<Sent<'a>>,
    pub problems: Vec<String>,
}

pub struct Sent<'a> {
    pub id: &'a ObjectId,
    /// As the hub stored it.
    pub work: Work,
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    Done,
    /// The agent has yet to answer.
    Waiting,
    /// The agent failed, and tries again.
    Retrying(String),
    /// More waiting would not help.
    Failed(String),
}

impl Batch<'_> {
    /// `judge` gets a Work as it was sent and as it is now, if it still exists.
    pub async fn confirm(
        mut self,
        limit: Duration,
        outcome: &str,
        judge: impl Fn(&Work, Option<&Work>) -> Progress,
    ) -> (ClusterName, Vec<String>) {
        let (total, started) = (self.sent.len(), Instant::now());
        let mut pending: Vec<(Sent, Option<String>)> = self.sent.into_iter().map(|sent| (sent, None)).collect();
        let (works, mut done, mut hub_error) = (self.works, 0, None);
        let follow = async {
            while !pending.is_empty() {
                sleep((started.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(2))).await;
                let _turn = POLLS.acquire().await;
                let found = works.find(pending.iter().map(|(sent, _)| sent.id)).await;
                hub_error = found.as_ref().err().map(|error| describe(error.as_ref()));
                let Ok(found) = found else { continue };
                let before = done;
                pending.retain_mut(|(sent, why)| {
                    match judge(&sent.work, found.carrying(sent.id).find(|work| work.uid() == sent.work.uid())) {
                        Progress::Done => done += 1,
                        Progress::Failed(why) => self.problems.push(format!("{}: {why}", sent.id)),
                        Progress::Waiting => return true,
                        Progress::Retrying(now) => {
                            if why.as_ref() != Some(&now) {
                                say(&works.cluster, format_args!("{} is not {outcome} yet: {now}", sent.id));
                            }
                            *why = Some(now);
                            return true;
                        }
                    }
                    false
                });
                if done > before {
                    say(&works.cluster, format_args!("{done} of {total} {outcome}"));
                }
            }
        };
        if total > 0 && !works.cluster_is_ready {
            say(&works.cluster, "the cluster is not Ready; waiting for its agent");
        }
        if timeout(limit, follow).await.is_err() {
            for (sent, why) in pending {
                let why = why.unwrap_or_else(|| "its agent has not confirmed it".to_owned());
                self.problems.push(format!("{}: {why}", sent.id));
            }
            self.problems.extend(hub_error);
            self.problems
                .push(format!("stopped waiting after {limit:?}; the request stands, and the agent keeps to it"));
        }
        (works.cluster, self.problems)
    }

    pub fn unconfirmed(self) -> (ClusterName, Vec<String>) {
        (self.works.cluster, self.problems)
    }
}
