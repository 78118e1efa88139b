//! Objects as the API server sent them, so that one bad spec cannot fail a whole list.

use kube::{Resource, api::ObjectMeta};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use std::{borrow::Cow, marker::PhantomData};

/// An object of kind `K` with only its metadata decoded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Raw<K> {
    pub metadata: ObjectMeta,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
    #[serde(skip)]
    kind: PhantomData<fn() -> K>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SpecError {
    #[error("unknown key `{0}` at the top level: check its spelling and indentation")]
    Misplaced(String),
    #[error("`{0}` is null: give it a value or remove the key")]
    Null(String),
    #[error("{0}")]
    Invalid(String),
}

impl<K> Raw<K> {
    /// Decodes the spec, refusing nulls and unknown keys: dropping either could widen a grant.
    /// `S` and everything in it must deny unknown fields.
    pub fn strict_spec<S: DeserializeOwned>(&self) -> Result<S, SpecError> {
        let known = ["apiVersion", "kind", "spec", "status"];
        if let Some(key) = self.rest.keys().find(|key| !known.contains(&key.as_str())) {
            return Err(SpecError::Misplaced(key.clone()));
        }
        let empty = Value::Object(Map::new());
        let spec = self.rest.get("spec").unwrap_or(&empty);
        if let Some(path) = first_null(spec) {
            return Err(SpecError::Null(format!("spec{path}")));
        }
        S::deserialize(spec).map_err(|error| SpecError::Invalid(error.to_string()))
    }

    /// The status, or an empty one if there is none that decodes.
    pub fn status<S: DeserializeOwned + Default>(&self) -> S {
        self.rest.get("status").and_then(|status| S::deserialize(status).ok()).unwrap_or_default()
    }
}

/// The path of the first null in `value`, such as `.rules[0].verbs`.
fn first_null(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::Object(map) => map.iter().find_map(|(key, value)| Some(format!(".{key}{}", first_null(value)?))),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(i, item)| Some(format!("[{i}]{}", first_null(item)?)))
        }
        _ => None,
    }
}

impl<K: Resource> Resource for Raw<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dt: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(dt)
    }

    fn group(dt: &Self::DynamicType) -> Cow<'_, str> {
        K::group(dt)
    }

    fn version(dt: &Self::DynamicType) -> Cow<'_, str> {
        K::version(dt)
    }

    fn plural(dt: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(dt)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::permission::{ClusterPermission, ClusterPermissionSpec};
    use serde_json::json;

    fn refusal(mut object: Value) -> String {
        object["metadata"] = json!({});
        let raw: Raw<ClusterPermission> = serde_json::from_value(object).unwrap();
        raw.strict_spec::<ClusterPermissionSpec>().unwrap_err().to_string()
    }

    #[test]
    fn typos_are_refused_by_name() {
        let rule = |rule: Value| json!({"spec": {"clusterRole": {"rules": [rule]}}});
        assert!(refusal(rule(json!({"verbs": ["get"], "resourceName": ["a"]}))).contains("`resourceName`"));
        assert!(
            refusal(rule(json!({"verbs": ["get"], "resourceNames": null})))
                .contains("`spec.clusterRole.rules[0].resourceNames` is null")
        );
        assert!(refusal(json!({"spec": {}, "roles": []})).contains("`roles` at the top level"));
    }
}
