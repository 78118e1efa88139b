//! Grants stay as written, and go when they should, whatever people do on the member.

use super::{Permissions, RBAC, binding, object_reason, rules, user};
use crate::work::{Works, config_map};
use futures::{StreamExt, TryStreamExt, stream};
use lanyard_tests::prelude::*;

#[tokio::test]
async fn tampering_is_undone_with_the_hub_away_and_copies_are_left_alone() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let permissions = Permissions { hub: &hub, member: &member };
    let [name, copy, ann] = ["guarded", "copy", "ann"].map(unique);
    let spec = json!({"clusterRole": {"rules": rules("get", "nodes")}, "clusterRoleBinding": {"subject": user(&ann)}});
    let path = permissions.grant(&name, spec).await?;
    let (role, bound) = (format!("{RBAC}/clusterroles/{name}"), format!("{RBAC}/clusterrolebindings/{name}"));
    let original = member.get(&bound).await?;
    let mut copied = original.clone();
    copied["metadata"]["name"] = copy.as_str().into();
    copied["metadata"]["resourceVersion"] = Value::Null;
    copied["subjects"] = json!([user(&copy)]);
    let copied = member.create(&format!("{RBAC}/clusterrolebindings"), &copied).await?;

    member.relay.refuse();
    member.agent.restart().await?;
    member.patch(&bound, &json!({"subjects": [user(&ann), user("intruder")]})).await?;
    member.wait_for(&bound, |live| live["subjects"] == original["subjects"]).await?;
    member.patch(&role, &json!({"rules": [rules("get", "nodes")[0], rules("*", "secrets")[0]]})).await?;
    member.wait_for(&role, |live| live["rules"] == rules("get", "nodes")).await?;
    let everything =
        json!({"clusterRoleSelectors": [{"matchLabels": {"kubernetes.io/bootstrapping": "rbac-defaults"}}]});
    member.patch(&role, &json!({"aggregationRule": everything})).await?;
    member.wait_for(&role, |live| live["aggregationRule"].is_null() && live["rules"] == rules("get", "nodes")).await?;
    member.patch(&bound, &json!({"metadata": {"labels": null}, "subjects": [user("intruder")]})).await?;
    member.wait_for(&bound, |live| live["subjects"] == original["subjects"]).await?;
    member.delete(&bound).await?;
    member.wait_for(&bound, |live| live["metadata"]["uid"] != original["metadata"]["uid"]).await?;
    eventually("the repairs are counted and recorded", || async {
        ensure!(member.agent.metric("lanyard_drift_repairs_total", &["domain=\"grant\""]).await? >= 5.0);
        let events = member
            .list(&format!("/api/v1/events?fieldSelector=involvedObject.name={name},reason=DriftRepaired"))
            .await?;
        ensure!(events.len() >= 5, "{events:#?}");
        Ok(())
    })
    .await?;

    // While the agent is down the permission vanishes, and someone strips the binding and pins it with a finalizer.
    ensure!(member.agent.terminate().await?.success());
    let stripped = json!({"labels": null, "annotations": null, "ownerReferences": null, "managedFields": [{}], "finalizers": ["example.com/pin"]});
    member.patch(&bound, &json!({"metadata": stripped})).await?;
    hub.patch(&path, &json!({"metadata": {"finalizers": null}})).await?;
    permissions.revoke(&path).await?;
    member.relay.pass();
    member.agent.restart().await?;
    member.wait_gone(&bound).await?;
    member.wait_can_i(&ann, "get", "nodes", "", false).await?;
    ensure!(member.get(&format!("{RBAC}/clusterrolebindings/{copy}")).await? == copied);
    Ok(())
}

#[tokio::test]
async fn a_name_in_use_is_a_conflict() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let permissions = Permissions { hub: &hub, member: &member };
    let [name, ann, bob, other] = ["taken", "ann", "bob", "other"].map(unique);
    member.kubectl(&["create", "clusterrolebinding", &name, "--clusterrole=edit", "--user=theirs"]).await?;
    let bound = format!("{RBAC}/clusterrolebindings/{name}");
    let theirs = member.get(&bound).await?;

    let spec = json!({"clusterRoleBinding": binding(&ann, "view")});
    let path = permissions.put(&name, spec.clone()).await?;
    let permission = permissions.settled(&path, "False").await?;
    ensure!(object_reason(&permission, "clusterRoleBindings", "", &name) == "Conflict", "{permission}");
    permissions.revoke(&path).await?;
    ensure!(member.get(&bound).await? == theirs);

    // It heals when the name is free. A second permission then waits for the name, and does not keep the first alive.
    permissions.put(&name, spec).await?;
    permissions.settled(&path, "False").await?;
    member.delete(&bound).await?;
    permissions.settled(&path, "True").await?;
    let mut same_name = binding(&bob, "view");
    same_name["name"] = name.as_str().into();
    let second = permissions.put(&other, json!({"clusterRoleBinding": same_name})).await?;
    permissions.settled(&second, "False").await?;
    permissions.revoke(&path).await?;
    ensure!(!member.get_opt(&bound).await?.unwrap_or_default()["subjects"].to_string().contains(&ann));
    permissions.settled(&second, "True").await?;
    permissions.revoke(&second).await
}

#[tokio::test]
async fn two_thousand_queued_works_do_not_hold_up_a_revocation() -> Result<()> {
    let (hub_plane, member_plane) = tokio::try_join!(shared::bare(), shared::bare())?;
    let hub = Hub::on(&hub_plane, &[]).await?;
    let member = Join::new(&hub, "east").run(&member_plane).await?;
    let permissions = Permissions { hub: &hub, member: &member };
    let path = permissions.grant("leaver", json!({"clusterRoleBinding": binding("ann", "admin")})).await?;
    member.wait_can_i("ann", "list", "pods", "", true).await?;

    member.agent.kill();
    let collection = Works { hub: &hub, member: &member }.collection();
    let works = (0..2000).map(|n| format!("w{n}")).map(|name| Works::object(&name, &[config_map(&name, "")]));
    let create = |work: Value| {
        let (hub, collection) = (&hub, &collection);
        async move { hub.create(collection, &work).await.map(drop) }
    };
    stream::iter(works).map(create).buffer_unordered(16).try_collect::<()>().await?;
    member.agent.restart().await?;
    let waiting = || member.agent.metric("lanyard_works_waiting", &[]);
    eventually("the Works are queued", || async { Ok(ensure!(waiting().await? > 1000.0)) }).await?;

    hub.delete(&path).await?;
    member.wait_can_i("ann", "list", "pods", "", false).await?;
    hub.wait_gone(&path).await?;
    ensure!(waiting().await? > 0.0, "the revocation waited for every Work");
    Ok(())
}
