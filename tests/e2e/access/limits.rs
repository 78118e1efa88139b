//! The stated limits hold, and what is past them is refused.

use super::*;
use lanyard_api::{
    assignment::{MAX_ASSIGNMENTS, MAX_CLUSTER_NAMES, MAX_NAMESPACES},
    permission::MAX_OBJECTS,
};

fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|i| format!("{prefix}-{i}")).collect()
}

fn large_mra(assignments: usize, namespaces: usize, clusters: usize) -> Value {
    let mut all: Vec<_> =
        names("a", assignments).iter().map(|name| assignment(name, "view", &["a"], labelled("none"))).collect();
    all[0]["targetNamespaces"] = json!(names("space", namespaces));
    all[0]["clusterSelection"] = json!({"type": "clusterNames", "clusterNames": names("absent", clusters)});
    mra(&unique("large"), user("u"), &all)
}

fn large_permission(bindings: usize) -> Value {
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"});
    let binding = |namespace| {
        json!({"name": "b", "namespace": namespace, "roleRef": role, "subjects": [user("u"), user("v")],
            "expiresAt": "2099-01-01T00:00:00Z"})
    };
    json!({"apiVersion": API_VERSION, "kind": "ClusterPermission", "metadata": {"name": "large"},
        "spec": {"roleBindings": names("space", bindings).iter().map(binding).collect::<Vec<_>>()}})
}

/// The policies stay within their cost budget at the limits, also when they have to name a key.
pub async fn are_admitted_and_enforced(hub: &Session) -> Result<()> {
    let permissions = format!("/apis/{API_VERSION}/namespaces/default/clusterpermissions");
    hub.create(&format!("{permissions}?dryRun=All"), &large_permission(MAX_OBJECTS)).await?;
    let mut selecting = large_permission(MAX_OBJECTS);
    for binding in selecting["spec"]["roleBindings"].as_array_mut().unwrap() {
        binding.as_object_mut().unwrap().remove("namespace");
        binding["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": "shop"},
            "matchExpressions": [{"key": "example.com/env", "operator": "NotIn", "values": ["prod", "staging"]}]});
    }
    hub.create(&format!("{permissions}?dryRun=All"), &selecting).await?;
    let mut slip = large_permission(MAX_OBJECTS);
    slip["spec"]["roleBindings"][MAX_OBJECTS - 1]["subjects"][1]["oops"] = json!(1);
    for (collection, object, text) in [
        (permissions.as_str(), slip, "unknown key `oops`".to_owned()),
        (&permissions, large_permission(MAX_OBJECTS + 1), format!("at most {MAX_OBJECTS} ")),
        (MRAS, large_mra(MAX_ASSIGNMENTS + 1, 1, 1), format!("at most {MAX_ASSIGNMENTS} items")),
        (MRAS, large_mra(1, MAX_NAMESPACES + 1, 1), format!("at most {MAX_NAMESPACES} items")),
        (MRAS, large_mra(1, 1, MAX_CLUSTER_NAMES + 1), format!("at most {MAX_CLUSTER_NAMES} items")),
    ] {
        let message = refusal(hub, collection, &object).await?;
        assert!(message.contains(&text), "{message}");
    }
    let mut largest = large_mra(MAX_ASSIGNMENTS, MAX_NAMESPACES, MAX_CLUSTER_NAMES);
    let path = hub.apply_json(&largest).await?;
    largest["spec"]["subject"] = user("v");
    hub.apply_json(&largest).await?;
    hub.delete(&path).await
}

#[tokio::test]
async fn the_limits_hold_and_too_many_bindings_block_no_others() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    wait_guarded(&hub).await?;
    are_admitted_and_enforced(&hub).await?;

    // The namespaces do not exist, so this costs the member nothing, and gives the longest status.
    let (ana, here) = (unique("ana"), named(&[&member.name]));
    let spread = |name, count| {
        assignment(name, "view", &names(name, count).iter().map(String::as_str).collect::<Vec<_>>(), here.clone())
    };
    let room = MAX_OBJECTS - MAX_NAMESPACES;
    let small = assignment("small", "view", &["default"], here.clone());
    let all = [spread("first", MAX_NAMESPACES), spread("over", room + 1), spread("fits", room - 1), small];
    let path = hub.apply_json(&mra(&ana, user(&ana), &all)).await?;
    wait_entry(&hub, &path, "over", "Error", &format!("room for {MAX_OBJECTS} bindings")).await?;
    wait_entry(&hub, &path, "small", "Active", "").await?;
    wait_entry(&hub, &path, "first", "Error", "and 997 more").await?;
    sees_pods(&member, &ana, "default", true).await?;
    revoke(&hub, &path).await?;
    sees_pods(&member, &ana, "default", false).await
}
