//! `lanyard grant` and `lanyard access`.

use super::*;

pub async fn access(hub: &Session, filter: &[&str]) -> Result<Vec<Value>> {
    Ok(serde_json::from_str(&hub.lanyard(&["access", "-o", "json"]).args(filter).await?)?)
}

pub fn columns(rows: &[Value], keys: &[&str]) -> Value {
    rows.iter().map(|row| keys.iter().map(|key| row[key].clone()).collect::<Value>()).collect()
}

#[tokio::test]
async fn grant_waits_and_access_shows_the_result() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let [ana, fleet, robot] = ["ana", "fleet", "robot"].map(unique);
    let (space, formula) = (member.namespace("work").await?, format!("=cmd,\"{ana}\""));
    set_label(&hub, &member.name, &fleet, Some("yes")).await?;
    let edit = ["grant", "--user", &ana, "--role", "edit", "--cluster", &member.name, "--namespace", &space, "default"];

    // A dry run needs no hub, and prints what can be applied.
    let printed = hub.lanyard(&edit).args(["--for=2h", "--dry-run", "-o", "yaml", "--kubeconfig=/absent"]).await?;
    let printed: Value = serde_saphyr::from_str(&printed)?;
    hub.create(&format!("{MRAS}?dryRun=All"), &printed).await?;
    let path = hub.path_of(&printed).await?;
    assert_eq!(hub.get_opt(&path).await?, None);

    // It returns only once the member has the bindings, and the same command renews the same MRA.
    let granted = hub.lanyard(&edit).args(["--for=2h"]).output().await?;
    assert!(granted.success() && granted.stderr.contains("Active: confirmed by 1 of 1"), "{}", granted.stderr);
    assert_eq!(bindings(&member, &space).await?.len(), 1);
    member.wait_can_i(&ana, "delete", "pods", &space, true).await?;
    assert!(hub.lanyard(&edit).args(["--for=3h"]).await?.contains("renewed"));
    let expiry = hub.get(&path).await?["spec"]["roleAssignments"][0]["expiresAt"].clone();
    let left = serde_json::from_value::<jiff::Timestamp>(expiry.clone())?.duration_since(jiff::Timestamp::now());
    assert!((170..=180).contains(&left.as_mins()), "{left:#}");

    let name = printed["metadata"]["name"].as_str().context("no name")?;
    let rows = access(&hub, &["--user", &ana]).await?;
    let row = |space: &str| {
        json!(["edit", member.name, space, expiry, "Confirmed", format!("mra/{GLOBAL_NAMESPACE}/{name}")])
    };
    let keys = ["role", "cluster", "namespace", "expiresAt", "state", "source"];
    assert_eq!(columns(&rows, &keys), json!([row("default"), row(&space)]));
    assert_eq!(
        serde_saphyr::from_str::<Vec<Value>>(&hub.lanyard(&["access", "--user", &ana, "-o", "yaml"]).await?)?,
        rows
    );
    let table = hub.lanyard(&["access", "--user", &ana]).await?;
    assert!(table.starts_with("KIND") && table.matches("Confirmed").count() == 2, "{table}");
    assert!(access(&hub, &["--user", &ana, "--role", "view"]).await?.is_empty());

    // The other subjects and scopes. A name that looks like a formula stays text.
    let (selector, account) = (format!("{fleet} in (yes,also)"), format!("ci:{robot}"));
    let wide = ["--role", "view", "-l", &selector, "--all-namespaces"];
    hub.lanyard(&["grant", "--group", &formula, "--name", &fleet]).args(wide).await?;
    hub.lanyard(&["grant", "--serviceaccount", &account, "--name", &robot]).args(wide).await?;
    sees_pods(&member, &format!("system:serviceaccount:{account}"), "", true).await?;
    assert_eq!(columns(&access(&hub, &["--serviceaccount", &account]).await?, &["namespace"]), json!([["*"]]));
    let csv = hub.lanyard(&["access", "--group", &formula, "-o", "csv"]).await?;
    let expected =
        format!("Group,\"'=cmd,\"\"{ana}\"\"\",view,{},*,,Confirmed,mra/{GLOBAL_NAMESPACE}/{fleet},", member.name);
    assert_eq!(csv.lines().skip(1).collect::<Vec<_>>(), [expected]);

    // A ClusterPermission written by hand is listed too.
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"});
    let direct = json!({"apiVersion": API_VERSION, "kind": "ClusterPermission",
        "metadata": {"name": robot, "namespace": member.hub_namespace()},
        "spec": {"clusterRoleBinding": {"roleRef": role, "subjects": [user(&robot)]}}});
    let direct = hub.apply_json(&direct).await?;
    hub.wait_condition(&direct, "AppliedRBACManifestWork", "True").await?;
    let listed = columns(&access(&hub, &["--user", &robot]).await?, &["state", "source"]);
    assert_eq!(listed, json!([["Confirmed", format!("clusterpermission/{robot}")]]));

    // Failures name their cause.
    let base = ["grant", "--user", &ana, "--role", "view"];
    let on = format!("--cluster={}", member.name);
    for (args, text) in [
        (&[on.as_str()][..], "--all-namespaces"),
        (&[&on, "--namespace="], "not a valid namespace"),
        (&["--selector=", "-A"], "cannot read"),
        (&[&on, "-A", "--name", &robot], "grants something else"),
        (&[&on, "-n", "absent", "--name", &ana], "missing namespace absent"),
    ] {
        let error = hub.lanyard(&base).args(args).fails().await?;
        assert!(error.contains(text), "{error}");
    }
    member.agent.kill();
    let error = hub.lanyard(&base).args([&on, "-A", "--timeout=1s", "--name", &space]).fails().await?;
    assert!(error.contains("not confirmed within 1 s"), "{error}");
    member.agent.restart().await?;

    for name in [name, &fleet, &robot, &ana, &space] {
        revoke(&hub, &format!("{MRAS}/{name}")).await?;
    }
    assert!(access(&hub, &["--user", &ana]).await?.is_empty());
    revoke(&hub, &direct).await
}
