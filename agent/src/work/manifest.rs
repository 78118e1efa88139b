//! From a Work's raw manifest to one that can be applied.

use crate::apply::{
    ObjectId,
    object::{marker, set, take, text},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::api::GroupVersionKind;
use lanyard_api::{
    markers::DELETE_WITH_WORK_ANNOTATION,
    names::{is_dns_label, is_path_segment},
    permission::RBAC_GROUP,
};
use serde_json::Value;

const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");
const SET_BY_THE_SERVER: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

pub struct Manifest {
    pub gvk: GroupVersionKind,
    pub namespace: String,
    pub name: String,
    pub json: Value,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidManifest {
    #[error("it has no valid {0}")]
    Lacks(&'static str),
    #[error("its {0} is not a map")]
    NotAMap(&'static str),
}

impl Manifest {
    pub fn parse(mut json: Value) -> Result<Self, InvalidManifest> {
        let api_version = text(&json, "/apiVersion");
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let (kind, name) = (text(&json, "/kind"), text(&json, "/metadata/name"));
        let namespace =
            json.pointer("/metadata/namespace").filter(|value| !value.is_null()).map_or(Some(""), Value::as_str);
        let checks = [
            ("apiVersion", is_dns_label(version) && (group.is_empty() || group.split('.').all(is_dns_label))),
            ("kind", !kind.is_empty()),
            ("metadata.name", is_path_segment(name)),
            ("metadata.namespace", namespace.is_some_and(|name| name.is_empty() || is_dns_label(name))),
        ];
        if let Some((field, _)) = checks.iter().find(|(_, valid)| !valid) {
            return Err(InvalidManifest::Lacks(field));
        }
        for map in ["labels", "annotations"] {
            if json.get("metadata").and_then(|meta| meta.get(map)).is_some_and(|map| !map.is_object() && !map.is_null())
            {
                return Err(InvalidManifest::NotAMap(map));
            }
        }
        let gvk = GroupVersionKind::gvk(group, version, kind);
        let (namespace, name) = (namespace.unwrap_or_default().to_owned(), name.to_owned());

        take(&mut json, "", "status");
        for key in SET_BY_THE_SERVER {
            take(&mut json, "/metadata", key);
        }
        match (gvk.group.as_str(), gvk.kind.as_str()) {
            ("", "Secret") => fold_string_data(&mut json),
            // The member's controller writes these rules.
            (RBAC_GROUP, "ClusterRole") if json.get("aggregationRule").is_some_and(Value::is_object) => {
                take(&mut json, "", "rules");
            }
            _ => {}
        }
        Ok(Self { gvk, namespace, name, json })
    }

    /// Whether other objects may need this one to exist first.
    pub fn goes_first(&self) -> bool {
        [("", "Namespace"), CRD].contains(&(&self.gvk.group, &self.gvk.kind))
    }
}

/// Whether deleting the object would destroy data, and its manifest does not ask for that.
pub fn holds_data(id: &ObjectId, manifest: &Value) -> bool {
    let kinds = [("", "Namespace"), CRD, ("", "PersistentVolume"), ("", "PersistentVolumeClaim")];
    kinds.contains(&(&id.group, &id.kind))
        && marker(manifest, "annotations", DELETE_WITH_WORK_ANNOTATION) != Some("true")
}

/// `stringData` is never stored, so applying it would own no field: drift would go unseen and dropped keys would stay.
fn fold_string_data(secret: &mut Value) {
    let Some(Value::Object(strings)) = secret.get("stringData") else { return };
    let encode = |(key, value): (&String, &Value)| Some((key.clone(), BASE64_STANDARD.encode(value.as_str()?)));
    // Anything but strings is left for the API server to refuse.
    let Some(encoded) = strings.iter().map(encode).collect::<Option<Vec<_>>>() else { return };
    take(secret, "", "stringData");
    for (key, value) in encoded {
        set(secret, &["data", &key], value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn nothing_that_could_change_the_url_gets_through() {
        let parse = |api_version: &str, namespace: Value, name: &str| {
            let metadata = json!({"namespace": namespace, "name": name});
            Manifest::parse(json!({"apiVersion": api_version, "kind": "K", "metadata": metadata})).err()
        };
        assert_eq!(parse("a.b/v1", Value::Null, "system:x y"), None);
        assert_eq!(parse("../v1", json!("n"), "x"), Some(InvalidManifest::Lacks("apiVersion")));
        assert_eq!(parse("a/v1/secrets", json!("n"), "x"), Some(InvalidManifest::Lacks("apiVersion")));
        assert_eq!(parse("v1", json!("n"), "x/status"), Some(InvalidManifest::Lacks("metadata.name")));
        assert_eq!(parse("v1", json!(2024), "x"), Some(InvalidManifest::Lacks("metadata.namespace")));
    }

    #[test]
    fn an_exported_secret_becomes_a_plain_one() {
        let metadata = json!({"name": "s", "uid": "u", "resourceVersion": "4"});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"k": "v"}});
        let expected = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"k": "dg=="}});
        assert_eq!(Manifest::parse(secret).unwrap().json, expected);
    }
}
