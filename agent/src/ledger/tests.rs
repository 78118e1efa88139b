//! The ledger against a stand-in for the member's Secrets.

use super::*;
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::try_join_all;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::Instant;

impl Entry for u32 {
    const PER_PAGE: usize = 4;

    fn key(&self) -> Digest {
        Digest::of([self.to_be_bytes()])
    }
}

/// How long the stand-in takes over a write.
const WRITE_TIME: Duration = Duration::from_millis(10);

/// The method and the page's number of each write.
type Writes = Arc<Mutex<Vec<String>>>;

/// Opens a book whose pages hold these texts.
async fn open(pages: &[&str]) -> (Ledger<u32>, Writes) {
    let page = |(number, entries): (usize, &&str)| {
        let metadata = json!({"name": format!("lanyard-ledger-test-{number}"), "resourceVersion": "1"});
        let data = json!({"version": BASE64_STANDARD.encode("1"), "entries": BASE64_STANDARD.encode(entries)});
        json!({"metadata": metadata, "data": data})
    };
    let list = json!({"metadata": {}, "items": pages.iter().enumerate().map(page).collect::<Vec<_>>()});
    let writes = Writes::default();
    let log = writes.clone();
    let member = tower::service_fn(move |request| answer(request, list.clone(), log.clone()));
    (Ledger::open(Client::new(member, "ns"), "ns", "test").await, writes)
}

async fn answer(request: http::Request<Body>, list: Value, writes: Writes) -> anyhow::Result<http::Response<Body>> {
    let (request, body) = request.into_parts();
    let mut answer = list;
    if request.method != http::Method::GET {
        let sent: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
        let name = sent["metadata"]["name"].as_str().unwrap_or(request.uri.path());
        writes.lock().push(format!("{} {}", request.method, name.rsplit('-').next().unwrap()));
        tokio::time::sleep(WRITE_TIME).await;
        answer = json!({"metadata": {"resourceVersion": "2"}});
    }
    Ok(http::Response::new(Body::from(serde_json::to_vec(&answer)?)))
}

/// Puts each entry this long after the one before, and saves it. Returns how long all of that took.
async fn save_each(ledger: &Ledger<u32>, entries: u32, gap: Duration, urgency: Urgency) -> Duration {
    let start = Instant::now();
    let saves = (0..entries).map(|entry| async move {
        tokio::time::sleep(gap * entry).await;
        ledger.put(entry);
        ledger.save(entry.key(), urgency).await
    });
    try_join_all(saves).await.unwrap();
    start.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_change_that_comes_alone_is_written_at_once() {
    let (ledger, _) = open(&[]).await;
    assert_eq!(save_each(&ledger, 1, Duration::ZERO, Urgency::MayShareWrite).await, WRITE_TIME);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_shares_writes() {
    let (ledger, writes) = open(&[]).await;
    save_each(&ledger, 12, Duration::from_millis(6), Urgency::MayShareWrite).await;
    assert_eq!(*writes.lock(), ["POST 0", "PUT 0", "POST 1", "POST 2"]);
}

#[tokio::test(start_paused = true)]
async fn a_page_that_does_not_fill_is_written_after_a_bounded_wait() {
    let (ledger, gap) = (open(&[]).await.0, Duration::from_millis(5));
    assert_eq!(save_each(&ledger, 2, gap, Urgency::MayShareWrite).await, gap + GATHER + WRITE_TIME);
}

#[tokio::test(start_paused = true)]
async fn an_urgent_change_waits_for_no_company() {
    let (ledger, _) = open(&[]).await;
    assert_eq!(save_each(&ledger, 2, Duration::from_millis(5), Urgency::Now).await, 2 * WRITE_TIME);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_page_costs_only_its_own_entries_and_is_never_written() {
    let (ledger, writes) = open(&["[1, 2", "[3, 4, 5, 6]"]).await;
    assert_eq!(ledger.all().len(), 4);
    ledger.put(1);
    ledger.save(1.key(), Urgency::Now).await.unwrap();
    assert_eq!(*writes.lock(), ["POST 2"]);
}

#[tokio::test(start_paused = true)]
async fn an_entry_on_two_pages_is_removed_from_both() {
    let (ledger, writes) = open(&["[1, 2]", "[1]"]).await;
    ledger.remove(1.key());
    ledger.save(1.key(), Urgency::Now).await.unwrap();
    assert_eq!(*writes.lock(), ["DELETE 1", "PUT 0"]);
}
