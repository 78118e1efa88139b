//! Reaching the hub, and asking it whether a credential counts.

use super::Failure;
use hyper_util::client::proxy::matcher::Matcher;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, Config, config::AuthInfo};
use lanyard_api::{
    ClusterName,
    identity::{CaBundle, HubAddress, Reason, hub_info},
};
use lanyard_daemon::{
    Link,
    read::{self, Guarded},
};

/// A hub's address and the CA that it must prove itself with.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub server: HubAddress,
    pub ca: CaBundle,
}

impl Endpoint {
    pub(super) fn config(&self, auth_info: AuthInfo) -> Result<Config, Failure> {
        let mut config = bare_config(&self.server)?;
        config.root_cert = Some(self.ca.der());
        config.auth_info = auth_info;
        Ok(config)
    }
}

/// Every connection to the hub starts from this, so that all of them honour the proxy variables.
pub(super) fn bare_config(server: &HubAddress) -> Result<Config, Failure> {
    let url = server
        .as_str()
        .parse()
        .map_err(|error| Failure::refused(Reason::InvalidSettings, format!("{server}: {error}")))?;
    let variable = |name: &str| {
        let values = [name.to_owned(), name.to_lowercase()].map(|name| std::env::var(name).unwrap_or_default());
        values.into_iter().find(|value| !value.trim().is_empty()).unwrap_or_default()
    };
    let mut config = Config::new(url);
    config.proxy_url = proxy_for(&config.cluster_url, variable("HTTPS_PROXY").trim(), &variable("NO_PROXY"))?;
    Ok(config)
}

fn proxy_for(hub: &http::Uri, proxy: &str, exceptions: &str) -> Result<Option<http::Uri>, Failure> {
    // The matcher applies `*` to names only, and knows no ports.
    let is_listed = |entry: &str| entry == "*" || hub.authority().is_some_and(|authority| authority == entry);
    let excepted = exceptions.split(',').map(str::trim).any(is_listed)
        || Matcher::builder().all("http://proxy").no(exceptions).build_lossy().intercept(hub).is_none();
    if proxy.is_empty() || excepted {
        return Ok(None);
    }
    let url = if proxy.contains("://") { proxy.to_owned() } else { format!("http://{proxy}") };
    // The value may hold a password, so the message leaves it out.
    url.parse().map(Some).map_err(|_| Failure::refused(Reason::InvalidSettings, "HTTPS_PROXY is not a URL"))
}

pub(super) fn connect(config: Config) -> Result<Link, Failure> {
    Link::new(config).map_err(|error| Failure::of_hub(&error))
}

/// Succeeds if the hub takes `client` for this cluster's agent. Returns how far the hub's clock is ahead of ours.
pub(super) async fn probe(client: &Client, cluster: &ClusterName) -> Result<SignedDuration, Failure> {
    let request = http::Request::get(format!("/apis/cluster.karmada.io/v1alpha1/clusters/{cluster}"))
        .header(http::header::ACCEPT, "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
        .body(kube::client::Body::empty())
        .map_err(|error| Failure::of_hub(&error))?;
    let response = client.send(request).await.map_err(|error| Failure::of_hub(&error))?;
    match response.status().as_u16() {
        // The hub authorizes before it looks.
        200 | 404 => Ok(clock_offset(response.headers(), Timestamp::now())),
        401 => Err(Failure::rejected(
            "the agent's credential has expired, was revoked or is from a CA that the hub dropped",
        )),
        403 => Err(Failure::rejected("the agent's identity was revoked or replaced, or the cluster was unregistered")),
        code => Err(Failure::of_status(code)),
    }
}

pub(super) fn clock_offset(headers: &http::HeaderMap, now: Timestamp) -> SignedDuration {
    let date = headers.get(http::header::DATE);
    let hub_time = date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok());
    hub_time.map_or(SignedDuration::ZERO, |hub_time| hub_time.duration_since(now))
}

pub(super) async fn published_ca(client: Client) -> Option<CaBundle> {
    let config_maps = Api::<ConfigMap>::namespaced(client, hub_info::NAMESPACE);
    match read::get(&config_maps, hub_info::CLUSTER_INFO).await {
        Ok(Some(Guarded::Decoded(cluster_info))) => hub_info::published_ca(&cluster_info),
        _ => None,
    }
}

#[test]
fn no_proxy_names_the_hubs_to_reach_directly() {
    let proxied = |hub: &str, exceptions| proxy_for(&hub.parse().unwrap(), "proxy:3128", exceptions).unwrap();
    assert_eq!(proxied("https://hub.corp:6443", "other,"), Some("http://proxy:3128".parse().unwrap()));
    for exceptions in ["*", ".corp", "a, corp,", "hub.corp:6443"] {
        assert_eq!(proxied("https://hub.corp:6443", exceptions), None, "{exceptions}");
    }
    for exceptions in ["*", "10.0.0.0/8", "10.1.2.3"] {
        assert_eq!(proxied("https://10.1.2.3:6443", exceptions), None, "{exceptions}");
    }
}
