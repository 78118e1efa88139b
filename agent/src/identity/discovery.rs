//! Verifying the hub before any secret goes to it.

use super::{Endpoint, Failure, hub};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Config, config::AuthInfo};
use lanyard_api::{
    identity::{
        CaBundle, HubAddress, Pins, Reason, Trust,
        hub_info::{self, CLUSTER_INFO, Feature},
    },
    token::Token,
};
use lanyard_daemon::{link::whole, read::Guarded};
use std::time::Duration;

const DEADLINE: Duration = Duration::from_secs(15);
/// A ConfigMap holds 1 MiB at most.
const MAX_ANSWER: usize = 4 << 20;

/// Returns a CA that meets `trust` and that the server at `server` has proved itself with. Never sends the token: it
/// only checks cluster-info's signature, or supplies the CA that it carries.
pub async fn check_hub(server: &HubAddress, trust: &Trust, token: Option<&Token>) -> Result<CaBundle, Failure> {
    locate(server, trust, token.and_then(Token::hub_ca), token).await.map(|endpoint| endpoint.ca)
}

/// As [`check_hub`]. An agent that has joined asks for no signature, since its token may be long gone.
pub(super) async fn locate(
    server: &HubAddress,
    trust: &Trust,
    carried: Option<&CaBundle>,
    signer: Option<&Token>,
) -> Result<Endpoint, Failure> {
    let ca = match (trust, carried) {
        (Trust::Bundle(bundle), _) => bundle.clone(),
        (Trust::Pins(pins), Some(carried)) if signer.is_some() || carried.pinned(pins).is_some() => {
            pinned(carried, pins)?
        }
        (Trust::Pins(pins), _) => {
            let mut unverified = hub::bare_config(server)?;
            unverified.accept_invalid_certs = true;
            unverified.root_cert = Some(Vec::new());
            let cluster_info = cluster_info(fetch(unverified).await?)?;
            verified_ca(&cluster_info, pins, signer)?
        }
    };
    let endpoint = Endpoint { server: server.clone(), ca };
    // Any answer will do: the handshake is the proof.
    fetch(endpoint.config(AuthInfo::default())?).await?;
    Ok(endpoint)
}

/// Checks that a join token is from the hub that the agent trusts already, as [`check_hub`] does for a first join.
pub(super) async fn check_token(hub: &Endpoint, token: &Token) -> Result<(), Failure> {
    check_hub(&hub.server, &Trust::Pins(hub.ca.pins()), Some(token)).await.map(drop)
}

async fn fetch(config: Config) -> Result<(u16, bytes::Bytes), Failure> {
    let link = hub::connect(config)?;
    let exchange = async {
        let path = format!("/api/v1/namespaces/{}/configmaps/{CLUSTER_INFO}", hub_info::NAMESPACE);
        let response = link.stream(http::Request::get(path).body(whole(bytes::Bytes::new()))?).await?;
        let code = response.status().as_u16();
        Ok::<_, tower::BoxError>((code, Limited::new(response.into_body(), MAX_ANSWER).collect().await?.to_bytes()))
    };
    let answer = tokio::time::timeout(DEADLINE, exchange).await.unwrap_or_else(|late| Err(late.into()));
    answer.map_err(|error| Failure::of_hub(error.as_ref()))
}

fn cluster_info((code, body): (u16, bytes::Bytes)) -> Result<ConfigMap, Failure> {
    match code {
        200 => match serde_json::from_slice(&body) {
            Ok(Guarded::Decoded(cluster_info)) => Ok(cluster_info),
            _ => Err(no_cluster_info()),
        },
        404 => Err(no_cluster_info()),
        401 | 403 => Err(Failure::refused(Reason::NoAnonymousClusterInfo, Feature::AnonymousClusterInfo.remedy())),
        code => Err(Failure::of_status(code)),
    }
}

fn no_cluster_info() -> Failure {
    let message = "this server publishes no CA in kube-public/cluster-info: check the hub's address, and that the hub \
                   chart is installed there and its shim runs";
    Failure::refused(Reason::NoClusterInfo, message)
}

/// The certificates in cluster-info that match the pins. With a `signer`, that token must have signed cluster-info.
fn verified_ca(cluster_info: &ConfigMap, pins: &Pins, signer: Option<&Token>) -> Result<CaBundle, Failure> {
    let ca = pinned(&hub_info::published_ca(cluster_info).ok_or_else(no_cluster_info)?, pins)?;
    let Some(token) = signer else { return Ok(ca) };
    let id = token.id();
    match hub_info::signature(cluster_info, id) {
        Some(jws) if token.signed(hub_info::kubeconfig(cluster_info).unwrap_or_default(), jws) => Ok(ca),
        Some(_) => Err(Failure::refused(
            Reason::BadSignature,
            format!(
                "cluster-info's signature does not match token {id}: the token is mistyped, or this is not its hub"
            ),
        )),
        None => Err(Failure::refused(
            Reason::TokenUnknown,
            format!("token {id} has expired, was deleted or is for another hub: make one with `lanyard token create`"),
        )),
    }
}

fn pinned(offered: &CaBundle, pins: &Pins) -> Result<CaBundle, Failure> {
    offered.pinned(pins).ok_or_else(|| {
        // The offered hash is left out, or people would paste it in unchecked.
        let message = format!(
            "the hub's CA does not match the CA hash {pins}, so the token was not sent: check the hub's address, and \
             take the hash from `lanyard token create --print-helm-command`"
        );
        Failure::refused(Reason::WrongCaPin, message)
    })
}
