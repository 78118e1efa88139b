//! A user as the hub's authorizer sees them.

use http::{HeaderMap, HeaderValue};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, Client, api::PostParams};
use lanyard_tunnel::{Caller, Refusal};
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;

/// The aggregator always uses these names, whatever the hub accepts from its own front proxies, and it removes only
/// these from what a caller sent.
pub const USER: &str = "x-remote-user";
pub const GROUP: &str = "x-remote-group";
const EXTRA_PREFIX: &str = "x-remote-extra-";
/// Only newer hubs set this one.
pub const UID: &str = "x-remote-uid";

/// The UID and the extras can narrow what the user may do, as a token's scopes do.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct HubUser {
    pub caller: Caller,
    uid: Option<String>,
    extra: BTreeMap<String, Vec<String>>,
}

impl HubUser {
    /// `headers` are the aggregator's.
    pub fn from_headers(headers: &HeaderMap) -> Result<Self, Refusal> {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let mut extra = BTreeMap::<String, Vec<String>>::new();
        for (name, value) in headers {
            if let Some(key) = name.as_str().strip_prefix(EXTRA_PREFIX) {
                extra.entry(percent_decode_str(key).decode_utf8_lossy().into_owned()).or_default().push(text(value));
            }
        }
        Ok(Self { caller: Caller::from_headers(headers, USER, GROUP)?, uid: headers.get(UID).map(text), extra })
    }

    pub async fn may(&self, hub: &Client, action: ResourceAttributes) -> kube::Result<bool> {
        let spec = SubjectAccessReviewSpec {
            user: Some(self.caller.user.as_str().to_owned()),
            groups: Some(self.caller.groups.iter().map(|group| group.as_str().to_owned()).collect()),
            uid: self.uid.clone(),
            extra: Some(self.extra.clone()),
            resource_attributes: Some(action),
            non_resource_attributes: None,
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let answer = Api::all(hub.clone()).create(&PostParams::default(), &review).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    pub async fn may_do_everything(&self, hub: &Client) -> kube::Result<bool> {
        let all = || Some("*".to_owned());
        self.may(hub, ResourceAttributes { verb: all(), group: all(), resource: all(), ..Default::default() }).await
    }
}
