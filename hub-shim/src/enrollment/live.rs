//! Reading from the API server itself, for decisions that must not rest on a cache.

use kube::{Api, Resource, api::ListParams};
use lanyard_daemon::read::{self, Guarded};
use serde::de::DeserializeOwned;
use std::fmt::Debug;

/// An object that does not decode is an error that names it, never a missing object.
pub async fn get<K>(api: &Api<K>, name: &str) -> kube::Result<Option<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    read::get(api, name).await?.map(decoded).transpose()
}

pub fn decoded<K>(object: Guarded<K>) -> kube::Result<K> {
    object.decoded().map_err(|undecodable| kube::Error::Service(undecodable))
}

/// For clearing away, where one object must not hold up the rest. Logs those that do not decode, and leaves them out.
pub async fn list_decodable<K>(api: &Api<K>, params: &ListParams) -> kube::Result<Vec<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let listing = read::list(api, params).await?;
    for undecodable in listing.undecodable {
        tracing::warn!(error = ?undecodable.to_string(), "left an object alone: correct or delete it");
    }
    Ok(listing.items)
}
