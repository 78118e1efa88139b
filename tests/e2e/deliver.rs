//! `lanyard apply`, `delete` and `orphans`.

use lanyard_tests::prelude::*;

fn config_map(name: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{key: '{value}'}}\n---\n")
}

fn works(member: &Member) -> String {
    format!("/apis/work.karmada.io/v1alpha1/namespaces/{}/works", member.hub_namespace())
}

#[tokio::test]
async fn delete_undoes_apply_and_leaves_data() -> Result<()> {
    let (hub, (east, west)) = (shared::hub().await?, shared::members().await?);
    let (shop, label) = (unique("shop"), unique("group"));
    for member in [&east, &west] {
        hub.patch(&member.cluster_path(), &json!({"metadata": {"labels": {&label: "yes"}}})).await?;
    }
    let both = |verb: &str, input: &str| hub.lanyard(&[verb, "-f", "-", "-l", &label, "-n", &shop]).stdin(input);
    let namespace = format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {shop}}}}}");
    let path = |name| format!("/api/v1/namespaces/{shop}/configmaps/{name}");
    let first = config_map("a", "1") + &namespace;

    let printed = both("apply", &first).await?;
    for member in [&east, &west] {
        assert!(printed.contains(&format!("{}: 2 of 2 applied", member.name)), "{printed}");
        assert_eq!(member.get(&path("a")).await?["data"]["key"], "1");
    }
    assert_eq!(both("apply", &first).await?.matches(" unchanged").count(), 4);

    // A second file prunes nothing, and an update is on the member when the command returns.
    both("apply", &config_map("b", "1")).await?;
    both("apply", &config_map("a", "2")).await?;
    assert_eq!(west.get(&path("a")).await?["data"]["key"], "2");

    // An export is the same object.
    let exported = east.kubectl(&["get", "configmap", "b", "-n", &shop, "-o", "yaml"]).await?;
    assert_eq!(both("apply", &exported).await?.matches(" unchanged").count(), 2, "{exported}");

    both("delete", &first).args(["--dry-run"]).await?;
    let printed = both("delete", &first).await?;
    assert!(printed.contains(&format!("Namespace {shop} stays on the member")), "{printed}");
    for member in [&east, &west] {
        assert_eq!(member.get_opt(&path("a")).await?, None);
        member.get(&path("b")).await?;
    }
    assert!(both("delete", &first).fails().await?.contains("--ignore-not-found"));
    both("delete", &first).args(["--ignore-not-found"]).await?;

    let orphans = |listed: bool| {
        let (hub, east, shop) = (&hub, &east, &shop);
        eventually("the list of orphans follows", move || async move {
            let table = hub.lanyard(&["orphans", "--cluster", &east.name]).await?;
            ensure!(table.lines().any(|row| row.contains(shop) && row.contains("HoldsData")) == listed, "{table}");
            Ok(())
        })
    };
    orphans(true).await?;
    let opted_in = namespace.replace("}}", ", annotations: {lanyard.dev/delete-with-work: 'true'}}}");
    both("apply", &opted_in).await?;
    orphans(false).await?;
    both("delete", &(config_map("b", "") + &namespace)).await?;
    east.wait_gone(&format!("/api/v1/namespaces/{shop}")).await
}

#[tokio::test]
async fn a_custom_kind_is_one_object_whatever_namespace_is_given() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let group = format!("{}.example.com", unique("maps"));
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("zones.{group}"), "annotations": {"lanyard.dev/delete-with-work": "true"}},
        "spec": {"group": group, "scope": "Cluster", "names": {"kind": "Zone", "plural": "zones"}, "versions": [{
            "name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        }]},
    });
    let zone =
        |size| json!({"apiVersion": format!("{group}/v1"), "kind": "Zone", "metadata": {"name": "z"}, "size": size});
    let run = |verb, namespace, object: &Value| {
        hub.lanyard(&[verb, "-f", "-", "--cluster", &member.name, "-n", namespace]).stdin(object.to_string())
    };
    run("apply", "one", &crd).await?;
    run("apply", "one", &zone(1)).await?;
    assert!(run("apply", "two", &zone(2)).await?.contains(" updated"));
    let path = format!("/apis/{group}/v1/zones/z");
    assert_eq!(member.get(&path).await?["size"], 2);
    run("delete", "three", &zone(2)).await?;
    assert_eq!(member.get_opt(&path).await?, None);
    run("delete", "four", &crd).await.map(drop)
}

#[tokio::test]
async fn failures_are_named_and_bad_input_sends_nothing() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let name = unique("settings");
    let apply = |args: &[&str]| hub.lanyard(&["apply", "--cluster", &member.name]).args(args);
    let sent = async || anyhow::Ok(hub.get(&works(&member)).await?.to_string().contains(&name));

    let folder = tempfile::tempdir()?;
    let (good, bad) = (folder.path().join("a.yaml"), folder.path().join("b.yml"));
    std::fs::write(&good, format!("\u{feff}{}", config_map(&name, "1").replace('\n', "\r\n")))?;
    std::fs::write(&bad, "kind: Secret\ndata:\n  a: b\n c: d\n")?;
    std::fs::write(folder.path().join("README.md"), "# Not: [a manifest")?;
    let whole = ["-f", folder.path().to_str().context("path")?];
    let error = apply(&whole).fails().await?;
    assert!(error.contains("b.yml:4: "), "{error}");
    std::fs::remove_file(bad)?;
    assert!(apply(&whole).args(["--cluster", "no-such"]).fails().await?.contains("no cluster no-such"));
    assert!(hub.lanyard(&["apply", "-l", ""]).args(whole).fails().await?.contains("name a label"));
    assert!(hub.lanyard(&["apply"]).args(whole).fails().await?.contains("--cluster"));
    assert!(apply(&whole).args(["--dry-run"]).await?.contains("sent (dry run)"));
    assert!(!sent().await?);

    // Someone else's object is reported, and left alone by both commands.
    let path = member.apply(&config_map(&name, "theirs")).await?;
    apply(&whole).args(["--wait=false"]).await?;
    eventually("the conflict is reported", || async {
        let error = apply(&whole).args(["--timeout=1s"]).fails().await?;
        ensure!(
            error.contains(&format!("ConfigMap default/{name}: ")) && error.contains("conflict-resolution"),
            "{error}"
        );
        Ok(())
    })
    .await?;
    hub.lanyard(&["delete", "--cluster", &member.name]).args(whole).await?;
    assert_eq!(member.get(&path).await?["data"]["key"], "theirs");
    member.delete(&path).await?;

    // The last generation's Applied does not vouch for the next.
    apply(&whole).await?;
    member.agent.kill();
    let error = apply(&["-f", "-", "--timeout=1s"]).stdin(config_map(&name, "2")).fails().await?;
    assert!(error.contains("its agent has not confirmed it"), "{error}");
    member.agent.start()?;
    hub.lanyard(&["delete", "--cluster", &member.name]).args(whole).await?;
    assert!(!sent().await? && member.get_opt(&path).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn the_example_work_does_what_it_says() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let example = std::fs::read_to_string(repo("examples/work.yaml"))?;
    let work = hub.apply(&example.replace("karmada-es-east", &member.hub_namespace())).await?;
    hub.wait_condition(&work, "Applied", "True").await?;
    let (namespace, quota) = ("/api/v1/namespaces/payments", "/api/v1/namespaces/payments/resourcequotas/limits");
    assert_eq!(member.get(quota).await?["spec"]["hard"]["pods"], "50");
    hub.delete(&work).await?;
    hub.wait_gone(&work).await?;
    assert_eq!(member.get_opt(quota).await?, None);
    assert_eq!(member.get(namespace).await?["status"]["phase"], "Active");
    member.delete(namespace).await?;
    member.wait_gone(namespace).await
}
