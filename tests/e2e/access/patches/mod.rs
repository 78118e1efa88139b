//! A null never widens a stored grant, whichever way it is written.

mod cases;
mod helm;

use super::*;
use cases::*;

test_on_both_hubs!(
    a_merge_patch_that_may_have_lost_a_null_is_refused,
    a_null_is_refused_in_a_json_patch_and_in_server_side_apply,
    a_null_is_refused_by_kubectl_apply_and_replace,
    a_null_item_in_a_list_is_refused,
    a_merge_patch_that_loses_nothing_is_admitted,
    server_side_apply_may_widen,
    kubectl_apply_and_replace_may_widen,
    kubectl_apply_may_undo_an_edit,
    a_new_value_of_the_annotation_lets_a_patch_widen,
    an_old_value_of_the_annotation_allows_nothing,
    a_null_cannot_take_the_place_of_all_namespaces,
    an_earlier_apply_does_not_vouch_for_a_merge_patch,
);

const KUBECTL_WRITES: [&[&str]; 4] = [
    &["apply"],
    &["apply", "--field-manager=pipeline"],
    &["apply", "--server-side", "--force-conflicts"],
    &["replace"],
];

fn spec_patch(object: &Value) -> Value {
    json!({"spec": object["spec"]})
}

async fn assert_patch_refused(hub: &Session, path: &str, patch: &Value, text: &str) -> Result<()> {
    let (code, answer) = hub.call("PATCH", path, Some(patch)).await?;
    ensure!(code == 422 && says(&answer, text), "expected {text:?} for {patch}, got {code} {}", answer["message"]);
    Ok(())
}

async fn assert_stored(hub: &Session, object: &Value) -> Result<()> {
    assert_eq!(hub.get(&hub.path_of(object).await?).await?["spec"], object["spec"]);
    Ok(())
}

/// Writes all the objects in one run of kubectl, and returns what it refused.
async fn kubectl_write(hub: &Session, command: &[&str], objects: &[Value]) -> Result<String> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    eventually("no write collides with one of the shim's", || async {
        let output =
            hub.kubectl(command).args(["--validate=false", "-f", "-"]).stdin(list.to_string()).output().await?;
        ensure!(!output.stderr.contains("the object has been modified"), "{}", output.stderr);
        Ok(if output.success() { String::new() } else { output.stderr })
    })
    .await
}

async fn a_merge_patch_that_may_have_lost_a_null_is_refused(hub: &Session) -> Result<()> {
    for case in lost_nulls() {
        let path = hub.apply_json(&case.stored).await?;
        assert_patch_refused(hub, &path, &spec_patch(&case.edited), case.refusal).await?;
        hub.delete(&path).await?;
    }
    Ok(())
}

async fn a_null_is_refused_in_a_json_patch_and_in_server_side_apply(hub: &Session) -> Result<()> {
    for case in lost_nulls() {
        let path = hub.apply_json(&case.stored).await?;
        let patch = json!([{"op": "replace", "path": "/spec", "value": case.edited["spec"]}]);
        let (code, answer) = hub.send("PATCH", &path, "application/json-patch+json", Some(&patch)).await?;
        assert!(code == 422 && says(&answer, "is null"), "{patch}: {answer}");
        let applied = hub.apply_json(&case.edited).await;
        assert!(applied.as_ref().is_err_and(|error| error.to_string().contains("is null")), "{patch}: {applied:?}");
        hub.delete(&path).await?;
    }
    Ok(())
}

async fn a_null_is_refused_by_kubectl_apply_and_replace(hub: &Session) -> Result<()> {
    let (stored, edited): (Vec<_>, Vec<_>) = lost_nulls().into_iter().map(|case| (case.stored, case.edited)).unzip();
    assert_eq!(kubectl_write(hub, &["apply"], &stored).await?, "");
    for command in KUBECTL_WRITES {
        let refusals = kubectl_write(hub, command, &edited).await?;
        assert_eq!(refusals.matches("is null: give it a value").count(), edited.len(), "{command:?}: {refusals}");
    }
    for object in &stored {
        assert_stored(hub, object).await?;
        hub.delete(&hub.path_of(object).await?).await?;
    }
    Ok(())
}

async fn a_null_item_in_a_list_is_refused(hub: &Session) -> Result<()> {
    let stored = stored_permission();
    let path = hub.apply_json(&stored).await?;
    let selector = "/spec/roleBindings/0/namespaceSelector";
    for (terms, text) in [
        (json!([null, {"key": "pci", "operator": "DoesNotExist"}]), "matchExpressions[0]"),
        (json!([{"key": "pci", "operator": "NotIn", "values": ["yes", null]}]), "values[1]"),
    ] {
        let nulled = edited(&stored, selector, |selector| selector["matchExpressions"] = terms);
        assert_patch_refused(hub, &path, &spec_patch(&nulled), text).await?;
    }
    hub.delete(&path).await
}

async fn a_merge_patch_that_loses_nothing_is_admitted(hub: &Session) -> Result<()> {
    for (stored, edited) in safe_edits() {
        let path = hub.apply_json(&stored).await?;
        let patched = hub.patch(&path, &spec_patch(&edited)).await.with_context(|| edited.to_string())?;
        assert_eq!(patched["spec"], edited["spec"]);
        hub.delete(&path).await?;
    }
    Ok(())
}

async fn server_side_apply_may_widen(hub: &Session) -> Result<()> {
    for case in lost_nulls() {
        let (path, wider) = (hub.apply_json(&case.stored).await?, without_nulls(&case.edited));
        hub.apply_json(&wider).await.with_context(|| wider.to_string())?;
        assert_stored(hub, &wider).await?;
        hub.delete(&path).await?;
    }
    Ok(())
}

async fn kubectl_apply_and_replace_may_widen(hub: &Session) -> Result<()> {
    for command in KUBECTL_WRITES {
        let (stored, wider): (Vec<_>, Vec<_>) =
            lost_nulls().into_iter().map(|case| (case.stored, without_nulls(&case.edited))).unzip();
        assert_eq!(kubectl_write(hub, &["apply"], &stored).await?, "");
        assert_eq!(kubectl_write(hub, command, &wider).await?, "", "{command:?}");
        for object in &wider {
            assert_stored(hub, object).await?;
            hub.delete(&hub.path_of(object).await?).await?;
        }
    }
    Ok(())
}

async fn kubectl_apply_may_undo_an_edit(hub: &Session) -> Result<()> {
    let file = [stored_mra()];
    assert_eq!(kubectl_write(hub, &["apply"], &file).await?, "");
    let path = hub.path_of(&file[0]).await?;
    let without_the_cluster_wide_one = edited(&file[0], "/spec/roleAssignments", |all| {
        all.as_array_mut().unwrap().pop();
    });
    hub.patch(&path, &spec_patch(&without_the_cluster_wide_one)).await?;
    assert_eq!(kubectl_write(hub, &["apply"], &file).await?, "");
    assert_stored(hub, &file[0]).await?;
    hub.delete(&path).await
}

fn widening_patch(object: &Value, reason: &str) -> Value {
    json!({"metadata": {"annotations": {"lanyard.dev/widen": reason}}, "spec": object["spec"]})
}

async fn a_new_value_of_the_annotation_lets_a_patch_widen(hub: &Session) -> Result<()> {
    for case in lost_nulls() {
        let path = hub.apply_json(&case.stored).await?;
        let patch = widening_patch(&case.edited, "approved");
        if case.refusal == LOST_NAMESPACES {
            assert_patch_refused(hub, &path, &patch, case.refusal).await?;
        } else {
            assert_eq!(hub.patch(&path, &patch).await?["spec"], without_nulls(&case.edited["spec"]));
        }
        hub.delete(&path).await?;
    }
    Ok(())
}

async fn an_old_value_of_the_annotation_allows_nothing(hub: &Session) -> Result<()> {
    let stored = stored_mra();
    let path = hub.apply_json(&stored).await?;
    hub.patch(&path, &widening_patch(&stored, "last year")).await?;
    let nulled = edited(&stored, "/spec/roleAssignments/0/expiresAt", |expiry| *expiry = Value::Null);
    for reason in ["last year", ""] {
        assert_patch_refused(hub, &path, &widening_patch(&nulled, reason), "`expiresAt` to a null, in incident")
            .await?;
    }
    hub.delete(&path).await
}

/// The writer meant to narrow the grant, so it must not silently stay cluster-wide.
async fn a_null_cannot_take_the_place_of_all_namespaces(hub: &Session) -> Result<()> {
    let (base, read) = (stored_mra(), "/spec/roleAssignments/2");
    let path = hub.apply_json(&edited(&base, read, |read| read["allNamespaces"] = json!(true))).await?;
    let nulled = edited(&base, read, |read| read["targetNamespaces"] = Value::Null);
    assert_patch_refused(hub, &path, &spec_patch(&nulled), LOST_NAMESPACES).await?;
    hub.delete(&path).await
}

/// The patch comes from the manager that applied, and the object has both kinds of apply in its past.
async fn an_earlier_apply_does_not_vouch_for_a_merge_patch(hub: &Session) -> Result<()> {
    let cases = lost_nulls();
    let stored: Vec<_> = cases.iter().map(|case| case.stored.clone()).collect();
    assert_eq!(kubectl_write(hub, &["apply"], &stored).await?, "");
    for case in cases {
        let path = hub.apply_json(&case.stored).await?;
        let as_applier = format!("{path}?fieldManager=test");
        assert_patch_refused(hub, &as_applier, &spec_patch(&case.edited), case.refusal).await?;
        hub.patch(&path, &json!({"metadata": {"managedFields": [{}]}})).await?;
        assert_patch_refused(hub, &as_applier, &spec_patch(&case.edited), case.refusal).await?;
        hub.delete(&path).await?;
    }
    Ok(())
}

/// In the first release's CRD, each field of `clusterRole` and `clusterRoleBinding` had an owner of its own.
#[tokio::test]
async fn a_permission_from_the_first_release_is_guarded_and_stays_editable() -> Result<()> {
    let plane = shared::bare().await?;
    let hub = Hub::install(&plane, &[]).await?;
    wait_guarded(&hub).await?;

    set_map_type(&hub, "granular").await?;
    let mut cases = lost_nulls();
    cases.retain(|case| case.stored["kind"] == "ClusterPermission");
    for case in &cases {
        hub.apply_json(&case.stored).await?;
    }
    set_map_type(&hub, "atomic").await?;

    for case in cases {
        let (path, wider) = (hub.path_of(&case.stored).await?, without_nulls(&case.edited));
        assert_patch_refused(&hub, &path, &spec_patch(&case.edited), case.refusal).await?;
        // This apply is not forced, so it also shows that the manager still owns what it wrote.
        let unforced = format!("{path}?fieldManager=test");
        let (code, answer) = hub.send("PATCH", &unforced, "application/apply-patch+yaml", Some(&wider)).await?;
        assert_eq!((code, &answer["spec"]), (200, &wider["spec"]), "{answer}");
    }
    Ok(())
}

async fn set_map_type(hub: &Session, map_type: &str) -> Result<()> {
    let crd =
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/clusterpermissions.rbac.open-cluster-management.io";
    let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    let patch = ["clusterRole", "clusterRoleBinding"].map(
        |field| json!({"op": "replace", "path": format!("{fields}/{field}/x-kubernetes-map-type"), "value": map_type}),
    );
    let (code, answer) = hub.send("PATCH", crd, "application/json-patch+json", Some(&json!(patch))).await?;
    ensure!(code == 200, "{answer}");
    eventually("the schema is in force", || async {
        let created = hub.create(&format!("{PERMISSIONS}?dryRun=All"), &stored_permission()).await?;
        let owned = &created["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"]["f:clusterRoleBinding"];
        ensure!((*owned == json!({})) == (map_type == "atomic"), "{owned}");
        Ok(())
    })
    .await
}
