//! Asks the hub whether the user of an open request may still use the gateway.

use super::user::HubUser;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use kube::Client;
use lanyard_api::ClusterName;
use lanyard_daemon::errors::describe;
use lanyard_tunnel::{API_GROUP, Authorizer, VERSION};
use std::fmt;

/// What the hub allowed when it passed a request on.
#[derive(PartialEq, Eq, Hash)]
pub struct ProxyAccess {
    pub user: HubUser,
    pub verb: &'static str,
    pub cluster: ClusterName,
}

impl fmt::Display for ProxyAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} clusters/proxy {}", self.user.caller.user.as_str(), self.verb, self.cluster)
    }
}

pub struct HubAuthorizer(pub Client);

impl Authorizer for HubAuthorizer {
    type Access = ProxyAccess;

    async fn allows(&self, access: &ProxyAccess) -> Result<bool, String> {
        let Self(hub) = self;
        // The member goes on counting this user among the hub's admins for as long as the request is open.
        if access.user.caller.hub_admin && !access.user.may_do_everything(hub).await.map_err(|e| describe(&e))? {
            return Ok(false);
        }
        let proxy = ResourceAttributes {
            verb: Some(access.verb.to_owned()),
            group: Some(API_GROUP.to_owned()),
            version: Some(VERSION.to_owned()),
            resource: Some("clusters".to_owned()),
            subresource: Some("proxy".to_owned()),
            name: Some(access.cluster.to_string()),
            ..ResourceAttributes::default()
        };
        access.user.may(hub, proxy).await.map_err(|error| describe(&error))
    }
}
