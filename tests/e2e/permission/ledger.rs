//! The ledger on the member is lost, damaged, out of date or cannot grow.

use super::{APPLIED, Permissions, binding, cluster_binding_path, forbid};
use base64::{Engine, prelude::BASE64_STANDARD};
use lanyard_tests::prelude::*;

fn secrets() -> String {
    format!("/api/v1/namespaces/{NAMESPACE}/secrets")
}

/// The page of this book that speaks of `name`, and its path.
async fn page_with(member: &Member, book: &str, name: &str) -> Result<(String, Value)> {
    for page in member.list(&format!("{}?labelSelector=lanyard.dev/ledger%3D{book}", secrets())).await? {
        let entries = BASE64_STANDARD.decode(page["data"]["entries"].as_str().context("no entries")?)?;
        if String::from_utf8(entries)?.contains(name) {
            let path = format!("{}/{}", secrets(), page["metadata"]["name"].as_str().context("no name")?);
            return Ok((path, page));
        }
    }
    bail!("the book {book} does not speak of {name}")
}

async fn damage(member: &Member, page: &str) -> Result<()> {
    member.patch(page, &json!({"stringData": {"entries": "[{\"cut off"}})).await.map(drop)
}

#[tokio::test]
async fn a_damaged_page_stops_no_revocation_and_makes_no_grant_lapse() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let permissions = Permissions { hub: &hub, member: &member };
    let [stayer, leaver] = ["stayer", "leaver"].map(unique);
    let stays = permissions.grant(&stayer, json!({"clusterRoleBinding": binding(&stayer, "view")})).await?;
    let leaves = permissions.grant(&leaver, json!({"clusterRoleBinding": binding(&leaver, "view")})).await?;
    let before = member.get(&cluster_binding_path(&stayer)).await?;

    ensure!(member.agent.terminate().await?.success());
    let (spec_page, _) = page_with(&member, "permission", &stayer).await?;
    let (object_page, _) = page_with(&member, "grant", &leaver).await?;
    damage(&member, &spec_page).await?;
    damage(&member, &object_page).await?;
    hub.delete(&leaves).await?;
    member.agent.restart().await?;

    hub.wait_gone(&leaves).await?;
    ensure!(member.get_opt(&cluster_binding_path(&leaver)).await?.is_none());
    ensure!(member.get(&cluster_binding_path(&stayer)).await?["metadata"]["uid"] == before["metadata"]["uid"]);
    ensure!(member.agent.logs().contains("cannot read this page of the ledger"));
    permissions.revoke(&stays).await?;
    member.delete(&spec_page).await?;
    member.delete(&object_page).await
}

#[tokio::test]
async fn with_a_full_secret_quota_nothing_is_granted_and_revocations_land() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let permissions = Permissions { hub: &hub, member: &member };
    let [stayer, leaver, newcomer] = ["stayer", "leaver", "newcomer"].map(unique);
    let stays = permissions.grant(&stayer, json!({"clusterRoleBinding": binding(&stayer, "view")})).await?;
    let leaves = permissions.grant(&leaver, json!({"clusterRoleBinding": binding(&leaver, "view")})).await?;

    // The test's control plane has no quota controller, so the test writes the quota's status.
    let (metadata, none) = (json!({"name": "full", "namespace": NAMESPACE}), json!({"secrets": "0"}));
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": none}});
    let quota = member.apply_json(&quota).await?;
    member.patch(&format!("{quota}/status"), &json!({"status": {"hard": none, "used": none}})).await?;
    eventually("the quota is in force", || async {
        let probe = json!({"metadata": {"name": "probe"}});
        let (_, answer) = member.call("POST", &format!("{}?dryRun=All", secrets()), Some(&probe)).await?;
        ensure!(answer["message"].to_string().contains("exceeded quota"), "{answer}");
        Ok(())
    })
    .await?;

    let path = permissions.put(&newcomer, json!({"clusterRoleBinding": binding(&newcomer, "view")})).await?;
    let refused = permissions.settled(&path, "False").await?;
    ensure!(condition(&refused, APPLIED)["message"].to_string().contains("exceeded quota"), "{refused}");
    ensure!(member.get_opt(&cluster_binding_path(&newcomer)).await?.is_none());
    permissions.revoke(&leaves).await?;

    member.delete(&quota).await?;
    permissions.settled(&path, "True").await?;
    permissions.revoke(&path).await?;
    permissions.revoke(&stays).await
}

#[tokio::test]
async fn an_old_ledger_does_not_bring_back_what_the_hub_has_revoked() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let permissions = Permissions { hub: &hub, member: &member };
    let name = unique("leaver");
    let path = permissions.grant(&name, json!({"clusterRoleBinding": binding(&name, "admin")})).await?;
    let (page, mut backup) = page_with(&member, "permission", &name).await?;
    permissions.revoke(&path).await?;

    ensure!(member.agent.terminate().await?.success());
    backup["metadata"]["resourceVersion"] = Value::Null;
    member.create(&secrets(), &backup).await?;
    let mark = member.audit_mark();
    member.agent.restart().await?;
    member.wait_gone(&page).await?;
    let writes = member.writes(mark, Member::AGENT)?;
    ensure!(writes.iter().all(|write| write.name != name), "{writes:#?}");
    Ok(())
}

#[tokio::test]
async fn without_a_ledger_a_deleted_permission_is_held_until_its_binding_is_gone() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let permissions = Permissions { hub: &hub, member: &member };
    let name = unique("forgotten");
    let path = permissions.grant(&name, json!({"clusterRoleBinding": binding(&name, "view")})).await?;

    let no_deletes = forbid(&member, &name, "DELETE").await?;
    member.agent.kill();
    member.kubectl(&["delete", "secrets", "-n", NAMESPACE, "-l", "lanyard.dev/ledger in (grant, permission)"]).await?;
    hub.delete(&path).await?;
    member.agent.restart().await?;
    hub.wait_for(&path, |permission| condition(permission, APPLIED)["reason"] == "RevocationFailed").await?;
    member.delete(&no_deletes).await?;
    hub.wait_gone(&path).await?;
    ensure!(member.get_opt(&cluster_binding_path(&name)).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn what_went_with_the_chart_comes_back_only_from_the_hub() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let permissions = Permissions { hub: &hub, member: &member };
    let name = unique("reinstalled");
    let path = permissions.grant(&name, json!({"clusterRoleBinding": binding(&name, "view")})).await?;
    let bound = cluster_binding_path(&name);

    member.relay.refuse();
    member.agent.kill();
    let owner = member.kubectl(&["get", "clusterrole", "lanyard-grants", "-o", "json"]).await?;
    member.kubectl(&["replace", "--force", "-f", "-"]).stdin(owner).await?;
    member.wait_gone(&bound).await?;
    member.agent.restart().await?;
    let pages = format!("{}?labelSelector=lanyard.dev/ledger%3Dpermission", secrets());
    member.wait_for(&pages, |pages| pages["items"] == json!([])).await?;
    ensure!(member.get_opt(&bound).await?.is_none());
    member.relay.pass();
    member.wait_for(&bound, |_| true).await?;
    permissions.revoke(&path).await
}
