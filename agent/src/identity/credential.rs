//! What the hub issued, and its stored form: a kubeconfig that kubectl can use too.

use super::{Endpoint, Failure};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use kube::{
    Config,
    config::{AuthInfo, Kubeconfig},
};
use lanyard_api::identity::{CaBundle, Mode, Subject};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use x509_parser::{certificate::X509Certificate, parse_x509_certificate};

#[derive(Clone, Debug)]
pub struct Credential {
    pub endpoint: Endpoint,
    pub subject: Subject,
    pub proof: Proof,
}

#[derive(Clone, Debug)]
pub enum Proof {
    /// Both are PEM.
    Certificate {
        chain: String,
        key: SecretString,
    },
    Token(SecretString),
}

impl Proof {
    pub fn mode(&self) -> Mode {
        match self {
            Self::Certificate { .. } => Mode::Certificate,
            Self::Token(_) => Mode::ServiceAccount,
        }
    }

    /// Tells one credential from another without giving either away.
    pub fn digest(&self) -> String {
        lanyard_api::names::digest([match self {
            Self::Certificate { chain, .. } => chain,
            Self::Token(token) => token.expose_secret(),
        }])
    }

    /// Looks at the agent's own certificate, if it has one that parses.
    pub fn with_certificate<T>(&self, look: impl FnOnce(&X509Certificate) -> T) -> Option<T> {
        let Self::Certificate { chain, .. } = self else { return None };
        Some(look(&parse_x509_certificate(pem::parse(chain).ok()?.contents()).ok()?.1))
    }

    /// A ServiceAccount token does not expire.
    pub fn expires_at(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.with_certificate(|certificate| certificate.validity().not_after.timestamp())?).ok()
    }

    /// Whether `bundle` has both the certificate's issuer and a CA that is no older, as it does during a rotation.
    pub fn issuer_has_successor(&self, bundle: &CaBundle) -> bool {
        let ders = bundle.der();
        let authorities = ders.iter().filter_map(|der| Some(parse_x509_certificate(der).ok()?.1));
        let compare = |certificate: &X509Certificate| {
            let (issuers, others): (Vec<_>, Vec<_>) =
                authorities.partition(|ca| certificate.verify_signature(Some(ca.public_key())).is_ok());
            let newest = |cas: &[X509Certificate]| cas.iter().map(|ca| ca.validity().not_before.timestamp()).max();
            newest(&issuers).zip(newest(&others)).is_some_and(|(issuer, other)| other >= issuer)
        };
        self.with_certificate(compare).unwrap_or(false)
    }
}

impl Credential {
    pub fn config(&self) -> Result<Config, Failure> {
        Ok(self.endpoint.config(self.auth_info())?)
    }

    /// The credential as it may be used at an address and CA that a person gave. Whoever is sent a token can use it,
    /// so it goes only to a server that proves itself with a CA that the issuing hub is known by. A certificate's key is
    /// never sent.
    pub fn moved_to(&self, endpoint: Endpoint) -> Result<Self, Failure> {
        // Leaving out an unknown CA in silence would lock the member out on the day that the hub begins to use it.
        let has_only_known_cas = endpoint.ca.pinned(&self.endpoint.ca.pins()).as_ref() == Some(&endpoint.ca);
        if matches!(self.proof, Proof::Token(_)) && !has_only_known_cas {
            return Err(Failure::other_hub());
        }
        Ok(Self { endpoint, ..self.clone() })
    }

    fn auth_info(&self) -> AuthInfo {
        match &self.proof {
            Proof::Certificate { chain, key } => AuthInfo {
                client_certificate_data: Some(STANDARD.encode(chain)),
                client_key_data: Some(STANDARD.encode(key.expose_secret()).into()),
                ..AuthInfo::default()
            },
            Proof::Token(token) => AuthInfo { token: Some(token.clone()), ..AuthInfo::default() },
        }
    }

    pub fn to_kubeconfig(&self) -> String {
        let (user, Endpoint { server, ca }) = (self.subject.to_string(), &self.endpoint);
        let file = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "hub",
            "clusters": [{"name": "hub", "cluster": {"server": server.as_str(), "certificate-authority-data": ca.base64()}}],
            "users": [{"name": user, "user": self.auth_info()}],
            "contexts": [{"name": "hub", "context": {
                "cluster": "hub", "user": user, "namespace": self.subject.cluster.namespace(),
            }}],
        });
        format!("{file:#}\n")
    }

    pub fn from_kubeconfig(text: &str) -> Option<Self> {
        let file = Kubeconfig::from_yaml(text).ok()?;
        let (cluster, user) = (file.clusters.first()?.cluster.as_ref()?, file.auth_infos.first()?);
        let (server, ca) = (cluster.server.as_ref()?, cluster.certificate_authority_data.as_ref()?);
        let auth_info = user.auth_info.as_ref()?;
        let decode = |text: &str| String::from_utf8(STANDARD.decode(text).ok()?).ok();
        let proof = match &auth_info.token {
            Some(token) => Proof::Token(token.clone()),
            None => Proof::Certificate {
                chain: decode(auth_info.client_certificate_data.as_ref()?)?,
                key: decode(auth_info.client_key_data.as_ref()?.expose_secret())?.into(),
            },
        };
        let endpoint = Endpoint { server: server.parse().ok()?, ca: ca.parse().ok()? };
        Some(Self { endpoint, subject: Subject::parse(&user.name)?, proof })
    }
}

#[test]
fn a_token_moves_only_under_the_cas_of_its_own_hub() {
    let [a, b, c] = [(); 3].map(|()| rcgen::generate_simple_self_signed(["hub".to_owned()]).unwrap().cert.pem());
    let at =
        |server: &str, cas: &[&str]| Endpoint { server: server.parse().unwrap(), ca: cas.concat().parse().unwrap() };
    let subject = Subject { cluster: "east".parse().unwrap(), id: lanyard_api::identity::AgentId::of_key(b"") };
    let (token, certificate) = (Proof::Token("t".into()), Proof::Certificate { chain: String::new(), key: "k".into() });
    for (proof, given, expected) in [
        (&token, at("new", &[&a]), Some(at("new", &[&a]))),
        (&token, at("new", &[&b]), Some(at("new", &[&b]))),
        (&token, at("new", &[&a, &c]), None),
        (&token, at("new", &[&c]), None),
        (&token, at("old", &[&c]), None),
        (&certificate, at("new", &[&c]), Some(at("new", &[&c]))),
    ] {
        let credential = Credential { endpoint: at("old", &[&a, &b]), subject: subject.clone(), proof: proof.clone() };
        assert_eq!(credential.moved_to(given.clone()).ok().map(|moved| moved.endpoint), expected, "{given:?}");
    }
}

#[test]
fn a_credential_reads_back_and_keeps_its_secret_out_of_debug_output() {
    let made = rcgen::generate_simple_self_signed(["hub".to_owned()]).unwrap();
    let endpoint = Endpoint { server: "hub:6443".parse().unwrap(), ca: made.cert.pem().parse().unwrap() };
    let subject = Subject { cluster: "east".parse().unwrap(), id: lanyard_api::identity::AgentId::of_key(b"") };
    for proof in [Proof::Token("hush".into()), Proof::Certificate { chain: made.cert.pem(), key: "hush".into() }] {
        let credential = Credential { endpoint: endpoint.clone(), subject: subject.clone(), proof };
        let read = Credential::from_kubeconfig(&credential.to_kubeconfig()).unwrap();
        assert_eq!(read.to_kubeconfig(), credential.to_kubeconfig());
        let shown = format!("{read:?} {:?}", read.config().unwrap());
        assert!(!shown.contains("hush") && !shown.contains(&STANDARD.encode("hush")), "{shown}");
    }
}
