use super::*;
use crate::link::Epoch;
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

/// An API server with one collection, whose watches report nothing.
#[derive(Default)]
struct Server {
    /// The resourceVersion and the content of each object.
    objects: BTreeMap<String, (u64, &'static str)>,
    epoch: Epoch,
    /// The objects that it has sent whole.
    downloads: Vec<String>,
    /// The connection breaks on a page with more whole objects than this.
    largest_page: Option<usize>,
    /// The connection breaks once, when this object is to be sent.
    breaks_at: Option<&'static str>,
    forbids_watches: bool,
    watches_end: CancellationToken,
}

impl Server {
    fn answer(&mut self, request: &Request<kube::client::Body>) -> Result<(u16, Option<Value>), BoxError> {
        let query = request.uri().query().unwrap_or_default();
        let param = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name));
        if param("watch=").is_some() {
            return Ok(if self.forbids_watches { (403, Some(json!({"message": "no"}))) } else { (200, None) });
        }
        let only = param("fieldSelector=metadata.name%3D");
        let mut rest = (self.objects.range(param("continue=").unwrap_or_default().to_owned()..))
            .filter(|(name, _)| only.is_none_or(|only| only == *name));
        let page: Vec<_> = rest.by_ref().take(param("limit=").map_or(usize::MAX, |n| n.parse().unwrap())).collect();
        if !request.headers().get("accept").is_some_and(|accept| accept.to_str().unwrap().contains("Partial")) {
            if self.largest_page.is_some_and(|largest| page.len() > largest)
                || self.breaks_at.take_if(|at| page.iter().any(|(name, _)| name == at)).is_some()
            {
                return Err("the connection broke".into());
            }
            self.downloads.extend(page.iter().map(|(name, _)| (*name).clone()));
        }
        let item = |(name, (version, content)): &(&String, &(u64, &str))| {
            let metadata = json!({"namespace": "ns", "name": name, "resourceVersion": version.to_string()});
            json!({"metadata": metadata, "data": {"content": content}})
        };
        let latest = self.objects.values().map(|(version, _)| *version).max().unwrap_or(1);
        let metadata = json!({"resourceVersion": latest.to_string(), "continue": rest.next().map(|(name, _)| name)});
        Ok((200, Some(json!({"metadata": metadata, "items": page.iter().map(item).collect::<Vec<_>>()}))))
    }
}

struct Followed {
    server: Arc<Mutex<Server>>,
    mirror: Arc<Mirror<String>>,
}

impl Followed {
    /// Follows the objects `a` to `e`, four to a page.
    async fn start(mut server: Server) -> Self {
        server.objects =
            ["a", "b", "c", "d", "e"].into_iter().zip(101..).map(|(k, v)| (k.into(), (v, "old"))).collect();
        let this = Self { server: Arc::new(Mutex::new(server)), mirror: Arc::default() };
        let (server, mirror) = (this.server.clone(), this.mirror.clone());
        let service = tower::service_fn(move |request| {
            let mut server = server.lock();
            std::future::ready(server.answer(&request).map(|(code, body)| {
                let silence = futures::stream::pending::<Result<hyper::body::Frame<Bytes>, BoxError>>();
                let watch = StreamBody::new(silence.take_until(server.watches_end.clone().cancelled_owned()));
                let body = body.map_or(watch.boxed_unsync(), |body| crate::link::whole(body.to_string().into()));
                Response::builder().status(code).extension(server.epoch).body(body).unwrap()
            }))
        });
        let api = Api::<ConfigMap>::all(kube::Client::new(service, "ns"));
        let content = |map: ConfigMap| map.data.unwrap()["content"].clone();
        let config = watcher::Config::default().page_size(4);
        tokio::spawn(async move { mirror.follow(api, config, content, |_, _, _| {}).await });
        sleep(Duration::from_secs(20)).await;
        this
    }

    /// Changes the server, ends the watch cleanly, and returns what the mirror then downloads.
    async fn after(&self, change: impl FnOnce(&mut Server)) -> Vec<String> {
        {
            let mut server = self.server.lock();
            server.downloads.clear();
            change(&mut server);
            std::mem::take(&mut server.watches_end).cancel();
        }
        sleep(Duration::from_secs(20)).await;
        self.server.lock().downloads.clone()
    }

    fn content(&self) -> String {
        self.mirror.all().iter().map(|(key, value)| format!("{}={value}", key.name)).collect::<Vec<_>>().join(" ")
    }
}

const ALL_OLD: &str = "a=old b=old c=old d=old e=old";

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_cleanly_resumes_without_a_list() {
    let followed = Followed::start(Server::default()).await;
    assert!(followed.after(|_| {}).await.is_empty());
    assert_eq!(*followed.mirror.state().borrow(), WatchState { lists: 1, error: None, down_since: None });
}

#[tokio::test(start_paused = true)]
async fn after_a_failure_only_what_changed_is_downloaded() {
    let followed = Followed::start(Server::default()).await;
    let downloads = followed.after(|server| {
        server.forbids_watches = true;
        server.objects.remove("a");
        server.objects.extend([("c".into(), (200, "new")), ("f".into(), (201, "new"))]);
    });
    assert_eq!(downloads.await, ["c", "f"]);
    assert_eq!(followed.content(), "b=old c=new d=old e=old f=new");
}

#[tokio::test(start_paused = true)]
async fn a_watch_is_down_until_it_opens_although_lists_succeed() {
    let started = Instant::now();
    let followed = Followed::start(Server { forbids_watches: true, ..Server::default() }).await;
    let state = followed.mirror.state();
    assert_eq!((state.borrow().down_since, state.borrow().error.as_deref()), (Some(started), Some("no")));
    followed.after(|server| server.forbids_watches = false).await;
    assert_eq!((state.borrow().down_since, state.borrow().error.as_deref()), (None, None));
}

#[tokio::test(start_paused = true)]
async fn a_broken_list_goes_on_where_it_was() {
    let followed = Followed::start(Server { breaks_at: Some("e"), ..Server::default() }).await;
    assert_eq!(followed.content(), ALL_OLD);
    assert_eq!(followed.server.lock().downloads, ["a", "b", "c", "d", "e"]);
}

#[tokio::test(start_paused = true)]
async fn pages_shrink_until_they_get_through() {
    let followed = Followed::start(Server { largest_page: Some(1), ..Server::default() }).await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!((followed.content().as_str(), followed.mirror.is_synced()), (ALL_OLD, true));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_went_back_in_time_is_read_again() {
    let followed = Followed::start(Server::default()).await;
    followed.after(|server| server.objects = [("a".into(), (7, "restored"))].into()).await;
    assert_eq!(followed.content(), "a=restored");
}

#[tokio::test(start_paused = true)]
async fn equal_versions_on_another_server_prove_nothing() {
    let followed = Followed::start(Server::default()).await;
    let moved = followed.after(|server| {
        server.epoch = Epoch(1);
        server.objects = [("a".into(), (101, "other")), ("b".into(), (900, "other"))].into();
    });
    moved.await;
    assert_eq!(followed.content(), "a=other b=other");
}

#[test]
fn late_news_never_overwrites_newer() {
    let (mirror, key) = (Mirror::default(), ObjectKey::new("ns", "a"));
    mirror.record(key.clone(), Version(5), "written");
    assert!(mirror.advance(&key, Version(4), Some(Arc::new("late event"))).is_none());
    assert!(mirror.advance(&key, Version(3), None).is_none());
    assert_eq!(mirror.get(&key).as_deref(), Some(&"written"));

    mirror.advance(&key, Version(7), None);
    mirror.record(key.clone(), Version(6), "late response");
    assert_eq!(mirror.get(&key), None);
}

#[test]
fn a_list_from_a_restored_server_wins() {
    let (mirror, key) = (Mirror::default(), ObjectKey::new("ns", "a"));
    mirror.record(key.clone(), Version(900), "before the restore");
    mirror.relist(&key, Some(Version(900)), Some((Version(2), Arc::new("restored"))));
    assert_eq!(mirror.get(&key).as_deref(), Some(&"restored"));
}
