//! Grants stay as written, and go when they should, whatever people do on the member.

use super::{APPLIED, Permissions, RBAC, binding, object_reason, rules, user};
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
async fn nothing_is_confirmed_that_the_member_has_not_done() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let permissions = Permissions { hub: &hub, member: &member };
    let [name, ann, bob] = ["edited", "ann", "bob"].map(unique);
    let bound = format!("{RBAC}/clusterrolebindings/{name}");

    // The name of a built-in role must not turn a narrow grant into that role.
    let narrow = json!({"clusterRole": {"rules": rules("get", "nodes")}, "clusterRoleBinding": {"name": bob, "subject": user(&bob)}});
    let shadowing = permissions.put("admin", narrow).await?;
    let permission = permissions.settled(&shadowing, "False").await?;
    ensure!(object_reason(&permission, "clusterRoleBindings", "", &bob) == "Conflict", "{permission}");
    ensure!(member.get_opt(&format!("{RBAC}/clusterrolebindings/{bob}")).await?.is_none());
    permissions.revoke(&shadowing).await?;

    // A new role under the same name, with the agent killed between the delete and the create.
    let path = permissions.grant(&name, json!({"clusterRoleBinding": binding(&ann, "admin")})).await?;
    let no_creates = forbid(&member, &name, "CREATE").await?;
    permissions.put(&name, json!({"clusterRoleBinding": binding(&ann, "view")})).await?;
    member.wait_gone(&bound).await?;
    member.agent.kill();
    member.delete(&no_creates).await?;
    member.agent.restart().await?;
    permissions.settled(&path, "True").await?;
    member.wait_can_i(&ann, "list", "pods", "", true).await?;
    member.wait_can_i(&ann, "list", "secrets", "", false).await?;

    // A slip that got past admission changes nothing.
    let shim = hub.session(json!({"token": hub.service_account_token(NAMESPACE, "lanyard-hub-shim").await?})).await?;
    let mut slipped = hub.get(&path).await?;
    slipped["spec"]["clusterRoleBinding"] = binding(&bob, "admin");
    slipped["spec"]["clusterRoleBinding"]["expires"] = "2020-01-01T00:00:00Z".into();
    let (code, answer) = shim.call("PUT", &path, Some(&slipped)).await?;
    ensure!(code == 200, "{answer}");
    let permission = permissions.settled(&path, "False").await?;
    ensure!(condition(&permission, "Validation")["message"].to_string().contains("`expires`"), "{permission}");
    ensure!(member.get(&bound).await?["subjects"][0]["name"] == ann.as_str());

    // The ledger is lost and the member refuses the delete: the permission is held until the binding is really gone.
    let no_deletes = forbid(&member, &name, "DELETE").await?;
    member.agent.kill();
    member.kubectl(&["delete", "secrets", "-n", NAMESPACE, "-l", "lanyard.dev/ledger in (grant, permission)"]).await?;
    hub.delete(&path).await?;
    member.agent.restart().await?;
    hub.wait_for(&path, |permission| condition(permission, APPLIED)["reason"] == "RevocationFailed").await?;
    member.delete(&no_deletes).await?;
    hub.wait_gone(&path).await?;
    ensure!(member.get_opt(&bound).await?.is_none());

    // What went with the agent's chart does not come back from the ledger when the chart does, but only from the hub.
    permissions.grant(&name, json!({"clusterRoleBinding": binding(&ann, "view")})).await?;
    let pages = format!("/api/v1/namespaces/{NAMESPACE}/secrets?labelSelector=lanyard.dev/ledger%3Dpermission");
    member.relay.refuse();
    member.agent.kill();
    let owner = member.kubectl(&["get", "clusterrole", "lanyard-grants", "-o", "json"]).await?;
    member.kubectl(&["replace", "--force", "-f", "-"]).stdin(owner).await?;
    member.wait_gone(&bound).await?;
    member.agent.restart().await?;
    member.wait_for(&pages, |pages| pages["items"] == json!([])).await?;
    ensure!(member.get_opt(&bound).await?.is_none());
    member.relay.pass();
    member.wait_for(&bound, |_| true).await?;
    permissions.revoke(&path).await
}

/// Has the member refuse one operation on one ClusterRoleBinding, until the returned path is deleted.
async fn forbid(member: &Member, name: &str, operation: &str) -> Result<String> {
    let (policy, api_version) = (unique("forbid"), "admissionregistration.k8s.io/v1");
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["clusterrolebindings"], "operations": [operation]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": format!("request.name != '{name}'")}]});
    member.apply_json(&json!({"apiVersion": api_version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": policy}, "spec": spec})).await?;
    let spec = json!({"policyName": policy, "validationActions": ["Deny"]});
    let binding = json!({"apiVersion": api_version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": policy}, "spec": spec});
    let path = member.apply_json(&binding).await?;
    let attempt = match operation {
        "CREATE" => vec!["create", "clusterrolebinding", name, "--clusterrole=view", "--dry-run=server"],
        _ => vec!["delete", "clusterrolebinding", name, "--dry-run=server"],
    };
    eventually("the policy is in force", || async {
        let refusal = member.kubectl(&attempt).fails().await?;
        ensure!(refusal.contains(&policy), "{refusal}");
        Ok(())
    })
    .await?;
    Ok(path)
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
    // A webhook that never answers keeps the Works queued, however fast the machine is.
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]});
    let webhook = json!({
        "name": "silent.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 25,
        "clientConfig": {"url": format!("https://{}/", silent.local_addr()?)}, "rules": [rule],
    });
    let (api_version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    member
        .apply_json(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "silent"}, "webhooks": [webhook]}),
        )
        .await?;
    member.agent.restart().await?;
    let backlog = || async {
        let waiting = member.agent.metric("lanyard_works_waiting", &[]).await?;
        ensure!(waiting > 1500.0, "{waiting} Works are waiting");
        Ok(())
    };
    eventually("the Works are queued", backlog).await?;

    hub.delete(&path).await?;
    member.wait_can_i("ann", "list", "pods", "", false).await?;
    hub.wait_gone(&path).await?;
    backlog().await
}
