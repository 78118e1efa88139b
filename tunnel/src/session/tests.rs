use super::*;
use crate::whole;
use futures::future::join_all;

const SECOND: Duration = Duration::from_secs(1);

/// Decides when it is asked, and answers after `latency`.
#[derive(Default)]
struct Scripted {
    refused: Mutex<Vec<&'static str>>,
    failures_left: Mutex<usize>,
    asked: Mutex<Vec<&'static str>>,
    latency: Duration,
}

impl Authorizer for Scripted {
    type Access = &'static str;

    async fn allows(&self, access: &&'static str) -> Result<bool, String> {
        self.asked.lock().push(access);
        let allowed = !self.refused.lock().contains(access);
        sleep(self.latency).await;
        let mut failures_left = self.failures_left.lock();
        if *failures_left > 0 {
            *failures_left -= 1;
            return Err("down".to_owned());
        }
        Ok(allowed)
    }
}

fn table(latency: Duration) -> SessionTable<Scripted> {
    SessionTable::new(Scripted { latency, ..Scripted::default() })
}

#[tokio::test(start_paused = true)]
async fn only_refused_sessions_end_and_their_data_stops() {
    let table = table(SECOND);
    let (alice, bob) = (table.open("alice").guard(whole("a")), table.open("bob").guard(whole("b")));
    table.authorizer.refused.lock().push("alice");
    table.end_refused(|_| true).await;
    assert!(alice.collect().await.is_err());
    assert_eq!(bob.collect().await.unwrap().to_bytes(), "b");
}

#[tokio::test(start_paused = true)]
async fn a_user_who_is_allowed_again_gets_a_new_session() {
    let table = table(SECOND);
    let old = table.open("alice");
    table.authorizer.refused.lock().push("alice");
    table.end_refused(|_| true).await;
    assert!(old.has_ended() && !table.open("alice").has_ended());
}

#[tokio::test(start_paused = true)]
async fn closed_and_unselected_sessions_cost_no_review_and_equal_ones_share_one() {
    let table = table(SECOND);
    let _open = ["alice", "alice", "bob"].map(|access| table.open(access));
    drop(table.open("carol"));
    table.end_refused(|access| *access != "bob").await;
    assert_eq!(*table.authorizer.asked.lock(), ["alice"]);
    assert_eq!(table.open.lock().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_revocations_shares_its_reviews() {
    let table = table(SECOND);
    let _open = table.open("alice");
    join_all((0..100).map(|_| table.end_refused(|_| true))).await;
    assert_eq!(table.authorizer.asked.lock().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_review_that_began_before_a_revocation_does_not_count_for_it() {
    let table = table(2 * SECOND);
    let session = table.open("alice");
    let revoke = async {
        sleep(SECOND).await;
        table.authorizer.refused.lock().push("alice");
        table.end_refused(|_| true).await;
        assert!(session.has_ended());
    };
    tokio::join!(table.end_refused(|_| true), revoke);
}

#[tokio::test(start_paused = true)]
async fn a_short_failure_ends_nothing_and_a_long_one_ends_the_session() {
    let table = table(Duration::ZERO);
    let session = table.open("alice");
    for (failures, ends) in [(10, false), (usize::MAX, true)] {
        *table.authorizer.failures_left.lock() = failures;
        sleep(SECOND).await;
        table.end_refused(|_| true).await;
        assert_eq!(session.has_ended(), ends);
    }
}

#[tokio::test(start_paused = true)]
async fn any_loss_ends_a_session_within_30_s_however_slow_the_reviews() {
    for latency in [0, 5, 13, 60] {
        let table = table(latency * SECOND);
        let session = table.open("alice");
        let lose = async {
            sleep(Duration::from_millis(1)).await;
            table.authorizer.refused.lock().push("alice");
            sleep(30 * SECOND).await;
        };
        tokio::select! { never = table.keep_reviewing() => never, () = lose => {} }
        assert!(session.has_ended(), "{latency}");
    }
}
