//! A mutating webhook that writes something new into a ConfigMap every time that it is asked.

use base64::{Engine, prelude::BASE64_STANDARD};
use http_body_util::BodyExt;
use lanyard_tests::{pki::Authority, prelude::*};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

/// Registers it for ConfigMaps with the label `stamp`, and returns the registration's path. It serves until the test ends.
pub async fn install(member: &Member) -> Result<String> {
    let authority = Authority::new("webhook")?;
    let credential = authority.server(&["127.0.0.1"])?;
    let provider = rustls::crypto::CryptoProvider::get_default().context("no crypto provider")?;
    let tls = rustls::ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let tls = tls.with_no_client_auth().with_single_cert(
        vec![CertificateDer::from_pem_slice(credential.certificate.as_bytes())?],
        PrivateKeyDer::from_pem_slice(credential.key.as_bytes())?,
    )?;
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("https://{}/", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(socket) = acceptor.accept(socket).await else { continue };
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(
                http.serve_connection(hyper_util::rt::TokioIo::new(socket), hyper::service::service_fn(review)),
            );
        }
    });
    member
        .apply_json(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": unique("stamp")},
            "webhooks": [{
                "name": "stamp.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority.pem())},
                "objectSelector": {"matchExpressions": [{"key": "stamp", "operator": "Exists"}]},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE", "UPDATE"]}],
            }],
        }))
        .await
}

async fn review(request: http::Request<hyper::body::Incoming>) -> Result<http::Response<String>> {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let stamp = format!("stamp {}", CALLS.fetch_add(1, Ordering::Relaxed));
    let patch = BASE64_STANDARD.encode(json!([{"op": "add", "path": "/data/k", "value": stamp}]).to_string());
    let response = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(http::Response::builder().header("content-type", "application/json").body(body.to_string())?)
}
