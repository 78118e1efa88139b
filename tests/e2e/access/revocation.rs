//! Every way to take access away, each checked with an access review on the member.

use super::*;

#[tokio::test]
async fn every_kind_of_edit_revokes() -> Result<()> {
    let (hub, (east, west)) = tokio::try_join!(shared::hub(), shared::members())?;
    let [ana, ben, twin, fleet] = ["ana", "ben", "twin", "fleet"].map(unique);
    let (one, two, three) =
        (east.namespace("one").await?, east.namespace("two").await?, east.namespace("three").await?);
    let (both, only_east) = (named(&[&east.name, &west.name]), named(&[&east.name]));
    set_label(&hub, &west.name, &fleet, Some("yes")).await?;
    set_label(&hub, &east.name, &fleet, Some("yes")).await?;
    let mut all = vec![
        assignment("spaces", "view", &[&one, &two], only_east.clone()),
        assignment("names", "view", &["default"], both),
        assignment("labels", "view", &["kube-public"], labelled(&fleet)),
        assignment("extra", "view", &[&three], only_east.clone()),
    ];
    let path = grant(&hub, &mra(&ana, user(&ana), &all)).await?;
    for (member, namespace) in [(&east, &*two), (&east, &three), (&west, "default"), (&west, "kube-public")] {
        sees_pods(member, &ana, namespace, true).await?;
    }

    // A namespace. Ready is proof that the binding is gone.
    all[0]["targetNamespaces"] = json!([one]);
    grant(&hub, &mra(&ana, user(&ana), &all)).await?;
    assert!(bindings(&east, &two).await?.is_empty());
    sees_pods(&east, &ana, &two, false).await?;
    wait_event(&hub, &ana, "Revoked", &east.name).await?;

    // An assignment.
    all.pop();
    grant(&hub, &mra(&ana, user(&ana), &all)).await?;
    assert!(bindings(&east, &three).await?.is_empty());
    sees_pods(&east, &ana, &three, false).await?;

    // A cluster name, then a cluster label.
    all[1]["clusterSelection"] = only_east.clone();
    grant(&hub, &mra(&ana, user(&ana), &all)).await?;
    sees_pods(&west, &ana, "default", false).await?;
    sees_pods(&west, &ana, "kube-public", true).await?;
    set_label(&hub, &west.name, &fleet, None).await?;
    sees_pods(&west, &ana, "kube-public", false).await?;
    hub.wait_gone(&permission_of(&ana, &west.name)).await?;

    // The subject.
    grant(&hub, &mra(&ana, user(&ben), &all)).await?;
    for namespace in [&one, "default", "kube-public"] {
        sees_pods(&east, &ben, namespace, true).await?;
        sees_pods(&east, &ana, namespace, false).await?;
    }

    // The MRA itself. Another that grants the same is not disturbed.
    let other = grant(&hub, &mra(&twin, user(&ben), &all[..1])).await?;
    let before = bindings(&east, &one).await?;
    revoke(&hub, &path).await?;
    let after = bindings(&east, &one).await?;
    assert!(before.len() == 2 && after.len() == 1 && before.contains(&after[0]), "{before:?} {after:?}");
    sees_pods(&east, &ben, "default", false).await?;
    sees_pods(&east, &ben, &one, true).await?;
    revoke(&hub, &other).await?;
    sees_pods(&east, &ben, &one, false).await
}

#[tokio::test]
async fn admin_becomes_view_though_the_agent_dies_half_way() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let (ana, space) = (unique("ana"), member.namespace("work").await?);
    let with = |role| mra(&ana, user(&ana), &[assignment("a", role, &[&space], named(&[&member.name]))]);
    let path = grant(&hub, &with("admin")).await?;
    member.wait_can_i(&ana, "delete", "pods", &space, true).await?;

    // A quota stops the agent between its delete and its create.
    let (quota, count) =
        (format!("/api/v1/namespaces/{space}/resourcequotas"), "count/rolebindings.rbac.authorization.k8s.io");
    member.create(&quota, &json!({"metadata": {"name": "stop"}, "spec": {"hard": {count: "0"}}})).await?;
    member
        .patch(&format!("{quota}/stop/status"), &json!({"status": {"hard": {count: "0"}, "used": {count: "0"}}}))
        .await?;
    let probe = json!({"metadata": {"name": "probe"}, "roleRef": {"kind": "ClusterRole", "name": "view"}});
    let collection = format!("{RBAC}/namespaces/{space}/rolebindings");
    eventually("the quota is in force", || refusal(&member, &collection, &probe)).await?;
    hub.apply_json(&with("view")).await?;
    wait_entry(&hub, &path, "a", "Error", "quota").await?;
    member.agent.kill();
    sees_pods(&member, &ana, &space, false).await?;

    member.delete(&format!("{quota}/stop")).await?;
    member.agent.restart().await?;
    wait_ready(&hub, &path).await?;
    sees_pods(&member, &ana, &space, true).await?;
    assert!(!member.can_i(&ana, "delete", "pods", &space).await?);
    assert_eq!(bindings(&member, &space).await?.len(), 1);
    revoke(&hub, &path).await
}

#[tokio::test]
async fn a_revocation_waits_for_an_offline_member_and_says_so() -> Result<()> {
    let (hub, (east, west)) = tokio::try_join!(shared::hub(), shared::members())?;
    let (ana, space) = (unique("ana"), west.namespace("work").await?);
    let with = |clusters: &[&str]| {
        let shrinking = assignment("shrinking", "view", &["default"], named(clusters));
        let steady = assignment("steady", "view", &["kube-public"], named(&[&east.name]));
        mra(&ana, user(&ana), &[shrinking, steady, assignment("far", "view", &[&space], named(&[&west.name]))])
    };
    let path = grant(&hub, &with(&[&east.name, &west.name])).await?;
    let waiting = format!("waiting for {} to confirm the revocation", west.name);
    let label = [format!("cluster=\"{}\"", west.name)];
    let wait_pending = async |count: f64| {
        eventually("the metric follows", || async {
            let seen = hub.shim.metric("lanyard_revocations_pending", &[&label[0]]).await?;
            ensure!(seen == count, "it is {seen}");
            Ok(())
        })
        .await
    };

    // Deselected while its agent is down.
    west.agent.kill();
    hub.apply_json(&with(&[&east.name])).await?;
    wait_pending(1.0).await?;
    wait_entry(&hub, &path, "steady", "Active", "").await?;
    assert_eq!(wait_entry(&hub, &path, "shrinking", "Pending", &waiting).await?["reason"], "RevocationPending");
    let rows = cli::access(&hub, &["--user", &ana, "--cluster", &west.name]).await?;
    assert_eq!(cli::columns(&rows, &["namespace", "state"]), json!([["default", "Revoking"], [space, "Pending"]]));

    // Deleted: the other member does not wait for this one.
    hub.delete(&path).await?;
    sees_pods(&east, &ana, "default", false).await?;
    let terminating = wait_status(&hub, &path, |mra| says(condition(mra, "Ready"), &waiting)).await?;
    assert_eq!(condition(&terminating, "Ready")["status"], "False");
    sees_pods(&west, &ana, &space, true).await?;

    // Meanwhile someone strips the binding of every mark.
    let binding = bindings(&west, &space).await?[0]["metadata"]["name"].clone();
    let binding = format!("{RBAC}/namespaces/{space}/rolebindings/{}", binding.as_str().context("no name")?);
    west.patch(&binding, &json!({"metadata": {"labels": null, "annotations": null, "ownerReferences": null}})).await?;

    west.agent.restart().await?;
    hub.wait_gone(&path).await?;
    assert_eq!(west.get_opt(&binding).await?, None);
    sees_pods(&west, &ana, &space, false).await?;
    sees_pods(&west, &ana, "default", false).await?;
    wait_event(&hub, &ana, "Revoked", &west.name).await?;
    wait_pending(0.0).await
}

#[tokio::test]
async fn deleting_a_clusters_namespace_confirms_nothing() -> Result<()> {
    let (hub, plane) = tokio::try_join!(shared::hub(), shared::bare())?;
    let member = Join::new(&hub, &unique("away")).run(&plane).await?;
    let ana = unique("ana");
    let one = assignment("a", "view", &["default"], named(&[&member.name, "absent"]));
    let path = hub.apply_json(&mra(&ana, user(&ana), &[one])).await?;
    // The missing cluster does not keep the grant on the other out of the record.
    wait_event(&hub, &ana, "Granted", &format!("(ClusterRole view) on {}", member.name)).await?;

    member.agent.kill();
    let permission = permission_of(&ana, &member.name);
    let old = hub.get(&permission).await?;
    hub.delete(&path).await?;
    hub.delete(&format!("/api/v1/namespaces/{}", member.hub_namespace())).await?;
    hub.wait_for(&permission, |new| new["metadata"]["uid"] != old["metadata"]["uid"]).await?;
    let waiting = format!("waiting for {} to confirm the revocation", member.name);
    wait_status(&hub, &path, |mra| says(condition(mra, "Ready"), &waiting)).await?;
    let events = format!("/api/v1/namespaces/{GLOBAL_NAMESPACE}/events?fieldSelector=involvedObject.name={ana}");
    assert!(hub.list(&events).await?.iter().all(|event| event["reason"] != "Revoked"));
    sees_pods(&member, &ana, "default", true).await?;

    member.agent.start()?;
    hub.wait_gone(&path).await?;
    assert!(bindings(&member, "default").await?.iter().all(|binding| binding["subjects"][0]["name"] != ana));
    wait_event(&hub, &ana, "Revoked", &member.name).await
}

/// Does what an agent does once it has revoked all that a deleted ClusterPermission granted.
async fn confirm_deletion(hub: &Session, permission: &str) -> Result<()> {
    hub.wait_for(permission, |now| now["metadata"]["deletionTimestamp"].is_string()).await?;
    hub.patch(permission, &json!({"metadata": {"finalizers": []}})).await.map(drop)
}

#[tokio::test]
async fn a_revocation_outlives_its_namespace_and_a_restart_of_the_shim() -> Result<()> {
    let plane = shared::bare().await?;
    let hub = Hub::on(&plane, &[]).await?;
    add_silent_cluster(&hub, "away").await?;
    let path = hub.apply_json(&mra("ana", user("ana"), &[assignment("a", "view", &["dev"], named(&["away"]))])).await?;
    let permission = permission_of("ana", "away");
    hub.wait_for(&permission, |_| true).await?;

    // A cluster with no Enrollment does not get its namespace back until the test makes it.
    let namespace = "/api/v1/namespaces/karmada-es-away";
    hub.shim.kill();
    hub.delete(&path).await?;
    hub.delete(namespace).await?;
    hub.shim.start()?;
    hub.wait_gone(namespace).await?;
    let recorded = hub.get(&path).await?["status"]["lostPermissions"].clone();

    hub.shim.restart().await?;
    hub.create("/api/v1/namespaces", &json!({"metadata": {"name": "karmada-es-away"}})).await?;
    eventually("the new shim has dealt with the MRA", || async {
        ensure!(hub.get_opt(&permission).await?.is_some() || hub.get_opt(&path).await?.is_none());
        Ok(())
    })
    .await?;
    assert!(hub.get_opt(&path).await?.is_some(), "the MRA went without the member's confirmation");
    assert_eq!(recorded, json!({"clusters": ["away"]}));
    wait_status(&hub, &path, |mra| {
        says(condition(mra, "Ready"), "waiting for away to confirm the revocation")
            && mra["status"]["lostPermissions"].is_null()
    })
    .await?;

    confirm_deletion(&hub, &permission).await?;
    hub.wait_gone(&path).await
}

/// Gives an object a managedFields entry with a time that Kubernetes accepts and the shim's time type cannot hold.
async fn add_time_in_the_year_9999(hub: &Session, path: &str) -> Result<()> {
    let time = "9999-12-31T23:59:59Z";
    hub.patch(path, &json!({"metadata": {"labels": {"late": "yes"}}})).await?;
    let entry = json!({"manager": "late", "operation": "Update", "apiVersion": API_VERSION, "time": time,
        "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:labels": {"f:late": {}}}}});
    let object = hub.patch(path, &json!({"metadata": {"managedFields": [entry]}})).await?;
    ensure!(object["metadata"]["managedFields"][0]["time"] == time, "the time was not stored: {object}");
    Ok(())
}

#[tokio::test]
async fn a_time_in_the_year_9999_holds_up_no_revocation() -> Result<()> {
    let plane = shared::bare().await?;
    let hub = Hub::on(&plane, &[]).await?;
    add_silent_cluster(&hub, "east").await?;
    let both = assignment("a", "view", &["dev", "prod"], named(&["east"]));
    let path = hub.apply_json(&mra("ana", user("ana"), &[both])).await?;
    let permission = permission_of("ana", "east");
    hub.wait_for(&permission, |_| true).await?;
    add_time_in_the_year_9999(&hub, &permission).await?;
    add_time_in_the_year_9999(&hub, &path).await?;

    let fewer = assignment("a", "view", &["dev"], named(&["east"]));
    hub.patch(&path, &json!({"spec": {"roleAssignments": [fewer]}})).await?;
    hub.wait_for(&permission, |now| now["spec"]["roleBindings"].as_array().is_some_and(|all| all.len() == 1)).await?;
    wait_status(&hub, &path, |mra| says(condition(mra, "Ready"), "waiting for east to confirm the revocation")).await?;

    hub.delete(&path).await?;
    confirm_deletion(&hub, &permission).await?;
    hub.wait_gone(&path).await
}
