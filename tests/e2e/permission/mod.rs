//! ClusterPermissions, written straight to the hub.

mod drift;
mod fields;

use crate::work::says;
use lanyard_tests::prelude::*;

const APPLIED: &str = "AppliedRBACManifestWork";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// One member's ClusterPermissions.
pub struct Permissions<'a> {
    pub hub: &'a Hub,
    pub member: &'a Member,
}

impl Permissions<'_> {
    /// Creates the permission or replaces its spec, and returns its path.
    async fn put(&self, name: &str, spec: Value) -> Result<String> {
        let metadata = json!({"name": name, "namespace": self.member.hub_namespace()});
        let api_version = "rbac.open-cluster-management.io/v1alpha1";
        self.hub
            .apply_json(
                &json!({"apiVersion": api_version, "kind": "ClusterPermission", "metadata": metadata, "spec": spec}),
            )
            .await
    }

    /// Waits for the member's verdict on the current generation, and returns the permission.
    async fn settled(&self, path: &str, status: &str) -> Result<Value> {
        self.hub.wait_for(path, |permission| says(permission, APPLIED, status)).await
    }

    pub async fn grant(&self, name: &str, spec: Value) -> Result<String> {
        let path = self.put(name, spec).await?;
        self.settled(&path, "True").await?;
        Ok(path)
    }

    pub async fn revoke(&self, path: &str) -> Result<()> {
        self.hub.delete(path).await?;
        self.hub.wait_gone(path).await
    }
}

fn user(name: &str) -> Value {
    json!({"kind": "User", "name": name})
}

pub fn binding(name: &str, role: &str) -> Value {
    json!({"subject": user(name), "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}})
}

fn rules(verb: &str, resource: &str) -> Value {
    json!([{"apiGroups": [""], "resources": [resource], "verbs": [verb]}])
}

/// The reason that status gives for one object of a list.
fn object_reason<'a>(permission: &'a Value, list: &str, namespace: &str, name: &str) -> &'a Value {
    let entries = permission["status"]["resourceStatus"][list].as_array().map_or(&[][..], Vec::as_slice);
    let entry =
        entries.iter().find(|entry| entry["name"] == name && entry["namespace"].as_str().unwrap_or("") == namespace);
    entry.map_or(&Value::Null, |entry| &entry["condition"][0]["reason"])
}
