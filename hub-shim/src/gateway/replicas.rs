//! The other replicas: finding them, asking which holds a tunnel, and passing requests on.
//!
//! Each replica lists its address in one ConfigMap, which works for plain processes as well as for pods. Nothing is
//! stored about tunnels, so nothing about them can be stale.

use super::{Gateway, authority::Credential, named};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use http::{Request, Response, StatusCode, header::UPGRADE};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use lanyard_api::{ClusterName, names::digest};
use lanyard_daemon::{
    Cache, Next, ObjectKey, Queue, ReloadableClient,
    errors::describe,
    read::{Guarded, guarded},
};
use lanyard_tunnel::{Body, Caller, Refusal, Route, Session, boxed, headers, splice, whole};
use parking_lot::Mutex;
use serde_json::json;
use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};
use tokio::time::{sleep, timeout};

const CONFIG_MAP: &str = "lanyard-gateway-replicas";
const ASK_DEADLINE: Duration = Duration::from_secs(2);
/// A replica that misses two of these checks in a row is taken off the list. A live one puts itself back.
const CHECK_EVERY: Duration = Duration::from_secs(30);

pub struct Replicas {
    own: SocketAddr,
    listed: Cache<BTreeSet<SocketAddr>>,
    clients: Mutex<BTreeMap<SocketAddr, (Arc<Credential>, ReloadableClient)>>,
}

impl Replicas {
    pub fn new(own: SocketAddr) -> Self {
        Self { own, listed: Cache::default(), clients: Mutex::default() }
    }

    pub fn started(&self) -> Result<(), String> {
        let listed = self.addresses().contains(&self.own);
        listed.then_some(()).ok_or_else(|| format!("not yet in the ConfigMap {CONFIG_MAP}, which the hub chart makes"))
    }

    fn addresses(&self) -> Arc<BTreeSet<SocketAddr>> {
        self.listed.all().pop().map(|(_, addresses)| addresses).unwrap_or_default()
    }
}

fn others(gateway: &Gateway) -> Vec<(SocketAddr, ReloadableClient)> {
    let Ok(credential) = gateway.credential.borrow().clone() else { return Vec::new() };
    let addresses = gateway.replicas.addresses();
    let mut clients = gateway.replicas.clients.lock();
    clients.retain(|address, (used, _)| addresses.contains(address) && Arc::ptr_eq(used, &credential));
    for address in addresses.iter().filter(|address| **address != gateway.replicas.own) {
        if !clients.contains_key(address) {
            match connect(*address, &credential) {
                Ok(client) => drop(clients.insert(*address, (credential.clone(), client))),
                Err(error) => tracing::warn!(%address, error = describe(error.as_ref()), "cannot call a replica"),
            }
        }
    }
    clients.iter().map(|(address, (_, client))| (*address, client.clone())).collect()
}

fn connect(address: SocketAddr, credential: &Credential) -> anyhow::Result<ReloadableClient> {
    let mut config = kube::Config::new(format!("https://{address}").parse()?);
    config.root_cert = Some(credential.issuers.roots.iter().map(|root| root.to_vec()).collect());
    config.tls_server_name = Some(credential.server_name.clone());
    config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(credential.certificate.pem()));
    config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(credential.key.serialize_pem()).into());
    Ok(ReloadableClient::new(config)?)
}

async fn answers_ok(replica: &ReloadableClient, route: Route) -> bool {
    let Ok(request) = Request::head(route.to_string()).body(whole("")) else { return false };
    matches!(timeout(ASK_DEADLINE, replica.stream(request)).await, Ok(Ok(answer)) if answer.status().is_success())
}

/// The replica that holds a cluster's tunnel. Asking first means that a request's body is only ever sent once.
pub async fn with_tunnel(gateway: &Gateway, cluster: &ClusterName) -> Option<ReloadableClient> {
    let ask = |(_, client)| async { answers_ok(&client, Route::Tunnel(cluster.clone())).await.then_some(client) };
    let mut answers: FuturesUnordered<_> = others(gateway).into_iter().map(ask).collect();
    while let Some(answer) = answers.next().await {
        if answer.is_some() {
            return answer;
        }
    }
    None
}

pub async fn forward(
    replica: &ReloadableClient,
    caller: &Caller,
    mut request: Request<Body>,
    session: Session,
) -> Result<Response<Body>, Refusal> {
    let protocol = headers::upgrade(request.headers());
    let client = hyper::upgrade::on(&mut request);
    headers::scrub_request(request.headers_mut());
    caller.write(request.headers_mut());
    if let Some(protocol) = protocol {
        headers::set_upgrade(request.headers_mut(), protocol);
    }
    let mut response = replica.stream(request).await.map_err(|error| Refusal::Broken(describe(error.as_ref())))?;
    let protocol = response.headers().get(UPGRADE).cloned();
    headers::scrub_response(response.headers_mut());
    if let Some(protocol) = protocol.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        headers::set_upgrade(response.headers_mut(), protocol);
        tokio::spawn(splice(client, hyper::upgrade::on(&mut response), session.clone()));
    }
    Ok(response.map(|body| session.guard(boxed(body))))
}

/// Keeps this replica on the list, and dead ones off it.
pub async fn maintain(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let replicas = &gateway.replicas;
    let queue = Queue::new(Duration::from_secs(4));
    let addresses = |map: ConfigMap| map.data.iter().flatten().filter_map(|(_, text)| text.parse().ok()).collect();
    let join = |_| async {
        if replicas.started().is_err() {
            set_listed(&gateway, replicas.own, true).await?;
        }
        Ok(Next::Done)
    };
    let changed = |_: &ObjectKey, _: Option<&BTreeSet<_>>, _: Option<&BTreeSet<_>>| queue.add(CONFIG_MAP);
    tokio::select! {
        never = replicas.listed.watch(api(&gateway), named(CONFIG_MAP), addresses, changed) => never,
        never = queue.run("replica list", 1, join) => never,
        never = remove_dead_replicas(&gateway) => never,
    }
}

async fn remove_dead_replicas(gateway: &Gateway) -> ! {
    let mut missed_once = Vec::new();
    loop {
        sleep(CHECK_EVERY).await;
        let check =
            |(address, client)| async move { (!answers_ok(&client, Route::Discovery).await).then_some(address) };
        let silent = join_all(others(gateway).into_iter().map(check)).await.into_iter().flatten();
        let (missed_twice, first_miss): (Vec<_>, Vec<_>) = silent.partition(|address| missed_once.contains(address));
        missed_once = first_miss;
        for address in missed_twice {
            tracing::warn!(%address, "a replica does not answer; if it runs, allow traffic between the gateway's pods");
            // If this fails, later checks find the address again.
            let _ = set_listed(gateway, address, false).await;
        }
    }
}

/// Takes this replica off the list, and returns whether that left the list empty.
pub async fn leave(gateway: &Gateway) -> bool {
    match timeout(ASK_DEADLINE, set_listed(gateway, gateway.replicas.own, false)).await {
        Ok(Ok(Guarded::Decoded(list))) => list.data.unwrap_or_default().is_empty(),
        // The other replicas will remove it once it stops answering.
        _ => false,
    }
}

async fn set_listed(gateway: &Gateway, address: SocketAddr, listed: bool) -> kube::Result<Guarded<ConfigMap>> {
    let address = address.to_string();
    let patch = Patch::Merge(json!({"data": {digest([&address]): listed.then_some(&address)}}));
    guarded(&api(gateway)).patch(CONFIG_MAP, &PatchParams::default(), &patch).await
}

fn api(gateway: &Gateway) -> Api<ConfigMap> {
    Api::namespaced(gateway.client.clone(), &gateway.namespace)
}
