//! What an Enrollment calls for on the hub. These rules are all that an agent may do there, with the chart's two
//! shared roles.

use super::kept::{Kind, Wanted};
use lanyard_api::{
    ClusterName,
    enrollment::{CLUSTER_LABEL, Enrollment, rbac_name},
    markers::HEARTBEAT_NAMESPACE,
};
use lanyard_daemon::ObjectKey;
use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";
/// The chart's ClusterRole with what an agent may do in its own namespace.
const NAMESPACE_ROLE: &str = "lanyard:agent-namespace";
const CRDS: [&str; 3] =
    ["clusterpermissions.rbac.open-cluster-management.io", "clusters.cluster.karmada.io", "works.work.karmada.io"];

/// Where a cluster's RBAC objects are, bindings first.
pub fn places(cluster: &ClusterName) -> [(Kind, ObjectKey); 5] {
    let key = |namespace: &str| ObjectKey::new(namespace, &rbac_name(cluster));
    [
        (Kind::RoleBinding, key(&cluster.namespace())),
        (Kind::ClusterRoleBinding, key("")),
        (Kind::RoleBinding, key(HEARTBEAT_NAMESPACE)),
        (Kind::ClusterRole, key("")),
        (Kind::Role, key(HEARTBEAT_NAMESPACE)),
    ]
}

/// In the order to make them. Empty for a revoked identity.
pub fn wanted(enrollment: &Enrollment) -> Vec<Wanted> {
    let (Some(subject), Some(user)) = (enrollment.subject(), enrollment.user_name()) else { return Vec::new() };
    let (cluster, namespace, role) =
        (subject.cluster.as_str(), subject.cluster.namespace(), rbac_name(&subject.cluster));
    let unowned = |kind, namespace: &str, name: &str, mut body: Value| {
        if let Some(body) = body.as_object_mut() {
            body.insert("metadata".into(), json!({"name": name, "labels": {CLUSTER_LABEL: cluster}}));
        }
        Wanted { kind, key: ObjectKey::new(namespace, name), body }
    };
    let owned = |kind, namespace: &str, name: &str, body| {
        let mut wanted = unowned(kind, namespace, name, body);
        if let Some(Value::Object(metadata)) = wanted.body.get_mut("metadata") {
            let (version, uid) = ("lanyard.dev/v1alpha1", &enrollment.metadata.uid);
            let owner = json!({"apiVersion": version, "kind": "Enrollment", "name": cluster, "uid": uid});
            metadata.insert("ownerReferences".into(), json!([owner]));
        }
        wanted
    };
    let binding = |kind: &str, name: &str| {
        json!({
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
        })
    };
    let by_name = |group: &str, resource: &str, names: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "resourceNames": names, "verbs": verbs});
    let cluster_wide = json!({"rules": [
        by_name("cluster.karmada.io", "clusters", &[cluster], &["get", "list", "watch"]),
        by_name("cluster.karmada.io", "clusters/status", &[cluster], &["patch"]),
        by_name("", "namespaces", &[&namespace], &["get"]),
        by_name("apiextensions.k8s.io", "customresourcedefinitions", &CRDS, &["get"]),
        by_name("gateway.lanyard.dev", "tunnels/proxy", &[cluster], &["get"]),
        {"apiGroups": ["certificates.k8s.io"], "resources": ["certificatesigningrequests"], "verbs": ["create", "get"]},
    ]});
    // In a ClusterRole this would cover a Lease of that name in any namespace, such as kube-scheduler.
    let heartbeat = json!({"rules": [by_name("coordination.k8s.io", "leases", &[cluster], &["get", "update"])]});
    let mut objects = vec![
        owned(Kind::ClusterRole, "", &role, cluster_wide),
        owned(Kind::ClusterRoleBinding, "", &role, binding("ClusterRole", &role)),
        owned(Kind::Role, HEARTBEAT_NAMESPACE, &role, heartbeat),
        owned(Kind::RoleBinding, HEARTBEAT_NAMESPACE, &role, binding("Role", &role)),
        unowned(Kind::Lease, HEARTBEAT_NAMESPACE, cluster, json!({})),
        unowned(Kind::Namespace, "", &namespace, json!({})),
        owned(Kind::RoleBinding, &namespace, &role, binding("ClusterRole", NAMESPACE_ROLE)),
    ];
    if let Some(namespace) = &enrollment.spec.service_account_namespace {
        let body = json!({"automountServiceAccountToken": false});
        objects.push(owned(Kind::ServiceAccount, namespace, &subject.service_account(), body));
    }
    objects
}
