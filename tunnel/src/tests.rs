//! Both ends together, in memory, in front of a small HTTP/1.1 server that stands for the member.

use crate::*;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, duplex},
    task::JoinHandle,
};

const PIPE: usize = 16 << 10;

/// One HTTP/1.1 exchange with `server`, which may switch protocols.
async fn exchange<F>(request: Request<Body>, server: impl Fn(Request<Body>) -> F + Send + 'static) -> Response<Incoming>
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let (near, far) = duplex(PIPE);
    let service = service_fn(move |request: Request<Incoming>| server(request.map(boxed)).never_error().boxed());
    let serving = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(far), service);
    tokio::spawn(serving.with_upgrades());
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(near)).await.unwrap();
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.unwrap()
}

/// `/flood/N` sends chunks of N bytes for ever, `/hang` never ends, `/twice` doubles the header `pad`, and `/echo` echoes
/// an upgraded connection.
async fn member(mut request: Request<Body>, sent: Arc<AtomicUsize>) -> Response<Body> {
    let path = request.uri().path().to_owned();
    if let Some(size) = path.strip_prefix("/flood/") {
        let chunk = Bytes::from(vec![b'x'; size.parse().unwrap()]);
        let chunks = stream::repeat(chunk).map(move |chunk| {
            sent.fetch_add(chunk.len(), Ordering::Relaxed);
            Ok(Frame::data(chunk))
        });
        return Response::new(StreamBody::new(chunks).boxed_unsync());
    }
    match path.as_str() {
        "/hang" => Response::new(StreamBody::new(stream::pending()).boxed_unsync()),
        "/twice" => {
            let pad = &request.headers()["pad"];
            Response::builder().header("one", pad).header("two", pad).body(whole("")).unwrap()
        }
        "/denied" => Response::builder().status(403).body(whole("denied")).unwrap(),
        "/echo" => {
            let mut response = Response::builder().status(101).body(whole("")).unwrap();
            headers::set_upgrade(response.headers_mut(), headers::upgrade(request.headers()).unwrap());
            tokio::spawn(async move {
                let (mut from, mut to) =
                    tokio::io::split(TokioIo::new(hyper::upgrade::on(&mut request).await.unwrap()));
                let _ = tokio::io::copy(&mut from, &mut to).await;
            });
            response
        }
        _ => Response::new(request.into_body()),
    }
}

struct Rig {
    tunnel: Tunnel,
    running: JoinHandle<hyper::Result<()>>,
    sent: Arc<AtomicUsize>,
}

impl Rig {
    async fn new() -> Self {
        let (hub, agent) = duplex(PIPE);
        let sent = Arc::new(AtomicUsize::new(0));
        let counter = sent.clone();
        tokio::spawn(serve(TokioIo::new(agent), move |caller, request| {
            assert!([alice(), bob()].contains(&caller));
            let sent = counter.clone();
            exchange(request, move |request| member(request, sent.clone()))
                .map(|answer| Ok((answer, Session::default())))
                .boxed()
        }));
        let (tunnel, running) = Tunnel::open(TokioIo::new(hub)).await.unwrap();
        Self { tunnel, running: tokio::spawn(running), sent }
    }

    async fn send(&self, request: Request<Body>) -> Response<Incoming> {
        self.send_as(alice, request).await
    }

    async fn send_as(&self, caller: fn() -> Caller, request: Request<Body>) -> Response<Incoming> {
        let tunnel = self.tunnel.clone();
        let gateway = move |request: Request<Body>| {
            let (tunnel, path) = (tunnel.clone(), MemberPath::new(request.uri().path()).unwrap());
            async move {
                tunnel
                    .send(&caller(), &path, request, Session::default())
                    .await
                    .unwrap_or_else(|refusal| refusal.response())
            }
        };
        exchange(request, gateway).await
    }

    async fn get(&self, path: &str) -> Response<Incoming> {
        self.send(Request::get(path).body(whole("")).unwrap()).await
    }

    async fn upgrade(&self, path: &str) -> Response<Incoming> {
        let request = Request::post(path).header("connection", "Upgrade").header("upgrade", "SPDY/3.1");
        self.send(request.body(whole("")).unwrap()).await
    }

    /// How much the member has sent once it can send no more.
    async fn settled(&self) -> usize {
        loop {
            let before = self.sent.load(Ordering::Relaxed);
            assert!(before < 64 << 20, "there is no back-pressure");
            tokio::time::sleep(Duration::from_millis(100)).await;
            if before == self.sent.load(Ordering::Relaxed) {
                return before;
            }
        }
    }
}

fn alice() -> Caller {
    let groups = vec![Name::new("dev").unwrap(), Name::new("a, b").unwrap()];
    Caller { user: Name::new("Alice Ö").unwrap(), groups, hub_admin: true }
}

fn bob() -> Caller {
    Caller { user: Name::new("bob").unwrap(), groups: Vec::new(), hub_admin: false }
}

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|n| (n % 251) as u8).collect()
}

#[tokio::test]
async fn stalled_readers_hold_back_the_member_and_nobody_else() {
    let rig = Rig::new().await;
    let mut stalled = vec![rig.get("/flood/64").await];
    for _ in 0..30 {
        stalled.push(rig.get("/flood/16384").await);
    }
    assert!(rig.settled().await < stalled.len() * (2 << 20));

    let sent = pattern(3 << 20);
    let echoed = rig.send(Request::post("/").body(whole(sent.clone())).unwrap()).await;
    assert!(echoed.collect().await.unwrap().to_bytes() == sent);
    for mut body in stalled.into_iter().skip(1).take(2).map(Response::into_body) {
        let mut read = 0;
        while read < 1 << 20 {
            read += body.frame().await.unwrap().unwrap().into_data().unwrap().len();
        }
    }
}

#[tokio::test]
async fn an_upgraded_connection_carries_every_byte_up_to_its_close() {
    let rig = Rig::new().await;
    let response = rig.upgrade("/echo").await;
    assert_eq!(response.headers()["upgrade"], "SPDY/3.1");
    let (mut from, mut to) = tokio::io::split(TokioIo::new(hyper::upgrade::on(response).await.unwrap()));
    let (sent, mut echoed) = (pattern(3 << 20), Vec::new());
    let write = async {
        to.write_all(&sent).await?;
        to.shutdown().await
    };
    tokio::try_join!(write, from.read_to_end(&mut echoed)).unwrap();
    assert!(echoed == sent, "{} of {} bytes", echoed.len(), sent.len());
}

#[tokio::test]
async fn an_upgrade_that_the_member_does_not_make_opens_nothing() {
    let rig = Rig::new().await;
    let denied = rig.upgrade("/denied").await;
    assert_eq!(denied.status(), StatusCode::FORBIDDEN);
    assert_eq!(denied.collect().await.unwrap().to_bytes(), "denied");
    assert_eq!(rig.upgrade("/").await.status(), StatusCode::BAD_GATEWAY);
}

#[tokio::test]
async fn closing_the_tunnel_cuts_open_streams_and_none_looks_complete() {
    let rig = Rig::new().await;
    let watch = rig.get("/hang").await;
    let mut exec = TokioIo::new(hyper::upgrade::on(rig.upgrade("/echo").await).await.unwrap());
    rig.running.abort();
    assert!(watch.collect().await.is_err());
    assert_eq!(exec.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(rig.get("/").await.status(), StatusCode::BAD_GATEWAY);
}

#[tokio::test]
async fn large_headers_fail_only_their_own_request() {
    let rig = Rig::new().await;
    let mut exec = TokioIo::new(hyper::upgrade::on(rig.upgrade("/echo").await).await.unwrap());
    for (path, kib, code) in [("/", 200, 200), ("/", 300, 431), ("/twice", 100, 200), ("/twice", 150, 502)] {
        // Huffman coding more than doubles a backslash.
        let request = Request::get(path).header("pad", "\\".repeat(kib << 10));
        assert_eq!(rig.send(request.body(whole("")).unwrap()).await.status(), code, "{path} {kib}");
    }
    exec.write_u8(7).await.unwrap();
    assert_eq!(exec.read_u8().await.unwrap(), 7);
}

#[tokio::test]
async fn a_user_past_their_share_is_refused_at_once_and_others_are_not() {
    let rig = Rig::new().await;
    let open = futures::future::join_all((0..MAX_STREAMS / 2).map(|_| rig.get("/hang"))).await;
    assert!(open.iter().all(|response| response.status() == StatusCode::OK));
    assert_eq!(rig.get("/").await.status(), StatusCode::TOO_MANY_REQUESTS);
    assert_eq!(rig.send_as(bob, Request::new(whole(""))).await.status(), StatusCode::OK);
    drop(open);
    let mut status = StatusCode::TOO_MANY_REQUESTS;
    while status == StatusCode::TOO_MANY_REQUESTS {
        status = rig.get("/").await.status();
    }
    assert_eq!(status, StatusCode::OK);
}
