//! Watching objects one of which may not decode. Whoever can write one object must not be able to stop the whole watch.

use kube::{Api, Resource, api::ObjectMeta};
use serde::{Deserialize, Deserializer, de::DeserializeOwned, de::Error};
use serde_json::{Value, value::RawValue};
use std::borrow::Cow;

#[derive(Clone, Debug)]
pub enum Guarded<K> {
    Decoded(K),
    /// With only the name, namespace and resourceVersion.
    Undecodable(Box<ObjectMeta>),
}

impl<K: Resource> Guarded<K> {
    pub fn api(api: Api<K>) -> Api<Self> {
        let url = api.resource_url().to_owned();
        Api::all_with(api.into_client(), &url)
    }
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Guarded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        if let Ok(object) = serde_json::from_str(text.get()) {
            return Ok(Self::Decoded(object));
        }
        let mut json: Value = serde_json::from_str(text.get()).map_err(D::Error::custom)?;
        let metadata =
            json.get_mut("metadata").and_then(Value::as_object_mut).ok_or(D::Error::missing_field("metadata"))?;
        // Any writer can put a time here that Go accepts and we cannot hold.
        metadata.remove("managedFields");
        let field = |key| metadata.get(key)?.as_str().map(str::to_owned);
        let (name, namespace, resource_version) = (field("name"), field("namespace"), field("resourceVersion"));
        let meta = Box::new(ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() });
        Ok(serde_json::from_str(&json.to_string()).map_or(Self::Undecodable(meta), Self::Decoded))
    }
}

impl<K: Resource> Resource for Guarded<K> {
    /// The collection's URL, which is all that a watch needs.
    type DynamicType = String;
    type Scope = K::Scope;

    fn url_path(url: &String, _: Option<&str>) -> String {
        url.clone()
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn kind(url: &String) -> Cow<'_, str> {
        url.into()
    }

    fn group(_: &String) -> Cow<'_, str> {
        "".into()
    }

    fn version(_: &String) -> Cow<'_, str> {
        "".into()
    }

    fn plural(url: &String) -> Cow<'_, str> {
        url.into()
    }

    fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Decoded(object) => object.meta(),
            Self::Undecodable(meta) => meta,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Decoded(object) => object.meta_mut(),
            Self::Undecodable(meta) => meta,
        }
    }
}

#[test]
fn one_object_cannot_fail_a_list() {
    use k8s_openapi::api::coordination::v1::Lease;
    let late = "9999-12-31T23:59:59.000000Z";
    let leases = serde_json::json!([
        {"metadata": {"name": "a", "managedFields": [{"time": late}]}},
        {"metadata": {"name": "b"}, "spec": {"renewTime": late}},
    ]);
    let leases: Vec<Guarded<Lease>> = serde_json::from_str(&leases.to_string()).unwrap();
    assert!(
        matches!(leases.as_slice(), [Guarded::Decoded(_), Guarded::Undecodable(b)] if b.name.as_deref() == Some("b"))
    );
}
