//! The paths of the aggregated API.

use crate::Refusal;
use http::{Uri, uri::PathAndQuery};
use lanyard_api::ClusterName;
use percent_encoding::percent_decode_str;
use std::fmt;

pub const API_GROUP: &str = "gateway.lanyard.dev";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "gateway.lanyard.dev/v1alpha1";

#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    /// What the hub asks to see that the API is available.
    Discovery,
    /// An agent opens its tunnel. The subresource is `proxy` because the hub lets only a few names run for long.
    Tunnel(ClusterName),
    Proxy(ClusterName, MemberPath),
}

impl Route {
    /// Takes only the plain spelling, so the cluster is always the one that the hub authorized.
    pub fn parse(uri: &Uri) -> Result<Self, Refusal> {
        let within = uri.path().strip_prefix("/apis/").and_then(|path| path.strip_prefix(API_VERSION));
        let segments: Vec<_> = within.ok_or(Refusal::NoSuchPath)?.splitn(5, '/').collect();
        let cluster = |name: &str| name.parse().map_err(|_| Refusal::NoSuchPath);
        match segments.as_slice() {
            [""] | ["", ""] => Ok(Self::Discovery),
            ["", "tunnels", name, "proxy"] => Ok(Self::Tunnel(cluster(name)?)),
            ["", "clusters", name, "proxy", rest @ ..] => {
                let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
                Ok(Self::Proxy(cluster(name)?, MemberPath::new(&format!("/{}{query}", rest.concat()))?))
            }
            _ => Err(Refusal::NoSuchPath),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Discovery => write!(f, "/apis/{API_VERSION}"),
            Self::Tunnel(cluster) => write!(f, "/apis/{API_VERSION}/tunnels/{cluster}/proxy"),
            Self::Proxy(cluster, path) => write!(f, "/apis/{API_VERSION}/clusters/{cluster}/proxy{}", path.0),
        }
    }
}

/// A path and query on a member's API server that cannot be read as another host, or climb out of a prefix.
#[derive(Clone, Debug, PartialEq)]
pub struct MemberPath(pub(crate) PathAndQuery);

impl MemberPath {
    pub fn new(text: &str) -> Result<Self, Refusal> {
        let parsed: PathAndQuery = text.parse().map_err(|_| Refusal::OddPath)?;
        let path = percent_decode_str(parsed.path()).decode_utf8_lossy();
        let odd = !text.starts_with('/')
            || path.starts_with("//")
            || path.contains(char::is_control)
            || path.split(['/', '\\']).any(|segment| matches!(segment, "." | ".."));
        if odd { Err(Refusal::OddPath) } else { Ok(Self(parsed)) }
    }

    /// Without the query, which holds the command of an exec.
    pub fn path(&self) -> &str {
        self.0.path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(rest: &str) -> Result<Route, Refusal> {
        Route::parse(&format!("/apis/{API_VERSION}{rest}").parse().unwrap())
    }

    #[test]
    fn routes_print_as_they_were_read() {
        for rest in ["", "/tunnels/east/proxy", "/clusters/east/proxy/", "/clusters/e/proxy/a/b%20c/?x=..%2F&y=/../"] {
            assert_eq!(parse(rest).unwrap().to_string(), format!("/apis/{API_VERSION}{rest}"));
        }
        assert_eq!(parse("/clusters/east/proxy"), parse("/clusters/east/proxy/"));
    }

    #[test]
    fn other_spellings_are_refused() {
        for rest in
            ["x", "/clusters/east", "/clusters//proxy", "/clusters/%65/proxy", "/clusters/e/proxy2", "//clusters"]
        {
            assert_eq!(parse(rest), Err(Refusal::NoSuchPath), "{rest}");
        }
        assert_eq!(parse("/tunnels/east/proxy/../../west/proxy"), Err(Refusal::NoSuchPath));
        for path in ["../../west/proxy/api", "api/%2e%2E/x", "a%2f..%2fb", "/other/api", "./api", "a%0ab", "a/..%5cb"] {
            assert_eq!(parse(&format!("/clusters/east/proxy/{path}")), Err(Refusal::OddPath), "{path}");
        }
        for path in ["", "*", "?a", "https://other/api"] {
            assert_eq!(MemberPath::new(path), Err(Refusal::OddPath), "{path}");
        }
    }
}
