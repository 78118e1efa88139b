//! The faults that need TLS ended: the relay poses as the hub, with the hub's own serving certificate.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::ControlPlane;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lie {
    Answer(u16),
    TruncateLists,
}

pub struct Impostor {
    folder: PathBuf,
    /// A client certificate cannot be passed on, so its holder is impersonated. A token is passed on as it is.
    admin: kube::Client,
    anonymous: kube::Client,
    pub lies: Arc<AtomicUsize>,
}

impl Impostor {
    pub async fn of(hub: &ControlPlane) -> Result<Self> {
        let anonymous = hub.session(json!({})).await?.client();
        Ok(Self { folder: hub.folder().into(), admin: hub.client(), anonymous, lies: Arc::default() })
    }

    pub async fn serve(&self, client: TcpStream, lie: Lie) -> Result<()> {
        let tls = tokio_rustls::TlsAcceptor::from(Arc::new(self.tls()?)).accept(client).await?;
        let peer = tls.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let (hub, identity) = match peer {
            Some(certificate) => (&self.admin, impersonation(certificate)?),
            None => (&self.anonymous, HeaderMap::new()),
        };
        let service = hyper::service::service_fn(|mut request: Request<Incoming>| {
            request.headers_mut().extend(identity.clone());
            respond(request, lie, hub.clone(), self.lies.clone())
        });
        let server = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
        server.serve_connection(TokioIo::new(tls), service).await.map_err(anyhow::Error::from_boxed)
    }

    /// Read for each connection, as the hub's CA may have been rotated.
    fn tls(&self) -> Result<rustls::ServerConfig> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_file_iter(self.folder.join("ca.crt"))?.flatten());
        let provider = rustls::crypto::CryptoProvider::get_default().context("no crypto provider")?;
        let clients = rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let clients = clients.allow_unauthenticated().build()?;
        let chain = vec![CertificateDer::from_pem_file(self.folder.join("server.crt"))?];
        let key = PrivateKeyDer::from_pem_file(self.folder.join("server.key"))?;
        let builder =
            rustls::ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_client_cert_verifier(clients).with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}

fn impersonation(certificate: &[u8]) -> Result<HeaderMap> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate)?;
    let mut headers = HeaderMap::new();
    for user in certificate.subject().iter_common_name() {
        headers.append("impersonate-user", user.as_str()?.parse()?);
    }
    for group in certificate.subject().iter_organization() {
        headers.append("impersonate-group", group.as_str()?.parse()?);
    }
    Ok(headers)
}

async fn respond(
    request: Request<Incoming>,
    lie: Lie,
    hub: kube::Client,
    lies: Arc<AtomicUsize>,
) -> Result<Response<Full<Bytes>>> {
    let reply = |code: u16, body: Bytes| {
        Ok(Response::builder().status(code).header("content-type", "application/json").body(Full::new(body))?)
    };
    if let Lie::Answer(code) = lie {
        lies.fetch_add(1, Ordering::Relaxed);
        return reply(code, status(code)?.to_string().into());
    }
    if request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true" || pair == "watch=1"))
    {
        return reply(200, format!("{}\n", json!({"type": "ERROR", "object": status(410)?})).into());
    }
    let (mut head, body) = request.into_parts();
    head.uri = head.uri.path_and_query().map_or("/", |path| path.as_str()).parse()?;
    head.version = Version::HTTP_11;
    for name in ["host", "accept-encoding", "upgrade", "connection"] {
        head.headers.remove(name);
    }
    let response = hub.send(Request::from_parts(head, body.collect().await?.to_bytes().into())).await?;
    let (code, mut body) = (response.status().as_u16(), response.into_body().collect_bytes().await?);
    if serde_json::from_slice::<Value>(&body).is_ok_and(|object| object["items"].is_array()) {
        lies.fetch_add(1, Ordering::Relaxed);
        body.truncate(body.len() / 2);
    }
    reply(code, body)
}

fn status(code: u16) -> Result<Value> {
    let reason = match code {
        410 => "Expired".to_owned(),
        500 => "InternalError".to_owned(),
        _ => StatusCode::from_u16(code)?.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    Ok(json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "a fault made by the test's relay",
    }))
}
