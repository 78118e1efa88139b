//! Which headers cross a hop. Both ends apply this, so neither relies on the other.

use crate::MAX_HEADER_BYTES;
use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CONNECTION, SEC_WEBSOCKET_PROTOCOL, SET_COOKIE, UPGRADE},
};

/// A CONNECT stream has no method, path or `Upgrade` of its own, so these carry them.
pub(crate) const METHOD: &str = "lanyard-method";
pub(crate) const PATH: &str = "lanyard-path";
pub(crate) const PROTOCOL: &str = "lanyard-upgrade";

const HOP_BY_HOP: [&str; 7] = ["connection", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];
const OUR_PREFIXES: [&str; 2] = ["lanyard-", "proxy-"];
const IDENTITY_PREFIXES: [&str; 2] = ["impersonate-", "x-remote-"];
/// Browsers cannot set `Authorization` on a WebSocket, so they send their token as a subprotocol.
const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

/// The protocol that a request asks to switch to.
pub fn upgrade(headers: &HeaderMap) -> Option<HeaderValue> {
    let asked = listed(headers, &CONNECTION).any(|token| token.eq_ignore_ascii_case("upgrade"));
    headers.get(UPGRADE).filter(|_| asked).cloned()
}

pub fn set_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, protocol);
}

/// Removes all that could say who is calling, any credential for the hub, and what belongs to one hop. Identity is
/// added afterwards, so a caller's `Connection` header cannot name it away.
pub fn scrub_request(headers: &mut HeaderMap) {
    scrub(headers, |name| {
        matches!(name, "authorization" | "cookie" | "host") || IDENTITY_PREFIXES.iter().any(|p| name.starts_with(p))
    });
    if headers.contains_key(SEC_WEBSOCKET_PROTOCOL) {
        let kept: Vec<_> =
            listed(headers, &SEC_WEBSOCKET_PROTOCOL).filter(|p| !p.starts_with(TOKEN_PROTOCOL)).collect();
        match HeaderValue::from_str(&kept.join(", ")) {
            Ok(kept) if !kept.is_empty() => headers.insert(SEC_WEBSOCKET_PROTOCOL, kept),
            _ => headers.remove(SEC_WEBSOCKET_PROTOCOL),
        };
    }
}

/// Removes what belongs to one hop, and cookies, which a member would be setting for the hub's host.
pub fn scrub_response(headers: &mut HeaderMap) {
    scrub(headers, |name| name == SET_COOKIE);
}

/// Whether these, and `other_bytes` for a method and a path, may cross the tunnel. HTTP/2 counts 32 bytes more for each.
pub(crate) fn fit(headers: &HeaderMap, other_bytes: usize) -> bool {
    let bytes: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 32).sum();
    bytes + other_bytes <= MAX_HEADER_BYTES as usize
}

fn scrub(headers: &mut HeaderMap, unwanted: impl Fn(&str) -> bool) {
    let named: Vec<_> = listed(headers, &CONNECTION).map(str::to_ascii_lowercase).collect();
    let goes = |name: &str| {
        unwanted(name)
            || HOP_BY_HOP.contains(&name)
            || OUR_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || named.iter().any(|other| other == name)
    };
    let going: Vec<_> = headers.keys().filter(|name| goes(name.as_str())).cloned().collect();
    for name in going {
        headers.remove(name);
    }
}

fn listed<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok()).flat_map(|v| v.split(',')).map(str::trim)
}

#[test]
fn only_end_to_end_headers_without_identity_pass() {
    let map = |pairs: &[(&str, &str)]| -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    };
    let mut headers = map(&[
        ("Accept", "application/json"),
        ("Authorization", "Bearer hub"),
        ("Connection", "Upgrade, X-Hop"),
        ("Cookie", "session=hub"),
        ("Impersonate-Extra-Scopes", "all"),
        ("Impersonate-Group", "system:masters"),
        ("Lanyard-Hub-Admin", "true"),
        ("Proxy-Authorization", "Basic x"),
        ("Sec-WebSocket-Protocol", "base64url.bearer.authorization.k8s.io.aHVi, v5.channel.k8s.io"),
        ("Upgrade", "websocket"),
        ("X-Hop", "1"),
        ("X-Remote-User", "root"),
    ]);
    assert_eq!(upgrade(&headers).unwrap(), "websocket");
    scrub_request(&mut headers);
    assert_eq!(headers, map(&[("Accept", "application/json"), ("Sec-WebSocket-Protocol", "v5.channel.k8s.io")]));
}
