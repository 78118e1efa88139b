//! Connections for one server and credential.

use super::LinkError;
use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::{Config, client::ConfigExt};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

pub type StreamingBody = UnsyncBoxBody<Bytes, BoxError>;
type Sender = BoxCloneSyncService<Request<StreamingBody>, Response<Incoming>, BoxError>;
type Answer = BoxFuture<'static, Result<Response<Incoming>, BoxError>>;
type Dialer = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A silent connection is pinged after this long, and dropped after as long again.
const PING: Duration = Duration::from_secs(10);
/// The API server allows 100 streams on a connection, and hyper would queue the rest behind watches that never end.
const STREAMS_PER_LANE: usize = 80;

pub(super) struct Transport {
    config: Config,
    tls: rustls::ClientConfig,
    alone: Sender,
    lanes: Mutex<Vec<Arc<Lane>>>,
}

/// One HTTP/2 connection, or a pool where the server speaks only HTTP/1.1. Each request holds a reference to its lane.
pub(super) struct Lane {
    sender: Sender,
    closed: CancellationToken,
}

#[derive(Clone, Copy)]
enum Protocol {
    Http1,
    Negotiated,
}

impl Transport {
    pub fn new(config: Config) -> kube::Result<Self> {
        let tls = config.rustls_client_config()?;
        let alone = sender(&config, &tls, Protocol::Http1)?;
        Ok(Self { config, tls, alone, lanes: Mutex::default() })
    }

    pub fn lane(&self) -> kube::Result<Arc<Lane>> {
        let mut lanes = self.lanes.lock();
        if let Some(lane) = lanes.iter().find(|lane| Arc::strong_count(lane) <= STREAMS_PER_LANE) {
            return Ok(lane.clone());
        }
        let sender = sender(&self.config, &self.tls, Protocol::Negotiated)?;
        let lane = Arc::new(Lane { sender, closed: CancellationToken::new() });
        lanes.push(lane.clone());
        Ok(lane)
    }

    pub fn reconnect(&self) {
        self.lanes.lock().drain(..).for_each(|lane| lane.closed.cancel());
    }

    pub fn send_alone(&self, request: Request<StreamingBody>) -> Answer {
        self.alone.clone().oneshot(request).boxed()
    }
}

impl Lane {
    pub fn send(&self, request: Request<StreamingBody>) -> Answer {
        self.sender.clone().oneshot(request).boxed()
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

fn sender(config: &Config, tls: &rustls::ClientConfig, protocol: Protocol) -> kube::Result<Sender> {
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = name.clone().try_into().map_err(|error| kube::Error::Service(Box::new(error)))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let https = match protocol {
        Protocol::Http1 => https.enable_http1().wrap_connector(dialer(config)?),
        Protocol::Negotiated => https.enable_all_versions().wrap_connector(dialer(config)?),
    };
    let connector = tower::service_fn(move |uri: Uri| {
        tokio::time::timeout(CONNECT_TIMEOUT, https.clone().oneshot(uri))
            .map(|result| result.unwrap_or_else(|_| Err(LinkError::TimedOut(CONNECT_TIMEOUT).into())))
            .boxed()
    });
    let client = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING)
        .http2_keep_alive_timeout(PING)
        .http2_keep_alive_while_idle(true)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(client);
    Ok(Sender::new(service))
}

fn dialer(config: &Config) -> kube::Result<Dialer> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PING));
    let Some(url) = &config.proxy_url else { return Ok(Dialer::new(tcp.map_err(BoxError::from))) };
    let proxy = Matcher::builder().all(url.to_string()).build_lossy().intercept(&config.cluster_url);
    let proxy = proxy.filter(|proxy| proxy.uri().scheme_str() == Some("http"));
    let proxy = proxy.ok_or_else(|| kube::Error::Service(LinkError::ProxyScheme.into()))?;
    let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
    if let Some(credential) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credential.clone());
    }
    Ok(Dialer::new(tunnel.map_err(BoxError::from)))
}
