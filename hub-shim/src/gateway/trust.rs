//! Who may connect: the hub's aggregator, and other replicas.

use super::{Gateway, named, user::UID};
use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use lanyard_daemon::{Cache, ObjectKey, errors::describe};
use rustls::{
    RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use std::{collections::BTreeMap, sync::Arc};

/// Where the API server publishes how its aggregator identifies itself.
pub const CONFIG_MAP: &str = "extension-apiserver-authentication";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sender {
    Aggregator,
    Replica,
}

pub fn crypto() -> anyhow::Result<Arc<CryptoProvider>> {
    CryptoProvider::get_default().cloned().context("no crypto provider is installed")
}

/// Certificate authorities for clients.
pub struct Issuers {
    pub roots: Vec<CertificateDer<'static>>,
    pub verifier: Arc<dyn ClientCertVerifier>,
}

impl Issuers {
    pub fn new(roots: Vec<CertificateDer<'static>>) -> anyhow::Result<Self> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        Ok(Self { roots, verifier: WebPkiClientVerifier::builder_with_provider(store.into(), crypto()?).build()? })
    }

    pub fn from_pem(pem: &str) -> anyhow::Result<Self> {
        Self::new(CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>()?)
    }

    fn issued(&self, chain: &[CertificateDer<'_>]) -> bool {
        chain
            .split_first()
            .is_some_and(|(own, rest)| self.verifier.verify_client_cert(own, rest, UnixTime::now()).is_ok())
    }
}

pub struct Aggregator {
    pub issuers: Issuers,
    /// Common names. As in Kubernetes, an empty list allows any.
    names: Vec<String>,
    /// Whether the hub says that it sets [`UID`]. An older one passes on whatever the caller put there.
    pub sets_uid: bool,
}

impl Aggregator {
    fn parse(data: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        let pem = data.get("requestheader-client-ca-file");
        let pem =
            pem.context("the hub has no aggregation layer: set kube-apiserver's --requestheader-client-ca-file")?;
        let list = |key: &str| {
            let text = data.get(key).filter(|text| !text.is_empty());
            let list = text.map(|text| serde_json::from_str::<Option<Vec<String>>>(text)).transpose()?;
            anyhow::Ok(list.flatten().unwrap_or_default())
        };
        let sets_uid = list("requestheader-uid-headers")?.iter().any(|name| name.eq_ignore_ascii_case(UID));
        Ok(Self { issuers: Issuers::from_pem(pem)?, names: list("requestheader-allowed-names")?, sets_uid })
    }

    fn accepts(&self, chain: &[CertificateDer<'_>]) -> bool {
        let has_name = |der: &CertificateDer<'_>| {
            let Ok((_, certificate)) = x509_parser::parse_x509_certificate(der) else { return false };
            // Kubernetes reads the last one.
            let name = certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
            self.names.iter().any(|allowed| Some(allowed.as_str()) == name)
        };
        self.issuers.issued(chain) && (self.names.is_empty() || chain.first().is_some_and(has_name))
    }
}

/// Asked for each request, so that an open connection does not outlive the trust in its certificate.
pub fn identify(gateway: &Gateway, chain: &[CertificateDer<'_>]) -> Option<Sender> {
    if gateway.aggregator.borrow().as_ref().is_ok_and(|aggregator| aggregator.accepts(chain)) {
        return Some(Sender::Aggregator);
    }
    gateway.credential.borrow().as_ref().is_ok_and(|own| own.issuers.issued(chain)).then_some(Sender::Replica)
}

pub async fn watch(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let changed = |_: &ObjectKey, old: Option<&BTreeMap<_, _>>, new: Option<&BTreeMap<_, _>>| {
        // The API server puts a deleted one back.
        let Some(data) = new.filter(|_| old != new) else { return };
        let parsed = Aggregator::parse(data).map(Arc::new).map_err(|error| describe(error.as_ref()));
        if let Err(error) = &parsed {
            tracing::warn!(?error, "cannot use the ConfigMap kube-system/{CONFIG_MAP}; refusing every request");
        }
        gateway.aggregator.send_modify(|aggregator| *aggregator = parsed);
    };
    let api = Api::<ConfigMap>::namespaced(gateway.client.clone(), "kube-system");
    Cache::default().watch(api, named(CONFIG_MAP), |map| map.data.unwrap_or_default(), changed).await
}

#[test]
fn a_uid_counts_only_where_the_hub_says_that_it_sets_one() {
    lanyard_daemon::install_crypto();
    let pem = rcgen::generate_simple_self_signed(["front".to_owned()]).unwrap().cert.pem();
    let sets_uid = |headers: Option<&str>| {
        let mut data = BTreeMap::from([("requestheader-client-ca-file".to_owned(), pem.clone())]);
        data.extend(headers.map(|headers| ("requestheader-uid-headers".to_owned(), headers.to_owned())));
        Aggregator::parse(&data).unwrap().sets_uid
    };
    assert_eq!(
        [None, Some("null"), Some("[]"), Some(r#"["X-Remote-Uid"]"#)].map(sets_uid),
        [false, false, false, true]
    );
}
