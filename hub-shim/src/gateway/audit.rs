//! One log line and one count for each request to a member.

use super::user::USER;
use http::{Method, Request, Response};
use lanyard_api::ClusterName;
use lanyard_daemon::metrics;
use lanyard_tunnel::{Body, MemberPath, Refusal};
use prometheus_client::metrics::{counter::Counter, family::Family};
use std::sync::LazyLock;

static REQUESTS: LazyLock<Family<[(&str, &str); 1], Counter>> = LazyLock::new(|| {
    metrics::register("gateway_requests", "Requests for members, by result: Relayed, Cancelled or the kind of refusal")
});

/// Written when dropped, so that a request whose caller hangs up is recorded too.
pub struct Entry {
    user: String,
    audit_id: String,
    cluster: String,
    verb: Method,
    path: String,
    code: Option<u16>,
    result: &'static str,
}

impl Entry {
    pub fn new(request: &Request<Body>, target: Option<(&ClusterName, &MemberPath)>) -> Self {
        let header = |name| {
            let value = request.headers().get(name).map(|value| value.as_bytes());
            String::from_utf8_lossy(value.unwrap_or_default()).into_owned()
        };
        let (cluster, path) = match target {
            Some((cluster, path)) => (cluster.to_string(), path.path()),
            None => (String::new(), request.uri().path()),
        };
        Self {
            user: header(USER),
            audit_id: header("audit-id"),
            cluster,
            verb: request.method().clone(),
            path: path.to_owned(),
            code: None,
            result: "Cancelled",
        }
    }

    pub fn finish(mut self, outcome: &Result<Response<Body>, Refusal>) {
        let (code, result) = outcome.as_ref().map_or_else(Refusal::kind, |response| (response.status(), "Relayed"));
        (self.code, self.result) = (Some(code.as_u16()), result);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let Self { user, audit_id, cluster, verb, path, code, result } = &*self;
        tracing::info!(target: "lanyard::audit", user, cluster, verb = verb.as_str(), path, code, result, audit_id, "request");
        REQUESTS.get_or_create(&[("result", result)]).inc();
    }
}
