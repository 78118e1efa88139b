//! The listener. It speaks only HTTP/1.1, where each request has its own connection and so its own back-pressure.

use super::{
    Gateway, handler,
    trust::{self, Issuers},
};
use futures::FutureExt;
use http_body_util::BodyExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use lanyard_daemon::errors::describe;
use lanyard_tunnel::boxed;
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use std::{pin::pin, sync::Arc, time::Duration};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Longer than the hub keeps an idle connection, so that it never sends on one that is just being closed.
const IDLE: Duration = Duration::from_secs(120);
/// For requests under way when the replica stops. Watches would never finish.
const DRAIN: Duration = Duration::from_secs(1);
/// Each of a caller's groups is a header.
const MAX_HEADERS: usize = 1100;

pub async fn serve(gateway: &Arc<Gateway>, listener: TcpListener, stop: impl Future<Output = ()>) {
    let (connections, draining) = (TaskTracker::new(), CancellationToken::new());
    let (mut aggregator, mut credential) = (gateway.aggregator.subscribe(), gateway.credential.subscribe());
    let mut tls = acceptor(gateway);
    let mut stop = pin!(stop);
    loop {
        tokio::select! {
            () = &mut stop => break,
            _ = aggregator.changed() => tls = acceptor(gateway),
            _ = credential.changed() => tls = acceptor(gateway),
            accepted = listener.accept() => match (accepted, &tls) {
                (Ok((socket, _)), Some(tls)) => {
                    connections.spawn(connection(gateway.clone(), tls.clone(), socket, draining.clone()));
                }
                // Out of file descriptors, most likely.
                _ => sleep(Duration::from_millis(100)).await,
            },
        }
    }
    drop(listener);
    draining.cancel();
    connections.close();
    let _ = timeout(DRAIN, connections.wait()).await;
}

fn acceptor(gateway: &Gateway) -> Option<TlsAcceptor> {
    let own = gateway.credential.borrow().clone().ok()?;
    let mut roots = own.issuers.roots.clone();
    roots.extend(gateway.aggregator.borrow().iter().flat_map(|aggregator| aggregator.issuers.roots.clone()));
    let config = Issuers::new(roots).and_then(|clients| {
        let key = PrivateKeyDer::Pkcs8(own.key.serialize_der().into());
        let builder = ServerConfig::builder_with_provider(trust::crypto()?).with_safe_default_protocol_versions()?;
        let builder = builder.with_client_cert_verifier(clients.verifier);
        Ok(builder.with_single_cert(vec![own.certificate.der().clone()], key)?)
    });
    let config = config.inspect_err(|error| tracing::error!(error = describe(error.as_ref()), "cannot serve TLS"));
    Some(Arc::new(config.ok()?).into())
}

async fn connection(gateway: Arc<Gateway>, tls: TlsAcceptor, socket: TcpStream, draining: CancellationToken) {
    // Without it, keystrokes in an exec would wait for each other.
    let _ = socket.set_nodelay(true);
    let stream = match timeout(HANDSHAKE_DEADLINE, tls.accept(socket)).await.unwrap_or_else(|late| Err(late.into())) {
        Ok(stream) => stream,
        Err(error) => return tracing::debug!(%error, "a TLS handshake failed"),
    };
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
    let service = service_fn(move |request: http::Request<_>| {
        let answer = handler::answer(gateway.clone(), trust::identify(&gateway, &chain), request.map(boxed));
        // With a boxed error in the body, rustc cannot prove that the connection's future is Send.
        answer
            .map(|response| response.map(|body| body.map_err(std::io::Error::other).boxed_unsync()))
            .never_error()
            .boxed()
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_headers(MAX_HEADERS);
    let mut serving = pin!(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
    if draining.run_until_cancelled(&mut serving).await.is_none() {
        serving.as_mut().graceful_shutdown();
        let _ = serving.await;
    }
}
