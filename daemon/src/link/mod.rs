//! A connection to one API server whose calls have deadlines and whose credential can change while it is in use.

mod transport;

pub use transport::StreamingBody;

use crate::retry::Backoff;
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response, StatusCode, header::RETRY_AFTER};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::Incoming;
use kube::{Client, Config, client::Body};
use std::{sync::Arc, time::Duration};
use tokio::sync::watch;
use tower::BoxError;
use transport::Transport;

/// Long enough for the slowest admission webhook that Kubernetes allows.
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("there is no credential for this API server yet")]
    NoCredential,
    #[error("no answer within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("the proxy must be an http:// URL: correct HTTPS_PROXY or the kubeconfig's proxy-url")]
    ProxyScheme,
}

/// Cheap to clone; clones share connections and the credential.
#[derive(Clone)]
pub struct Link {
    transport: watch::Sender<Option<Arc<Transport>>>,
    client: Client,
}

impl Link {
    pub fn new(config: Config) -> kube::Result<Self> {
        let link = Self::without_credential(config.default_namespace.clone());
        link.replace(config)?;
        Ok(link)
    }

    /// A link whose calls fail until [`Link::replace`] gives it a server and a credential.
    pub fn pending() -> Self {
        Self::without_credential("default".to_owned())
    }

    fn without_credential(namespace: String) -> Self {
        let transport = watch::Sender::new(None);
        let current = transport.subscribe();
        let service = tower::service_fn(move |request| call(current.borrow().clone(), request));
        Self { transport, client: Client::new(service, namespace) }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Switches every clone to a new server, CA or credential. Calls under way finish. Watches end cleanly and so
    /// resume where they were, on a new connection.
    pub fn replace(&self, config: Config) -> kube::Result<()> {
        if let Some(old) = self.transport.send_replace(Some(Arc::new(Transport::new(config)?))) {
            old.reconnect();
        }
        Ok(())
    }

    /// Resolves once the link has a credential.
    pub async fn ready(&self) {
        // `self` holds the sender, so the channel cannot close.
        let _ = self.transport.subscribe().wait_for(Option::is_some).await;
    }

    /// Resolves at the next [`Link::replace`] after this call.
    pub fn replaced(&self) -> impl Future<Output = ()> + use<> {
        let mut current = self.transport.subscribe();
        async move {
            let _ = current.changed().await;
        }
    }

    /// Drops all connections, for a caller whose own shorter deadline has passed.
    pub fn reconnect(&self) {
        if let Some(transport) = &*self.transport.borrow() {
            transport.reconnect();
        }
    }

    /// Sends one request over HTTP/1.1 with this link's credential, streaming both ways, with no retry and no deadline
    /// past connecting. The URI is a path and query. For upgrades and relayed requests.
    pub async fn stream(&self, request: Request<StreamingBody>) -> Result<Response<Incoming>, BoxError> {
        let transport = self.transport.borrow().clone().ok_or(LinkError::NoCredential)?;
        transport.send_alone(request).await
    }
}

async fn call(transport: Option<Arc<Transport>>, request: Request<Body>) -> Result<Response<StreamingBody>, BoxError> {
    let transport = transport.ok_or(LinkError::NoCredential)?;
    let (parts, body) = request.into_parts();
    let request = Request::from_parts(parts, body.collect().await?.to_bytes());
    let mut throttled = false;
    let result = tokio::time::timeout(DEADLINE, async {
        let mut backoff = Backoff::default();
        loop {
            let response = attempt(&transport, request.clone()).await?;
            throttled = response.status() == StatusCode::TOO_MANY_REQUESTS;
            if !throttled {
                return Ok(response);
            }
            let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            tokio::time::sleep(Duration::from_secs(asked.unwrap_or(0)).saturating_add(backoff.next_delay())).await;
        }
    })
    .await;
    result.unwrap_or_else(|_| {
        // Without HTTP/2 pings, a missed deadline is the only sign that the watches' connections are dead too.
        if !throttled {
            transport.reconnect();
        }
        Err(LinkError::TimedOut(DEADLINE).into())
    })
}

async fn attempt(transport: &Transport, request: Request<Bytes>) -> Result<Response<StreamingBody>, BoxError> {
    let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
    let lane = transport.lane()?;
    let (parts, body) = lane.send(request.map(whole)).await?.into_parts();
    let body = if is_watch && parts.status.is_success() {
        let frames = BodyStream::new(body).take_until(async move { lane.closed().await });
        StreamBody::new(frames).map_err(BoxError::from).boxed_unsync()
    } else {
        whole(body.collect().await?.to_bytes())
    };
    Ok(Response::from_parts(parts, body))
}

/// A body that is already in memory.
pub fn whole(bytes: Bytes) -> StreamingBody {
    Full::new(bytes).map_err(BoxError::from).boxed_unsync()
}

#[tokio::test]
async fn a_429_is_tried_again_no_sooner_than_the_server_asks() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    crate::install_crypto();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let client = Link::new(Config::new(url.parse().unwrap())).unwrap().client();
    let answer = async |head: &str| {
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        while !lines.next_line().await.unwrap().unwrap().is_empty() {}
        let at = std::time::Instant::now();
        let response = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok");
        lines.into_inner().write_all(response.as_bytes()).await.unwrap();
        at
    };
    let server = async { Ok((answer("429 Too Many Requests\r\nretry-after: 1").await, answer("200 OK").await)) };
    let call = client.request_text(Request::get("/").body(Vec::new()).unwrap());
    let ((refused, served), body) = tokio::try_join!(server, call).unwrap();
    assert_eq!(body, "ok");
    assert!(served - refused >= Duration::from_secs(1));
}
