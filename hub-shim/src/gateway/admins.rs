//! Whether a caller may do everything on the hub.

use super::user::HubUser;
use kube::Client;
use lanyard_daemon::errors::describe;
use lanyard_tunnel::Refusal;
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::{sync::OnceCell, time::Instant};

/// How long an answer is reused, and so how long a demoted admin stays one on members.
const CACHE_FOR: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Admins(Mutex<Answers>);

/// The whole cache is emptied at once, which limits both the age of an answer and the size of the map.
#[derive(Default)]
struct Answers {
    since: Option<Instant>,
    by_user: HashMap<HubUser, Arc<OnceCell<bool>>>,
}

impl Admins {
    pub async fn includes(&self, hub: &Client, user: &HubUser) -> Result<bool, Refusal> {
        let answer = {
            let mut answers = self.0.lock();
            if answers.since.is_none_or(|since| since.elapsed() > CACHE_FOR) {
                *answers = Answers { since: Some(Instant::now()), by_user: HashMap::new() };
            }
            answers.by_user.entry(user.clone()).or_default().clone()
        };
        let is_admin = answer.get_or_try_init(|| user.may_do_everything(hub)).await;
        is_admin.copied().map_err(|error| Refusal::HubFailed(describe(&error)))
    }
}
