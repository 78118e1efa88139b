//! Whose object it is, and when it goes.

use super::{Works, config_map, config_map_path};
use lanyard_tests::prelude::*;

#[tokio::test]
async fn an_object_is_taken_only_when_asked_and_released_when_asked() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let works = Works { hub: &hub, member: &member };
    let name = unique("theirs");
    let on_member = member.apply_json(&config_map(&name, "theirs")).await?;
    let before = member.get(&on_member).await?;

    let path = works.put(&name, &[config_map(&name, "ours")]).await?;
    works.fails(&path, &["did not create", "conflict-resolution: overwrite"]).await?;
    works.remove(&path).await?;
    ensure!(member.get(&on_member).await? == before);

    let mut manifest = config_map(&name, "ours");
    manifest["metadata"]["annotations"] = json!({"work.karmada.io/conflict-resolution": "overwrite"});
    works.deliver(&name, &[manifest]).await?;
    hub.patch(&path, &json!({"spec": {"preserveResourcesOnDeletion": true}})).await?;
    works.remove(&path).await?;
    let after = member.get(&on_member).await?;
    ensure!(after["metadata"]["uid"] == before["metadata"]["uid"] && after["data"]["k"] == "ours", "{after}");
    ensure!(!after["metadata"].to_string().contains("lanyard.dev/"), "{after}");

    // Someone replaces a delivered object with their own while the agent is down, and then the Work is deleted.
    let name = unique("replaced");
    let path = works.deliver(&name, &[config_map(&name, "ours")]).await?;
    member.agent.kill();
    let copy = member.kubectl(&["get", "configmap", &name, "-o", "json"]).await?;
    member.kubectl(&["replace", "--force", "-f", "-"]).stdin(copy).await?;
    hub.delete(&path).await?;
    member.agent.restart().await?;
    hub.wait_gone(&path).await?;
    works.uid(&config_map_path(&name)).await.map(drop)
}

#[tokio::test]
async fn a_shared_object_stays_until_the_last_work_lets_go() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let works = Works { hub: &hub, member: &member };
    // The longest names there are, differing only at the end.
    let stem = unique("shared");
    let [a, b, c, one, two] = ["a", "b", "c", "1", "2"].map(|last| format!("{stem:x<252}{last}"));
    let first = works.deliver(&a, &[config_map(&one, "1")]).await?;
    let second = works.deliver(&b, &[config_map(&one, "1")]).await?;
    let third = works.deliver(&c, &[config_map(&two, "other")]).await?;
    let (uid, other_uid) = (works.uid(&config_map_path(&one)).await?, works.uid(&config_map_path(&two)).await?);

    works.put(&a, &[config_map(&one, "2")]).await?;
    works.fails(&first, &["lists this object differently"]).await?;
    ensure!(member.get(&config_map_path(&one)).await?["data"]["k"] == "1");
    works.deliver(&b, &[config_map(&one, "2")]).await?;
    works.settled(&first, "True").await?;

    works.remove(&first).await?;
    ensure!(works.uid(&config_map_path(&one)).await? == uid);
    works.remove(&second).await?;
    ensure!(member.get_opt(&config_map_path(&one)).await?.is_none());
    ensure!(works.uid(&config_map_path(&two)).await? == other_uid);
    works.remove(&third).await
}

#[tokio::test]
async fn only_a_sound_version_prunes_and_data_stays() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let works = Works { hub: &hub, member: &member };
    let [name, kept, dropped, doomed] = ["data", "kept", "dropped", "doomed"].map(unique);
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let claim = |name: &str, annotations: Value| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let metadata = json!({"name": name, "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
    };
    let binding = |role: &str| {
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
        let subjects = json!([{"kind": "User", "name": name}]);
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": name}, "roleRef": role, "subjects": subjects})
    };
    let volume = claim(&kept, json!({}));
    let opted_in = claim(&doomed, json!({"lanyard.dev/delete-with-work": "true"}));
    let path = works
        .deliver(&name, &[namespace.clone(), volume.clone(), opted_in, config_map(&dropped, ""), binding("admin")])
        .await?;
    let claims = "/api/v1/namespaces/default/persistentvolumeclaims";

    let mark = member.audit_mark();
    for (manifests, message) in [
        (vec![], "lists no manifests"),
        (vec![json!({"kind": "ConfigMap"})], "no valid apiVersion"),
        (vec![config_map("Renamed_Badly", "")], "Renamed_Badly"),
        (vec![json!({"apiVersion": "v2", "kind": "ConfigMap", "metadata": {"name": dropped}})], "does not serve"),
        (vec![binding("no/such")], "roleRef"),
    ] {
        works.put(&name, &manifests).await?;
        works.fails(&path, &[message]).await?;
    }
    let deletes: Vec<_> =
        member.writes(mark, Member::AGENT)?.into_iter().filter(|write| write.verb == "delete").collect();
    ensure!(deletes.is_empty(), "{deletes:#?}");

    works.deliver(&name, &[namespace, binding("view")]).await?;
    member.wait_can_i(&name, "get", "secrets", "default", false).await?;
    member.wait_can_i(&name, "get", "pods", "default", true).await?;
    ensure!(member.get_opt(&config_map_path(&dropped)).await?.is_none());
    ensure!(works.uid(&format!("{claims}/{doomed}")).await.is_err());
    works.remove(&path).await?;
    let uid = works.uid(&format!("{claims}/{kept}")).await?;
    works.wait_orphan(&kept, Some("HoldsData")).await?;
    works.wait_orphan(&name, Some("HoldsData")).await?;

    // One orphan is adopted, and the other taken out of Lanyard's hands.
    works.deliver(&unique("adopter"), &[volume]).await?;
    ensure!(works.uid(&format!("{claims}/{kept}")).await? == uid);
    works.wait_orphan(&kept, None).await?;
    member.kubectl(&["label", "namespace", &name, "lanyard.dev/managed-"]).await?;
    works.wait_orphan(&name, None).await
}
