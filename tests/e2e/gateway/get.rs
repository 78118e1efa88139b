//! `lanyard get`.

use super::*;
use rustix::process::Signal;

/// The table's words, without the ages.
fn words(table: &str) -> Vec<String> {
    let is_age = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.ends_with(['s', 'm']);
    table.lines().map(|line| line.split_whitespace().filter(|w| !is_age(w)).collect::<Vec<_>>().join(" ")).collect()
}

fn deployment(namespace: &str, name: &str, labels: Value) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "c", "image": "nginx"}]}},
        },
    })
}

#[tokio::test]
async fn get_shows_each_members_columns_and_names_each_failure() -> Result<()> {
    let (hub, (one, two)) = (shared::hub().await?, shared::members().await?);
    let (east, west) = if one.name < two.name { (&one, &two) } else { (&two, &one) };
    let (e, w, ns) = (&east.name, &west.name, unique("shop"));
    for member in [east, west] {
        member.apply_json(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}})).await?;
        wait_tunnel(&hub, member).await?;
    }
    east.apply_json(&deployment(&ns, "nginx", json!({"lanyard.dev/managed": "test", "shop": ns}))).await?;
    west.apply_json(&deployment(&ns, "local", json!({}))).await?;
    let both = format!("--clusters={w},{e}");
    let get = |args: &[&str]| hub.lanyard(&["get", &both, "-n", &ns]).args(args);
    let table = [
        "NAME CLUSTER READY UP-TO-DATE AVAILABLE AGE ADOPTION",
        &format!("nginx {e} 0/1 0 0 Y"),
        &format!("local {w} 0/1 0 0 N"),
    ];

    // Types, names, selectors and formats.
    assert_eq!(words(&get(&["deploy"]).await?), table);
    assert_eq!(words(&get(&["Deployment.apps/local"]).await?), [table[0], table[2]]);
    assert!(get(&["deploy", "absent"]).fails().await?.contains(r#"deploy "absent" not found"#));
    assert!(get(&["gadgets"]).fails().await?.contains(&format!(r#"{e}: has no resource type "gadgets""#)));
    assert!(get(&["deploy", "-o", "wide"]).await?.contains("IMAGES"));
    assert_eq!(get(&["deploy", "nginx", "-o", "name"]).await?, format!("{e} deployment.apps/nginx\n"));
    let selector = format!("shop in ({ns}, other)");
    let everywhere = words(&get(&["deployments", "-A", "-l", &selector]).await?);
    assert_eq!(everywhere, [format!("NAMESPACE {}", table[0]), format!("{ns} {}", table[1])]);
    let several = get(&["deploy,ns"]).await?;
    assert!(several.contains("deployment.apps/nginx") && several.contains("namespace/kube-system"), "{several}");
    let list: Value = serde_saphyr::from_str(&get(&["deploy", "-o", "yaml"]).await?)?;
    assert_eq!(list["items"][1]["metadata"]["annotations"]["lanyard.dev/cluster"], *w);
    assert_eq!(list["items"][1]["kind"], "Deployment");
    let on_hub = hub.lanyard(&["get", "clusters", e]).await?;
    assert!(words(&on_hub)[0] == "NAME VERSION MODE READY AGE", "{on_hub}");

    // More than one page.
    let maps = format!("/api/v1/namespaces/{ns}/configmaps");
    let map = json!({"metadata": {"generateName": "page-", "labels": {"paged": "yes"}}});
    for _ in 0..51 {
        futures::future::try_join_all((0..10).map(|_| east.create(&maps, &map))).await?;
    }
    assert_eq!(get(&["cm", "-l", "paged"]).await?.lines().count(), 1 + 510);

    // Every member, of which other tests keep some offline.
    let all = hub.lanyard(&["get", "deploy", "--operation-scope", "members", "-n", &ns]).output().await?;
    assert_eq!(words(&all.stdout), table, "{}", all.stderr);

    // Refusals, by whom.
    let name = unique("bob");
    let bob = hub.user(&name, &[]).await?;
    allow(&hub, "User", &name, east, &bob).await?;
    let errors = bob.lanyard(&["get", "deploy", &both]).fails().await?;
    assert!(errors.contains(&format!("{e}: refused by the member: deployments.apps is forbidden")), "{errors}");
    assert!(errors.contains(&format!("{w}: refused by the hub: you need get on clusters/proxy")), "{errors}");
    assert!(bob.lanyard(&["get", "deploy", "-s", "members"]).fails().await?.contains("name members with --clusters"));
    assert!(hub.lanyard(&["get", "deploy", "-C", "typo"]).fails().await?.contains("typo is not enrolled"));

    // A member that hangs, then one that is gone: the other's rows are still printed.
    west.agent.signal(Signal::STOP)?;
    let hung = get(&["deploy", "--timeout=5s"]).output().await;
    west.agent.kill();
    for (output, cause) in [(hung?, "timed out"), (get(&["deploy"]).output().await?, "not connected")] {
        assert!(!output.success() && output.stderr.contains(&format!("{w}: {cause}")), "{}", output.stderr);
        assert_eq!(words(&output.stdout), table[..2], "{}", output.stderr);
    }
    let through = format!("--server={}{}", hub.url(), proxy(w, ""));
    let errors = hub.kubectl(&["get", "pods", &through]).fails().await?;
    assert!(errors.contains(&format!("cluster {w} is not connected")), "{errors}");
    Ok(())
}
