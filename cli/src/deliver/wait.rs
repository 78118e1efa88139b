//! Following Works until the members have confirmed them.

use super::{
    CLUSTERS_AT_ONCE, Operation,
    manifest::ObjectId,
    print_progress,
    works::{Found, Works},
};
use kube::ResourceExt;
use lanyard_api::work::Work;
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
    pub problems: Vec<String>,
    unconfirmed: Vec<Sent<'a>>,
    confirmed: usize,
}

struct Sent<'a> {
    id: &'a ObjectId,
    /// As the hub stored it.
    work: Work,
    /// Why the agent's last try failed.
    last_error: Option<String>,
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

impl<'a> Batch<'a> {
    pub fn new(works: Works) -> Self {
        Self { works, problems: Vec::new(), unconfirmed: Vec::new(), confirmed: 0 }
    }

    /// Records a Work that the hub has accepted.
    pub fn add(&mut self, id: &'a ObjectId, work: Work) {
        self.unconfirmed.push(Sent { id, work, last_error: None });
    }

    /// Polls until every Work is confirmed or has failed. What is unconfirmed after `limit` becomes a problem.
    pub async fn confirm<O: Operation>(&mut self, limit: Duration) {
        let total = self.unconfirmed.len();
        if total > 0 && !self.works.cluster_is_ready {
            print_progress(&self.works.cluster, "the cluster is not Ready; waiting for its agent");
        }
        let started = Instant::now();
        let mut hub_error = None;
        let poll = async {
            while !self.unconfirmed.is_empty() {
                sleep((started.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(2))).await;
                let _permit = POLLS.acquire().await;
                let found = self.works.find(self.unconfirmed.iter().map(|sent| sent.id)).await;
                match found {
                    Ok(found) => {
                        hub_error = None;
                        self.update::<O>(&found, total);
                    }
                    Err(error) => hub_error = Some(describe(error.as_ref())),
                }
            }
        };
        if timeout(limit, poll).await.is_ok() {
            return;
        }
        for sent in &self.unconfirmed {
            let why = sent.last_error.as_deref().unwrap_or("its agent has not confirmed it");
            self.problems.push(format!("{}: {why}", sent.id));
        }
        self.problems.extend(hub_error);
        self.problems.push(format!("stopped waiting after {limit:?}; the request stands, and the agent keeps to it"));
    }

    fn update<O: Operation>(&mut self, found: &Found, total: usize) {
        let cluster = &self.works.cluster;
        let confirmed_before = self.confirmed;
        for mut sent in std::mem::take(&mut self.unconfirmed) {
            let now = found.carrying(sent.id).find(|work| work.uid() == sent.work.uid());
            match O::progress(&sent.work, now) {
                Progress::Done => self.confirmed += 1,
                Progress::Failed(why) => self.problems.push(format!("{}: {why}", sent.id)),
                Progress::Waiting => self.unconfirmed.push(sent),
                Progress::Retrying(why) => {
                    if sent.last_error.as_ref() != Some(&why) {
                        print_progress(cluster, format_args!("{} is not {} yet: {why}", sent.id, O::OUTCOME));
                    }
                    sent.last_error = Some(why);
                    self.unconfirmed.push(sent);
                }
            }
        }
        if self.confirmed > confirmed_before {
            print_progress(cluster, format_args!("{} of {total} {}", self.confirmed, O::OUTCOME));
        }
    }
}
