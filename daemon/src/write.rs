//! Writes that leave other people's fields alone.

use crate::errors::found;
use kube::{
    Api,
    api::{ObjectMeta, Patch, PatchParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::fmt::Debug;

/// Replaces the whole status of exactly this object: not of a later one with the same name. `None` if it is gone.
pub async fn status<K>(api: &Api<K>, meta: &ObjectMeta, status: &impl Serialize) -> kube::Result<Option<K>>
where
    K: Clone + DeserializeOwned + Debug,
{
    let name = meta.name.as_deref().unwrap_or_default();
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": meta.uid},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
    found(api.patch_status(name, &PatchParams::default(), &patch).await, name)
}

/// Replaces the finalizers of exactly this version of the object. `None` if it is gone.
pub async fn finalizers<K>(api: &Api<K>, meta: &ObjectMeta, finalizers: &[String]) -> kube::Result<Option<K>>
where
    K: Clone + DeserializeOwned + Debug,
{
    let name = meta.name.as_deref().unwrap_or_default();
    let patch: Value = json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": finalizers}});
    found(api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await, name)
}
