//! A typo never widens a grant. None of these requests asks for strict validation, as helm and GitOps tools do not.

use super::*;

test_on_both_hubs!(
    an_unknown_key_or_a_null_is_refused_at_any_depth,
    a_typo_in_an_mra_is_refused_by_name,
    a_typo_in_a_permission_is_refused_by_name,
    client_side_apply_cannot_hide_a_null,
    a_merge_patch_is_checked_for_typos,
    server_side_apply_can_take_any_part_away,
);

const FIRST: &str = "/spec/roleAssignments/0";
const SECOND: &str = "/spec/roleAssignments/1";

fn selector() -> Value {
    json!({"matchLabels": {"env": "none"}, "matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]})
}

/// An MRA with every field, that selects no cluster.
fn full_mra() -> Value {
    let mut by_label = assignment("b", "view", &["dev"], json!({"type": "labelSelector", "labelSelector": selector()}));
    by_label["expiresAt"] = json!("2099-01-01T00:00:00Z");
    let subject = json!({"kind": "ServiceAccount", "name": "ci", "namespace": "ci", "apiGroup": ""});
    mra(&unique("typo"), subject, &[assignment("a", "view", &["dev"], named(&["nowhere"])), by_label])
}

fn full_permission() -> Value {
    let rules = json!([{"verbs": ["get"], "apiGroups": [""], "resources": ["secrets"], "resourceNames": ["one"]}]);
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"});
    let wide = json!({"name": "n", "roleRef": role, "subject": user("u"), "subjects": [user("v")],
        "expiresAt": "2099-01-01T00:00:00Z"});
    let mut narrow = wide.clone();
    narrow["namespaceSelector"] = selector();
    json!({"apiVersion": API_VERSION, "kind": "ClusterPermission", "metadata": {"name": unique("typo")}, "spec": {
        "clusterRole": {"rules": rules},
        "clusterRoleBinding": wide,
        "clusterRoleBindings": [wide],
        "roles": [{"namespace": "dev", "rules": rules}, {"namespaceSelector": selector(), "rules": rules}],
        "roleBindings": [narrow],
        "validate": true,
    }})
}

/// The JSON pointer of every object in `value`.
fn objects(value: &Value, at: String) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(i, child)| (i.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().filter(|(key, _)| key != "metadata");
    let below = below.flat_map(|(key, child)| objects(child, format!("{at}/{key}")));
    below.chain(value.is_object().then(|| at.clone())).collect()
}

fn renamed(object: &Value, at: &str, from: &str, to: &str) -> Value {
    edited(object, at, |parent| parent[to] = parent.as_object_mut().unwrap().remove(from).unwrap())
}

async fn assert_refused(hub: &Session, collection: &str, object: &Value, text: &str) -> Result<()> {
    let message = refusal(hub, collection, object).await?;
    ensure!(message.contains(text), "expected {text:?} in {message:?} for {object}");
    Ok(())
}

async fn an_unknown_key_or_a_null_is_refused_at_any_depth(hub: &Session) -> Result<()> {
    let (good, permission) = (full_mra(), full_permission());
    for (collection, good) in [(MRAS, &good), (PERMISSIONS, &permission)] {
        hub.create(&format!("{collection}?dryRun=All"), good).await?;
        for at in objects(good, String::new()) {
            // Any key is a label, and a label can only narrow.
            if !at.ends_with("matchLabels") {
                assert_refused(hub, collection, &edited(good, &at, |o| o["oops"] = json!(["x"])), "unknown key `oops`")
                    .await?;
            }
            for key in good.pointer(&at).unwrap().as_object().unwrap().keys().filter(|_| !at.is_empty()) {
                assert_refused(hub, collection, &edited(good, &at, |o| o[key] = Value::Null), key).await?;
            }
        }
    }
    Ok(())
}

async fn a_typo_in_an_mra_is_refused_by_name(hub: &Session) -> Result<()> {
    let good = full_mra();
    let (selection, selector) =
        (format!("{SECOND}/clusterSelection"), format!("{SECOND}/clusterSelection/labelSelector"));
    let cluster_wide = edited(&good, FIRST, |a| *a = assignment("a", "view", &[], named(&["nowhere"])));
    let testing = |key: &str, operator: &str, values: &[&str]| {
        edited(&good, &selector, |s| {
            s["matchExpressions"][0] = json!({"key": key, "operator": operator, "values": values})
        })
    };
    hub.create(&format!("{MRAS}?dryRun=All"), &testing("example.com/Env_1", "In", &["", "A_b.c-1"])).await?;
    for (typo, text) in [
        (renamed(&good, FIRST, "targetNamespaces", "targetNamespace"), "`targetNamespace` in spec.roleAssignments[]"),
        (renamed(&good, SECOND, "expiresAt", "expires"), "`expires`"),
        (renamed(&good, &selector, "matchLabels", "matchLabel"), "`matchLabel`"),
        (renamed(&good, &format!("{selector}/matchExpressions/0"), "values", "value"), "`value`"),
        (edited(&good, FIRST, |a| a["targetNamespaces"] = json!([])), "targetNamespaces"),
        (edited(&good, FIRST, |a| a["targetNamespaces"] = json!([""])), "targetNamespaces"),
        (edited(&good, &selector, |s| *s = json!({"matchLabels": {}})), "empty selector"),
        (edited(&good, &selector, |s| s["matchExpressions"][0]["values"] = json!([])), "`values`"),
        (edited(&good, &selection, |s| s["clusterNames"] = json!(["east"])), "clusterSelection needs"),
        (edited(&good, "/spec/subject", |s| s["kind"] = json!("User")), "subject.namespace"),
        (edited(&good, SECOND, |a| a["name"] = json!("a")), "two different assignments are named a"),
        (testing("env", "NotIn", &["prod, staging"]), "not a label value"),
        (testing("env", "NotIn", &[""]), "empty value"),
        (testing("", "DoesNotExist", &[]), "not a label key"),
        (testing("env=prod", "DoesNotExist", &[]), "`env=prod` is not a label key"),
        (edited(&good, &selector, |s| s["matchLabels"]["env"] = json!("a b")), "`matchLabels`"),
        (edited(&good, SECOND, |a| a["expiresAt"] = json!("9999-12-31T23:59:59Z")), "before the year 9999"),
        (edited(&good, "/spec/subject", |s| s["namespace"] = json!("CI")), "subject.namespace"),
        (edited(&good, FIRST, |a| a["clusterRole"] = json!("..")), "`clusterRole`"),
        (edited(&good, FIRST, |a| a["allNamespaces"] = json!(true)), "and not both"),
        (edited(&cluster_wide, FIRST, |a| a["allNamespaces"] = json!(false)), "give either `targetNamespaces` or"),
        (
            edited(&cluster_wide, FIRST, |a| a["allNamespaces"] = Value::Null),
            "`allNamespaces` in spec.roleAssignments[] is null",
        ),
    ] {
        assert_refused(hub, MRAS, &typo, text).await?;
    }
    Ok(())
}

async fn a_typo_in_a_permission_is_refused_by_name(hub: &Session) -> Result<()> {
    let permission = full_permission();
    let (rule, binding) = ("/spec/clusterRole/rules/0", "/spec/roleBindings/0");
    for (typo, text) in [
        (renamed(&permission, rule, "resourceNames", "resourceName"), "`resourceName`"),
        (edited(&permission, rule, |r| r["resourceNames"] = json!([])), "resourceNames"),
        (edited(&permission, binding, |b| b["namespaceSelector"] = json!({})), "empty selector"),
        (edited(&permission, binding, |b| b["namespace"] = json!("dev")), "exactly one of namespace and"),
        (edited(&permission, "/spec/roles/0", |r| *r = json!({"rules": []})), "exactly one of namespace and"),
        (edited(&permission, "/spec/clusterRoleBinding", |b| *b = json!({})), "subject or subjects"),
        (
            edited(&permission, binding, |b| b["namespaceSelector"]["matchExpressions"][0]["key"] = json!("")),
            "label key",
        ),
        (edited(&permission, binding, |b| b["expiresAt"] = json!("9999-12-31T23:59:59Z")), "before the year 9999"),
    ] {
        assert_refused(hub, PERMISSIONS, &typo, text).await?;
    }
    Ok(())
}

async fn client_side_apply_cannot_hide_a_null(hub: &Session) -> Result<()> {
    let good = full_mra();
    let nulled = edited(&good, FIRST, |a| a["targetNamespaces"] = Value::Null);
    let apply = |object: &Value| hub.kubectl(&["apply", "--validate=false", "-f", "-"]).stdin(object.to_string());
    assert!(apply(&nulled).fails().await?.contains("`targetNamespaces` is null"));
    apply(&good).await?;
    let path = hub.path_of(&good).await?;
    let no_expiry = edited(&good, SECOND, |a| a["expiresAt"] = Value::Null);
    assert!(apply(&no_expiry).fails().await?.contains("`expiresAt`"));
    hub.delete(&path).await
}

async fn a_merge_patch_is_checked_for_typos(hub: &Session) -> Result<()> {
    let good = full_mra();
    let path = hub.apply_json(&good).await?;
    let nulled = edited(&good, FIRST, |a| a["targetNamespaces"] = Value::Null);
    for (patch, text) in
        [(json!({"spec": nulled["spec"]}), "`targetNamespaces`"), (json!({"expiresAt": "x"}), "top level")]
    {
        let error = hub.patch(&path, &patch).await.unwrap_err().to_string();
        assert!(error.contains(text), "{error}");
    }
    hub.delete(&path).await
}

async fn server_side_apply_can_take_any_part_away(hub: &Session) -> Result<()> {
    let mut shrinking = full_permission();
    shrinking["metadata"]["namespace"] = json!("default");
    let path = hub.apply_json(&shrinking).await?;
    for (at, key) in [
        ("/spec/clusterRoleBinding", "roleRef"),
        ("/spec/clusterRoleBinding", "subject"),
        ("/spec", "clusterRole"),
        ("/spec", "clusterRoleBinding"),
    ] {
        shrinking = edited(&shrinking, at, |parent| drop(parent.as_object_mut().unwrap().remove(key)));
        hub.apply_json(&shrinking).await?;
        assert_eq!(hub.get(&path).await?["spec"], shrinking["spec"]);
    }
    hub.apply_json(&edited(&shrinking, "/spec", |spec| *spec = json!({}))).await?;
    assert_eq!(hub.get(&path).await?["spec"], json!({}));
    hub.delete(&path).await
}
