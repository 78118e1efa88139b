//! What the hub has assigned to one cluster, in words.

use kube::{Api, Client, ResourceExt, api::ListParams};
use lanyard_api::{ClusterName, permission::ClusterPermission, raw::Raw, work::Work};
use lanyard_daemon::read::{self, Undecodable};
use serde_json::Value;
use std::collections::BTreeSet;

pub struct Assigned {
    /// One line for each ClusterPermission.
    pub grants: Vec<String>,
    /// One line for each object in a Work.
    pub objects: Vec<String>,
    /// The objects that a purge does not delete, because their Work says to preserve them.
    pub preserved: Vec<String>,
}

impl Assigned {
    pub async fn read(client: &Client, name: &ClusterName) -> kube::Result<Self> {
        let (namespace, all) = (name.namespace(), ListParams::default());
        let permissions =
            read::list(&Api::<Raw<ClusterPermission>>::namespaced(client.clone(), &namespace), &all).await?;
        // Raw, or a member could block its own removal with a status that does not decode.
        let works = read::list(&Api::<Raw<Work>>::namespaced(client.clone(), &namespace), &all).await?;
        let specs = || works.items.iter().filter_map(|work| work.rest.get("spec"));
        let objects = |spec: &Value| {
            let manifests = spec.pointer("/workload/manifests").and_then(Value::as_array);
            manifests.into_iter().flatten().map(object).collect::<Vec<_>>()
        };
        let preserving = specs().filter(|spec| spec.get("preserveResourcesOnDeletion") == Some(&Value::Bool(true)));
        Ok(Self {
            grants: permissions.items.iter().map(grant).chain(permissions.undecodable.iter().map(unknown)).collect(),
            objects: specs().flat_map(objects).chain(works.undecodable.iter().map(unknown)).collect(),
            preserved: preserving.flat_map(objects).collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.grants.is_empty() && self.objects.is_empty()
    }
}

fn unknown(object: &Undecodable) -> String {
    format!("something unknown ({object})")
}

fn text<'a>(value: &'a Value, path: &str) -> &'a str {
    value.pointer(path).and_then(Value::as_str).unwrap_or_default()
}

fn object(manifest: &Value) -> String {
    let (kind, name) = (text(manifest, "/kind"), text(manifest, "/metadata/name"));
    match text(manifest, "/metadata/namespace") {
        "" => format!("{kind} {name}"),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}

/// Reads the spec loosely: one that the agent refuses may still stand for an earlier one that it applied.
fn grant(permission: &Raw<ClusterPermission>) -> String {
    let spec = permission.rest.get("spec").unwrap_or(&Value::Null);
    let bindings = one_or_many(spec, &["clusterRoleBinding", "clusterRoleBindings", "roleBindings"]);
    let subjects = bindings.iter().flat_map(|binding| one_or_many(binding, &["subject", "subjects"]));
    let subjects: BTreeSet<_> = subjects.map(|one| format!("{} {}", text(one, "/kind"), text(one, "/name"))).collect();
    let subjects = subjects.into_iter().collect::<Vec<_>>().join(", ");
    format!("ClusterPermission {}{}{subjects}", permission.name_any(), if subjects.is_empty() { "" } else { ", for " })
}

fn one_or_many<'a>(value: &'a Value, keys: &[&str]) -> Vec<&'a Value> {
    let found = keys.iter().filter_map(|key| value.get(key));
    found.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)).collect()
}
