//! The gateway's own certificate authority, kept in a Secret that the replicas share, and named in the APIService.
//!
//! A renewal keeps the key and the subject. Certificates from before and after it then verify against either version,
//! so the replicas and the APIService need not change at the same moment.

use super::{Gateway, named, trust::Issuers};
use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use lanyard_daemon::{Cache, Next, ObjectKey, Queue, errors, metrics, read};
use prometheus_client::metrics::gauge::Gauge;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;
use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};
use time::OffsetDateTime;

/// The chart ships it empty, so that the gateway needs no right to create Secrets.
pub const SECRET: &str = "lanyard-gateway-ca";
pub const CERTIFICATE: &str = "ca.crt";
const KEY: &str = "ca.key";
const LIFETIME: time::Duration = time::Duration::days(365);
const RENEW_BEFORE: time::Duration = time::Duration::days(120);
const CLOCK_SKEW: time::Duration = time::Duration::hours(1);

static EXPIRY: LazyLock<Gauge> = LazyLock::new(|| {
    metrics::register("gateway_certificate_expiry_timestamp_seconds", "When the gateway's certificate expires")
});

/// What one replica shows as a server, and as a client of other replicas. Its key never leaves the process.
pub struct Credential {
    pub server_name: String,
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
    pub issuers: Issuers,
    authority_pem: String,
}

struct Authority {
    pem: String,
    key: KeyPair,
    expires: OffsetDateTime,
}

impl Authority {
    /// The stored authority, or a new one if that is missing, damaged or due for renewal.
    fn current(pem: &str, key: &str, now: OffsetDateTime) -> anyhow::Result<Self> {
        let key = KeyPair::from_pem(key).or_else(|_| KeyPair::generate())?;
        let expiry = |der: CertificateDer<'_>| {
            let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
            let is_usable = certificate.is_ca() && certificate.public_key().raw == key.subject_public_key_info();
            is_usable.then(|| certificate.validity().not_after.to_datetime())
        };
        let expires = CertificateDer::from_pem_slice(pem.as_bytes()).ok().and_then(expiry);
        if let Some(expires) = expires.filter(|expires| *expires - now > RENEW_BEFORE) {
            return Ok(Self { pem: pem.to_owned(), key, expires });
        }
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, SECRET);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + LIFETIME);
        Ok(Self { pem: params.self_signed(&key)?.pem(), key, expires: params.not_after })
    }

    fn issue(&self, namespace: &str, now: OffsetDateTime) -> anyhow::Result<Credential> {
        let server_name = format!("lanyard-gateway.{namespace}.svc");
        let mut params = CertificateParams::new([server_name.clone()])?;
        params.distinguished_name.push(DnType::CommonName, "lanyard-gateway");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        (params.not_before, params.not_after) = (now - CLOCK_SKEW, self.expires);
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &Issuer::from_ca_cert_pem(&self.pem, &self.key)?)?;
        let issuers = Issuers::from_pem(&self.pem)?;
        Ok(Credential { server_name, certificate, key, issuers, authority_pem: self.pem.clone() })
    }
}

pub async fn maintain(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let secrets = Api::<Secret>::namespaced(gateway.client.clone(), &gateway.namespace);
    let queue = Queue::new(Duration::from_secs(4));
    let changed = |_: &ObjectKey, _: Option<&()>, _: Option<&()>| queue.add(SECRET);
    let step = |_| async {
        let result = reconcile(&gateway, &secrets).await;
        if let Err(error) = &result
            && gateway.credential.borrow().is_err()
        {
            gateway.credential.send_modify(|credential| *credential = Err(errors::describe(error.as_ref())));
        }
        result
    };
    queue.add(SECRET);
    let secret = Cache::default();
    tokio::select! {
        never = secret.watch(secrets.clone(), named(SECRET), drop, changed) => never,
        never = queue.run("certificate", 1, step) => never,
    }
}

async fn reconcile(gateway: &Gateway, secrets: &Api<Secret>) -> anyhow::Result<Next> {
    const REMEDY: &str = "the hub chart makes it, so run helm upgrade";
    let (now, params) = (OffsetDateTime::now_utc(), PatchParams::default());
    let secret = read::get(secrets, SECRET).await?;
    let secret = secret.with_context(|| format!("the Secret {SECRET} is missing: {REMEDY}"))?.decoded()?;
    let data = secret.data.unwrap_or_default();
    let stored = |key| data.get(key).and_then(|value| str::from_utf8(&value.0).ok()).unwrap_or_default();
    let authority = Authority::current(stored(CERTIFICATE), stored(KEY), now)?;
    if authority.pem != stored(CERTIFICATE) {
        let patch = json!({
            "metadata": {"resourceVersion": secret.metadata.resource_version},
            "stringData": {CERTIFICATE: authority.pem, KEY: authority.key.serialize_pem()},
        });
        match read::guarded(secrets).patch(SECRET, &params, &Patch::Merge(patch)).await {
            // Another replica was first.
            Err(error) if errors::code(&error) == Some(409) => return Ok(Next::Retry),
            result => result.context("cannot store the certificate authority")?,
        };
        tracing::info!(expires = %authority.expires, "stored a new CA certificate");
    }

    if !gateway.credential.borrow().as_ref().is_ok_and(|own| own.authority_pem == authority.pem) {
        let renewed = Arc::new(authority.issue(&gateway.namespace, now)?);
        gateway.credential.send_modify(|credential| *credential = Ok(renewed));
        EXPIRY.set(authority.expires.unix_timestamp());
    }
    Ok(Next::After(Duration::from_secs(3600)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustls::pki_types::UnixTime;

    #[test]
    fn a_renewal_comes_in_time_and_both_versions_trust_each_other() {
        lanyard_daemon::install_crypto();
        let now = OffsetDateTime::now_utc();
        let made = now - time::Duration::days(250);
        let old = Authority::current("", "", made).unwrap();
        let key = old.key.serialize_pem();
        assert_eq!(Authority::current(&old.pem, &key, made + time::Duration::days(240)).unwrap().pem, old.pem);
        let new = Authority::current(&old.pem, &key, now).unwrap();
        assert!(new.expires > old.expires);

        let trusts = |a: &Authority, b: &Authority| {
            let (a, b) = (a.issue("ns", now).unwrap(), b.issue("ns", now).unwrap());
            a.issuers.verifier.verify_client_cert(b.certificate.der(), &[], UnixTime::now()).is_ok()
        };
        assert!(trusts(&old, &new) && trusts(&new, &old));
        // A certificate whose key is lost is replaced.
        let other = Authority::current(&new.pem, "garbled", now).unwrap();
        assert!(trusts(&other, &other) && !trusts(&other, &new));
    }
}
