//! A stand-in for a kubelet, so that a member's real API server has something to stream from.

use super::*;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use lanyard_tunnel::{Body, headers, whole};
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// More than every buffer on the way can hold.
pub const FLOOD: usize = 256 << 20;

pub type Connection = TokioIo<hyper::upgrade::Upgraded>;

/// Runs the pod `app`. Its container `quiet` logs one line and stays, `loud` logs [`FLOOD`] bytes, and any upgraded
/// connection is echoed.
pub struct Kubelet {
    pub namespace: String,
    pub pod: String,
    pub flooded: Arc<AtomicUsize>,
    node: String,
}

impl Kubelet {
    pub async fn start(member: &Member) -> Result<Self> {
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let provider = rustls::crypto::CryptoProvider::get_default().context("no provider")?.clone();
        let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let tls = tls.with_no_client_auth().with_single_cert(vec![own.cert.der().clone()], own.signing_key.into())?;
        let tls = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let (port, flooded) = (listener.local_addr()?.port(), Arc::new(AtomicUsize::new(0)));
        let counter = flooded.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let Ok(stream) = tls.accept(socket).await else { continue };
                let counter = counter.clone();
                let answer = move |request| std::future::ready(answer(request, counter.clone())).never_error();
                let http = hyper::server::conn::http1::Builder::new();
                tokio::spawn(
                    http.serve_connection(TokioIo::new(stream), hyper::service::service_fn(answer)).with_upgrades(),
                );
            }
        });

        let (node, namespace) = (unique("node"), member.namespace("streams").await?);
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        });
        member.create("/api/v1/nodes", &json!({"metadata": {"name": node}, "status": status})).await?;
        member.wait_for(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/default"), |_| true).await?;
        let containers = json!([{"name": "quiet", "image": "none"}, {"name": "loud", "image": "none"}]);
        let spec = json!({"nodeName": node, "containers": containers, "terminationGracePeriodSeconds": 0});
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        member.create(&pods, &json!({"metadata": {"name": "app"}, "spec": spec})).await?;
        Ok(Self { namespace, pod: format!("{pods}/app"), flooded, node })
    }

    pub async fn remove(self, member: &Member) -> Result<()> {
        member.delete(&self.pod).await?;
        member.delete(&format!("/api/v1/nodes/{}", self.node)).await
    }

    /// A port-forward through the hub, upgraded to `protocol`.
    pub async fn connect(
        &self,
        hub: &ReloadableClient,
        member: &Member,
        method: &str,
        protocol: &str,
    ) -> Result<Connection> {
        let request = Request::builder().method(method).uri(proxy(&member.name, &format!("{}/portforward", self.pod)));
        let response = send(hub, request.header("connection", "Upgrade").header("upgrade", protocol), "").await?;
        ensure!(response.status() == 101, "{}", body_of(response).await?);
        ensure!(response.headers()["upgrade"] == protocol);
        Ok(TokioIo::new(hyper::upgrade::on(response).await?))
    }
}

pub async fn echoes(connection: &mut Connection, length: usize) -> Result<()> {
    let sent: Vec<_> = (0..length).map(|n| (n % 251) as u8).collect();
    let ((mut from, mut to), mut echoed) = (tokio::io::split(connection), vec![0; length]);
    let write = async { to.write_all(&sent).await.and(to.flush().await) };
    tokio::time::timeout(Duration::from_secs(60), async { tokio::try_join!(write, from.read_exact(&mut echoed)) })
        .await??;
    ensure!(echoed == sent, "other bytes came back");
    Ok(())
}

/// Waits until the other side closes the connection.
pub async fn ends(connection: &mut Connection) -> Result<()> {
    let read = tokio::time::timeout(Duration::from_secs(60), connection.read(&mut [0])).await;
    ensure!(!matches!(read.context("the connection is still open")?, Ok(1..)), "it sent more");
    Ok(())
}

fn answer(mut request: Request<Incoming>, flooded: Arc<AtomicUsize>) -> Response<Body> {
    if let Some(protocol) = headers::upgrade(request.headers()) {
        let mut response = Response::new(whole(""));
        *response.status_mut() = http::StatusCode::SWITCHING_PROTOCOLS;
        headers::set_upgrade(response.headers_mut(), protocol);
        tokio::spawn(async move {
            let (mut from, mut to) = tokio::io::split(TokioIo::new(hyper::upgrade::on(&mut request).await?));
            anyhow::Ok(tokio::io::copy(&mut from, &mut to).await?)
        });
        return response;
    }
    let chunks = if request.uri().path().ends_with("/loud") {
        let count = move |chunk: &Bytes| _ = flooded.fetch_add(chunk.len(), Ordering::Relaxed);
        stream::repeat(Bytes::from(vec![b'x'; 1 << 16])).take(FLOOD >> 16).inspect(count).boxed()
    } else {
        stream::iter([Bytes::from("started\n")]).chain(stream::pending()).boxed()
    };
    Response::new(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed_unsync())
}
