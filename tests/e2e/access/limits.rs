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
    json!({"apiVersion": API_VERSION, "kind": "ClusterPermission", "metadata": {"name": unique("large")},
        "spec": {"roleBindings": names("space", bindings).iter().map(binding).collect::<Vec<_>>()}})
}

test_on_both_hubs!(
    the_largest_permission_is_admitted,
    what_is_past_a_limit_is_refused,
    the_largest_mra_is_admitted_and_can_be_edited,
    a_patch_of_the_largest_permission_is_checked,
    a_patch_that_changes_too_many_selectors_is_refused,
);

/// As [`large_permission`], with a selector in place of each namespace.
fn large_selecting_permission(bindings: usize) -> Value {
    let mut permission = large_permission(bindings);
    for binding in permission["spec"]["roleBindings"].as_array_mut().unwrap() {
        let namespace = binding.as_object_mut().unwrap().remove("namespace");
        binding["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace},
            "matchExpressions": [{"key": "example.com/env", "operator": "NotIn", "values": ["prod", "staging"]}]});
    }
    permission
}

async fn the_largest_permission_is_admitted(hub: &Session) -> Result<()> {
    for permission in [large_permission(MAX_OBJECTS), large_selecting_permission(MAX_OBJECTS)] {
        hub.create(&format!("{PERMISSIONS}?dryRun=All"), &permission).await?;
    }
    Ok(())
}

/// The policies stay within their cost budget at the limits, also when they have to name a key.
async fn what_is_past_a_limit_is_refused(hub: &Session) -> Result<()> {
    let mut typo = large_permission(MAX_OBJECTS);
    typo["spec"]["roleBindings"][MAX_OBJECTS - 1]["subjects"][1]["oops"] = json!(1);
    for (collection, object, text) in [
        (PERMISSIONS, typo, "unknown key `oops`".to_owned()),
        (PERMISSIONS, large_permission(MAX_OBJECTS + 1), format!("at most {MAX_OBJECTS} ")),
        (MRAS, large_mra(MAX_ASSIGNMENTS + 1, 1, 1), format!("at most {MAX_ASSIGNMENTS} items")),
        (MRAS, large_mra(1, MAX_NAMESPACES + 1, 1), format!("at most {MAX_NAMESPACES} items")),
        (MRAS, large_mra(1, 1, MAX_CLUSTER_NAMES + 1), format!("at most {MAX_CLUSTER_NAMES} items")),
    ] {
        let message = refusal(hub, collection, &object).await?;
        assert!(message.contains(&text), "{message}");
    }
    Ok(())
}

async fn the_largest_mra_is_admitted_and_can_be_edited(hub: &Session) -> Result<()> {
    let mut largest = large_mra(MAX_ASSIGNMENTS, MAX_NAMESPACES, MAX_CLUSTER_NAMES);
    let path = hub.apply_json(&largest).await?;
    largest["spec"]["subject"] = user("v");
    hub.apply_json(&largest).await?;
    for assignment in largest["spec"]["roleAssignments"].as_array_mut().unwrap().iter_mut().skip(1) {
        assignment["clusterSelection"]["labelSelector"]["matchLabels"]["none"] = json!("other");
    }
    hub.patch(&path, &json!({"spec": largest["spec"]})).await?;
    hub.delete(&path).await
}

async fn a_patch_of_the_largest_permission_is_checked(hub: &Session) -> Result<()> {
    let stored = large_selecting_permission(MAX_OBJECTS);
    let path = hub.apply_json(&stored).await?;
    let last = format!("/spec/roleBindings/{}", MAX_OBJECTS - 1);
    for (null_at, lost) in [("/expiresAt", "`expiresAt`"), ("/namespaceSelector/matchLabels", "a selector term")] {
        let nulled = edited(&stored, &format!("{last}{null_at}"), |value| *value = Value::Null);
        let error = hub.patch(&path, &json!({"spec": nulled["spec"]})).await.unwrap_err().to_string();
        assert!(error.contains(&format!("may have lost {lost}")), "{error}");
    }
    let mut renewed = stored["spec"].clone();
    let bindings = renewed["roleBindings"].as_array_mut().unwrap();
    bindings.remove(0);
    for binding in bindings {
        binding["expiresAt"] = json!("2098-01-01T00:00:00Z");
    }
    hub.patch(&path, &json!({"spec": renewed})).await?;
    hub.delete(&path).await
}

async fn a_patch_that_changes_too_many_selectors_is_refused(hub: &Session) -> Result<()> {
    let stored = large_selecting_permission(101);
    let path = hub.apply_json(&stored).await?;
    let changing = |count| {
        let mut spec = stored["spec"].clone();
        for binding in spec["roleBindings"].as_array_mut().unwrap().iter_mut().take(count) {
            binding["name"] = json!("renamed");
        }
        json!({"spec": spec})
    };
    let error = hub.patch(&path, &changing(101)).await.unwrap_err().to_string();
    assert!(error.contains("over 100 changed selectors"), "{error}");
    hub.patch(&path, &changing(100)).await?;
    hub.delete(&path).await
}

#[tokio::test]
async fn too_many_bindings_block_no_others() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);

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
