//! What an Enrollment calls for on the hub. These rules are all that an agent may do there, with the chart's shared
//! roles.

use super::objects::{Kind, Object};
use k8s_openapi::{
    api::{
        coordination::v1::Lease,
        core::v1::{Namespace, ServiceAccount},
        rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use lanyard_api::{
    ClusterName,
    enrollment::{CLUSTER_LABEL, Enrollment, rbac_name},
    markers::HEARTBEAT_NAMESPACE,
};
use lanyard_daemon::ObjectKey;

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
/// The chart's ClusterRole with what an agent may do in its own namespace.
const NAMESPACE_ROLE: &str = "lanyard:agent-namespace";
const CRDS: [&str; 3] =
    ["clusterpermissions.rbac.open-cluster-management.io", "clusters.cluster.karmada.io", "works.work.karmada.io"];

/// A cluster's RBAC objects, in the order to delete them. A departure takes the last one as the sign that all are gone.
pub fn rbac_keys(cluster: &ClusterName) -> [(Kind, ObjectKey); 5] {
    let name = rbac_name(cluster);
    [
        (Kind::RoleBinding, ObjectKey::new(&cluster.namespace(), &name)),
        (Kind::ClusterRoleBinding, ObjectKey::cluster_scoped(&name)),
        (Kind::RoleBinding, ObjectKey::new(HEARTBEAT_NAMESPACE, &name)),
        (Kind::ClusterRole, ObjectKey::cluster_scoped(&name)),
        (Kind::Role, ObjectKey::new(HEARTBEAT_NAMESPACE, &name)),
    ]
}

/// In the order to make them. Empty for a revoked identity.
pub fn desired_objects(enrollment: &Enrollment) -> Vec<Object> {
    let (Some(agent), Some(user)) = (enrollment.subject(), enrollment.user_name()) else { return Vec::new() };
    let cluster = &agent.cluster;
    let namespace = cluster.namespace();
    let name = rbac_name(cluster);
    let labelled = |namespace: Option<&str>, name: &str| ObjectMeta {
        name: Some(name.to_owned()),
        namespace: namespace.map(str::to_owned),
        labels: Some([(CLUSTER_LABEL.to_owned(), cluster.to_string())].into()),
        ..ObjectMeta::default()
    };
    let owned = |namespace: Option<&str>, name: &str| ObjectMeta {
        owner_references: Some(vec![owner_reference(enrollment)]),
        ..labelled(namespace, name)
    };
    let subjects =
        vec![Subject { api_group: Some(RBAC_GROUP.to_owned()), kind: "User".to_owned(), name: user, namespace: None }];

    let mut objects = vec![
        Object::ClusterRole(ClusterRole {
            metadata: owned(None, &name),
            rules: Some(cluster_wide_rules(cluster)),
            aggregation_rule: None,
        }),
        Object::ClusterRoleBinding(ClusterRoleBinding {
            metadata: owned(None, &name),
            role_ref: role_ref("ClusterRole", &name),
            subjects: Some(subjects.clone()),
        }),
        // In the ClusterRole, this rule would cover a Lease of that name in any namespace, such as kube-scheduler.
        Object::Role(Role {
            metadata: owned(Some(HEARTBEAT_NAMESPACE), &name),
            rules: Some(vec![named_rule("coordination.k8s.io", "leases", &[cluster.as_str()], &["get", "update"])]),
        }),
        Object::RoleBinding(RoleBinding {
            metadata: owned(Some(HEARTBEAT_NAMESPACE), &name),
            role_ref: role_ref("Role", &name),
            subjects: Some(subjects.clone()),
        }),
        Object::Lease(Lease { metadata: labelled(Some(HEARTBEAT_NAMESPACE), cluster.as_str()), spec: None }),
        Object::Namespace(Namespace { metadata: labelled(None, &namespace), ..Namespace::default() }),
        Object::RoleBinding(RoleBinding {
            metadata: owned(Some(&namespace), &name),
            role_ref: role_ref("ClusterRole", NAMESPACE_ROLE),
            subjects: Some(subjects),
        }),
    ];
    if let Some(namespace) = &enrollment.spec.service_account_namespace {
        objects.push(Object::ServiceAccount(ServiceAccount {
            metadata: owned(Some(namespace), &agent.service_account()),
            automount_service_account_token: Some(false),
            ..ServiceAccount::default()
        }));
    }
    objects
}

fn cluster_wide_rules(cluster: &ClusterName) -> Vec<PolicyRule> {
    let own_name = [cluster.as_str()];
    vec![
        named_rule("cluster.karmada.io", "clusters", &own_name, &["get", "list", "watch"]),
        named_rule("cluster.karmada.io", "clusters/status", &own_name, &["patch"]),
        named_rule("", "namespaces", &[&cluster.namespace()], &["get"]),
        named_rule("apiextensions.k8s.io", "customresourcedefinitions", &CRDS, &["get"]),
        named_rule("gateway.lanyard.dev", "tunnels/proxy", &own_name, &["get"]),
        rule("certificates.k8s.io", "certificatesigningrequests", &["create", "get"]),
    ]
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(strings(&[group])),
        resources: Some(strings(&[resource])),
        verbs: strings(verbs),
        ..PolicyRule::default()
    }
}

fn named_rule(group: &str, resource: &str, names: &[&str], verbs: &[&str]) -> PolicyRule {
    PolicyRule { resource_names: Some(strings(names)), ..rule(group, resource, verbs) }
}

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| (*item).to_owned()).collect()
}

fn role_ref(kind: &str, name: &str) -> RoleRef {
    RoleRef { api_group: RBAC_GROUP.to_owned(), kind: kind.to_owned(), name: name.to_owned() }
}

fn owner_reference(enrollment: &Enrollment) -> OwnerReference {
    OwnerReference {
        api_version: Enrollment::api_version(&()).into(),
        kind: Enrollment::kind(&()).into(),
        name: enrollment.name_any(),
        uid: enrollment.uid().unwrap_or_default(),
        ..OwnerReference::default()
    }
}

#[test]
fn a_revocation_deletes_every_rbac_object_that_an_enrollment_calls_for() {
    let spec =
        serde_json::json!({"id": lanyard_api::identity::AgentId::of_key(b""), "memberID": "m", "joinToken": "t"});
    let mut enrollment = Enrollment::new("east", serde_json::from_value(spec).unwrap());
    let deleted = rbac_keys(&"east".parse().unwrap());
    let made = desired_objects(&enrollment);
    let left: Vec<_> =
        made.iter().filter(|object| !deleted.contains(&(object.kind(), object.key()))).map(Object::kind).collect();
    assert_eq!(left, [Kind::Lease, Kind::Namespace]);

    enrollment.spec.revoked_at = Some(lanyard_api::conditions::now());
    assert!(desired_objects(&enrollment).is_empty());
}
