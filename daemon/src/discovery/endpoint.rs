//! Where a hub is, and how a client connects to it.

use super::DiscoveryError;
use hyper_util::client::proxy::matcher::Matcher;
use kube::{Config, config::AuthInfo};
use lanyard_api::identity::{CaBundle, HubAddress};

/// A hub's address and the CA that it must prove itself with.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub server: HubAddress,
    pub ca: CaBundle,
}

impl Endpoint {
    pub fn config(&self, auth_info: AuthInfo) -> Result<Config, DiscoveryError> {
        let mut config = bare_config(&self.server)?;
        config.root_cert = Some(self.ca.der());
        config.auth_info = auth_info;
        Ok(config)
    }
}

/// Every connection to the hub starts from this, so that all of them honour the proxy variables.
pub(super) fn bare_config(server: &HubAddress) -> Result<Config, DiscoveryError> {
    let url = server.as_str().parse().map_err(|error| DiscoveryError::InvalidSettings(format!("{server}: {error}")))?;
    let variable = |name: &str| {
        let values = [name.to_owned(), name.to_lowercase()].map(|name| std::env::var(name).unwrap_or_default());
        values.into_iter().find(|value| !value.trim().is_empty()).unwrap_or_default()
    };
    let mut config = Config::new(url);
    config.proxy_url = proxy_for(&config.cluster_url, variable("HTTPS_PROXY").trim(), &variable("NO_PROXY"))?;
    Ok(config)
}

fn proxy_for(hub: &http::Uri, proxy: &str, exceptions: &str) -> Result<Option<http::Uri>, DiscoveryError> {
    // The matcher applies `*` to names only, and knows no ports.
    let is_listed = |entry: &str| entry == "*" || hub.authority().is_some_and(|authority| authority == entry);
    let excepted = exceptions.split(',').map(str::trim).any(is_listed)
        || Matcher::builder().all("http://proxy").no(exceptions).build_lossy().intercept(hub).is_none();
    if proxy.is_empty() || excepted {
        return Ok(None);
    }
    let url = if proxy.contains("://") { proxy.to_owned() } else { format!("http://{proxy}") };
    // The value may hold a password, so the message leaves it out.
    url.parse().map(Some).map_err(|_| DiscoveryError::InvalidSettings("HTTPS_PROXY is not a URL".to_owned()))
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
