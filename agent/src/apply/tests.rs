//! Sequences of calls on the engine, against a stand-in for the member that stores objects and reports no changes.

use super::{object::set, *};
use futures::stream;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use lanyard_api::cluster::OrphanReason;
use lanyard_daemon::client::{StreamingBody, whole};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;

const OBJECTS: &str = "/apis/test/v1/things";

/// Every change of `data` is drift, and allows more than the manifest does.
struct Things<const ARE_GRANTS: bool>;

impl<const ARE_GRANTS: bool> Rules for Things<ARE_GRANTS> {
    const LABEL: &str = "test";
    const FIELD_MANAGER: &str = "test";
    const ON_DOUBT: OnDoubt = if ARE_GRANTS { OnDoubt::Remove } else { OnDoubt::Keep };
    const CONFLICT_REMEDY: &str = "";
    type Detail = ();

    fn detail(&self, _: &Kind, _: &Live) {}

    fn fingerprint(&self, live: &Live) -> Digest {
        Digest::of_json(&live.json["data"])
    }

    fn needs_replacing(&self, _: &ObjectId, _: &Value, _: &Live) -> bool {
        false
    }

    fn exceeds(&self, manifest: &Value, live: &Live) -> bool {
        ARE_GRANTS && manifest["data"] != live.json["data"]
    }
}

#[derive(Default)]
struct Member {
    objects: BTreeMap<String, Value>,
    /// Such as `save` for the ledger, or `PATCH a` for the object `a`.
    writes: Vec<String>,
    ledger_is_full: bool,
    refuses_updates: bool,
}

impl Member {
    /// `None` for a request that is never answered.
    fn answer(&mut self, method: &Method, path: &str, mut sent: Value) -> Option<(u16, Value)> {
        let refusal = |code: u16, name: &str| {
            Some((
                code,
                json!({"kind": "Status", "status": "Failure", "code": code, "reason": if code == 404 { "NotFound" } else { "" }, "details": {"name": name}}),
            ))
        };
        let version = (self.writes.len() + 2).to_string();
        if path == "/apis/test/v1" {
            let thing =
                json!({"name": "things", "singularName": "", "kind": "Thing", "namespaced": false, "verbs": []});
            return Some((200, json!({"groupVersion": "test/v1", "resources": [thing]})));
        }
        if path == "/apis/hanging/v1" {
            return None;
        }
        let Some(name) = path.strip_prefix(&format!("{OBJECTS}/")) else {
            if method == Method::GET {
                return Some((200, json!({"metadata": {"resourceVersion": "1"}, "items": []})));
            }
            self.writes.push("save".to_owned());
            return if self.ledger_is_full {
                refusal(403, "")
            } else {
                Some((200, json!({"metadata": {"resourceVersion": version}})))
            };
        };
        if method != Method::GET {
            self.writes.push(format!("{method} {name}"));
        }
        let is_create = sent["metadata"]["uid"].is_null();
        match (method.as_str(), self.objects.get(name).cloned()) {
            ("PATCH", Some(_)) if is_create => refusal(409, name),
            ("PATCH", Some(_)) if self.refuses_updates => refusal(403, name),
            ("PATCH", _) => {
                if is_create {
                    set(&mut sent, &["metadata", "uid"], format!("uid-{version}"));
                }
                set(&mut sent, &["metadata", "resourceVersion"], version);
                self.objects.insert(name.to_owned(), sent.clone());
                Some((200, sent))
            }
            (_, None) => refusal(404, name),
            ("DELETE", Some(_)) => self.objects.remove(name).map(|object| (200, object)),
            (_, Some(object)) => Some((200, object)),
        }
    }
}

async fn serve(
    member: Arc<Mutex<Member>>,
    request: Request<kube::client::Body>,
) -> anyhow::Result<Response<StreamingBody>> {
    let (request, body) = request.into_parts();
    if request.uri.query().is_some_and(|query| query.contains("watch=true")) {
        return Ok(Response::new(StreamBody::new(stream::pending()).boxed_unsync()));
    }
    let sent = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
    let answer = member.lock().answer(&request.method, request.uri.path(), sent);
    let Some((code, body)) = answer else { return std::future::pending().await };
    tokio::time::sleep(Duration::from_millis(10)).await;
    Ok(Response::builder().status(code).body(whole(body.to_string().into()))?)
}

struct Bench<const ARE_GRANTS: bool> {
    engine: Arc<Engine<Things<ARE_GRANTS>>>,
    member: Arc<Mutex<Member>>,
}

type Workloads = Bench<false>;
type Grants = Bench<true>;

impl<const ARE_GRANTS: bool> Bench<ARE_GRANTS> {
    async fn start() -> Self {
        let member = Arc::<Mutex<Member>>::default();
        let served = member.clone();
        let client = Client::new(tower::service_fn(move |request| serve(served.clone(), request)), "ns");
        let engine = Arc::new(Engine::open(client, "ns", Things, Queue::new(Duration::from_secs(1))).await);
        let running = engine.clone();
        tokio::spawn(async move { running.run(&CancellationToken::new()).await });
        Self { engine, member }
    }

    fn claim(&self, owner: &str, name: &str, data: &str) -> Claimed {
        let kind = Kind::new("test", "v1", "Thing", "things", false);
        let wanted =
            Wanted::new(kind.clone(), kind.id("", name), json!({"metadata": {"name": name}, "data": data}), false);
        self.engine.claims().claim(&Owner { name: owner.to_owned(), ..Owner::default() }, wanted)
    }

    async fn apply(&self, owner: &str, name: &str, data: &str) -> Result<Change, ApplyError> {
        Ok(self.engine.converge(&self.claim(owner, name, data)).await?.0)
    }

    async fn release(&self, owner: &str, name: &str, disposal: Disposal) {
        let id = Kind::new("test", "v1", "Thing", "things", false).id("", name);
        self.engine.release(owner, id.key(), disposal).await.unwrap();
    }

    fn data(&self, name: &str) -> Option<Value> {
        self.member.lock().objects.get(name).map(|object| object["data"].clone())
    }

    /// How long two objects take that come at once.
    async fn time_for_two(&self) -> Duration {
        let start = Instant::now();
        let later = async {
            tokio::time::sleep(Duration::from_millis(1)).await;
            self.apply("o", "b", "1").await
        };
        tokio::try_join!(self.apply("o", "a", "1"), later).unwrap();
        start.elapsed()
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_is_in_the_ledger_before_it_is_created() {
    let bench = Workloads::start().await;
    assert_eq!(bench.apply("o", "a", "1").await.unwrap(), Change::Applied);
    assert_eq!(bench.member.lock().writes, ["save", "PATCH a"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_created_that_the_ledger_cannot_hold() {
    let bench = Grants::start().await;
    bench.member.lock().ledger_is_full = true;
    assert!(matches!(bench.apply("o", "a", "1").await, Err(ApplyError::Ledger(_))));
    assert_eq!(bench.data("a"), None);
}

#[tokio::test(start_paused = true)]
async fn only_workloads_wait_to_share_a_write_to_the_ledger() {
    let gather = Duration::from_millis(80);
    assert!(Grants::start().await.time_for_two().await < gather);
    assert!(Workloads::start().await.time_for_two().await > gather);
}

#[tokio::test(start_paused = true)]
async fn someone_elses_object_is_neither_changed_nor_deleted() {
    let bench = Grants::start().await;
    bench.member.lock().objects.insert("a".to_owned(), json!({"metadata": {"uid": "theirs"}, "data": "theirs"}));
    assert!(matches!(bench.apply("o", "a", "1").await, Err(ApplyError::Foreign(_))));
    bench.release("o", "a", Disposal::Delete).await;
    assert_eq!(bench.data("a"), Some(json!("theirs")));
}

#[tokio::test(start_paused = true)]
async fn a_shared_object_changes_only_when_all_agree_and_goes_with_the_last_claim() {
    let bench = Workloads::start().await;
    bench.apply("first", "a", "1").await.unwrap();
    bench.apply("second", "a", "1").await.unwrap();
    assert!(matches!(bench.apply("first", "a", "2").await, Err(ApplyError::Shared(other)) if other == "second"));
    bench.release("second", "a", Disposal::Delete).await;
    assert_eq!(bench.data("a"), Some(json!("1")));
    bench.release("first", "a", Disposal::Delete).await;
    assert_eq!(bench.data("a"), None);
}

#[tokio::test(start_paused = true)]
async fn a_grant_does_not_stay_for_an_owner_that_wants_something_else_under_its_name() {
    let bench = Grants::start().await;
    bench.apply("first", "a", "1").await.unwrap();
    bench.claim("second", "a", "2");
    bench.release("first", "a", Disposal::Delete).await;
    assert_eq!(bench.data("a"), None);
}

#[tokio::test(start_paused = true)]
async fn an_orphan_stays_until_a_new_owner_adopts_it() {
    let bench = Workloads::start().await;
    bench.apply("first", "a", "1").await.unwrap();
    bench.release("first", "a", Disposal::Orphan(OrphanReason::WorkMissing)).await;
    assert_eq!((bench.engine.claims().orphans().len(), bench.data("a")), (1, Some(json!("1"))));
    assert_eq!(bench.apply("second", "a", "1").await.unwrap(), Change::None);
    assert!(bench.engine.claims().orphans().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_workload_whose_update_is_refused_stays() {
    let bench = Workloads::start().await;
    bench.apply("o", "a", "1").await.unwrap();
    bench.member.lock().refuses_updates = true;
    assert!(bench.apply("o", "a", "2").await.is_err());
    assert_eq!(bench.data("a"), Some(json!("1")));
}

#[tokio::test(start_paused = true)]
async fn a_grant_is_narrowed_in_place_and_deleted_if_that_is_refused() {
    let bench = Grants::start().await;
    bench.apply("o", "a", "wide").await.unwrap();
    assert_eq!(bench.engine.remove_excess(&bench.claim("o", "a", "narrow"), true).await.unwrap(), Change::Applied);
    bench.member.lock().refuses_updates = true;
    assert_eq!(bench.engine.remove_excess(&bench.claim("o", "a", "narrower"), true).await.unwrap(), Change::Deleted);
    assert_eq!(bench.data("a"), None);
}

#[tokio::test(start_paused = true)]
async fn an_aggregated_api_that_hangs_fails_only_its_own_kinds_and_then_keeps_one_caller_waiting() {
    let (bench, start) = (Workloads::start().await, Instant::now());
    let resolve = async |group| {
        let is_served = bench.engine.kinds().resolve(group, "v1", "Thing").await.is_ok();
        (is_served, start.elapsed().as_secs())
    };
    assert_eq!(tokio::join!(resolve("hanging"), resolve("test")), ((false, 10), (true, 0)));
    tokio::time::sleep(Duration::from_secs(1)).await;
    let (first, second) = tokio::join!(resolve("hanging"), resolve("hanging"));
    assert_eq!((first.min(second), first.max(second)), ((false, 11), (false, 21)));
}
