//! `lanyard kubeconfig`, and kubectl and helm through its contexts.

use super::*;
use lanyard_tests::process;
use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::test]
async fn kubectl_and_helm_work_through_a_printed_kubeconfig() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    wait_tunnel(&hub, &member).await?;
    let (folder, ns) = (process::folder("kubeconfig")?, member.namespace("via").await?);
    let file = folder.join("config");
    fs::write(&file, hub.lanyard(&["kubeconfig", &member.name]).await?)?;
    let kubectl = |args: &[&str]| hub.kubectl(&["-n", &ns]).args(args).env("KUBECONFIG", &file);
    let map = |name: &str| format!("/api/v1/namespaces/{ns}/configmaps/{name}");

    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "first"}});
    kubectl(&["apply", "-f", "-"]).stdin(manifest.to_string()).await?;
    member.get(&map("first")).await?;

    let mut watch = kubectl(&["get", "configmaps", "--watch", "-o", "name"]).spawn().await?;
    let mut lines = BufReader::new(watch.stdout.take().context("stdout")?).lines();
    let mut shows = async |wanted: &str| {
        let mut next = async || tokio::time::timeout(Duration::from_secs(60), lines.next_line()).await;
        while next().await??.context("the watch ended")? != wanted {}
        anyhow::Ok(())
    };
    shows("configmap/first").await?;

    fs::create_dir_all(folder.join("chart/templates"))?;
    fs::write(folder.join("chart/Chart.yaml"), "{apiVersion: v2, name: small, version: 1.0.0}")?;
    let large = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "second"}, "data": {"a": "x".repeat(600_000)}});
    fs::write(folder.join("chart/templates/map.yaml"), large.to_string())?;
    let helm = |args: &[&str]| hub.helm(args).args(["-n", &ns]).env("KUBECONFIG", &file).dir(&folder);
    helm(&["install", "small", "./chart"]).await?;
    shows("configmap/second").await?;
    assert!(member.get(&map("second")).await?["data"] == large["data"]);
    helm(&["uninstall", "small"]).await?;
    member.wait_gone(&map("second")).await
}

/// A user's kubeconfig for the hub: behind a symlink, with relative paths, an exec plugin and unrelated entries.
struct UserConfig {
    folder: PathBuf,
    /// The symlink, which leads to `real`.
    file: PathBuf,
    real: PathBuf,
    config: String,
    user: String,
}

async fn user_config(hub: &Hub, member: &Member) -> Result<UserConfig> {
    wait_tunnel(hub, member).await?;
    let (folder, ns) = (process::folder("kubeconfig")?, hub.namespace("plugin").await?);
    hub.create(&format!("/api/v1/namespaces/{ns}/serviceaccounts"), &json!({"metadata": {"name": "ci"}})).await?;
    let (user, token) = (format!("system:serviceaccount:{ns}:ci"), hub.service_account_token(&ns, "ci").await?);
    allow(hub, "User", &user, member, &hub.session(json!({"token": token})).await?).await?;

    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    std::os::unix::fs::symlink("/bin/echo", folder.join("echo"))?;
    fs::write(folder.join("ca.crt"), hub.ca_bundle()?)?;
    let (real, file) = (folder.join("real"), folder.join("config"));
    let config = format!(
        "apiVersion: v1
kind: Config
current-context: hub
clusters:
  - {{name: hub, cluster: {{server: '{}/', certificate-authority: ca.crt}}}}
  - {{name: lanyard-taken, cluster: {{server: 'https://127.0.0.1:1'}}}}
contexts:
  - {{name: hub, context: {{cluster: hub, user: 'on'}}}}
users:
  - name: 'on'
    user: {{exec: {{apiVersion: {version}, command: ./echo, args: ['{credential}'], interactiveMode: Never}}}}
  - {{name: other, user: {{token: '0123'}}}}
",
        hub.url()
    );
    fs::write(&real, &config)?;
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640))?;
    std::os::unix::fs::symlink(&real, &file)?;
    Ok(UserConfig { folder, file, real, config, user })
}

#[tokio::test]
async fn a_merge_that_would_replace_another_server_changes_nothing() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let UserConfig { file, real, config, .. } = user_config(&hub, &member).await?;
    let lanyard = |args: &[&str]| hub.lanyard(args).env("KUBECONFIG", &file);
    let error = lanyard(&["kubeconfig", &member.name, "taken", "--merge"]).fails().await?;
    assert!(error.contains("lanyard-taken is another server") && fs::read_to_string(&real)? == config, "{error}");
    Ok(())
}

#[tokio::test]
async fn merged_contexts_share_the_hubs_exec_plugin_and_replace_nothing() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let UserConfig { file, real, config, user, .. } = user_config(&hub, &member).await?;
    let lanyard = |args: &[&str]| hub.lanyard(args).env("KUBECONFIG", &file);
    let context = format!("--context=lanyard-{}", member.name);
    let whoami = || hub.kubectl(&["auth", "whoami", &context, "-o=jsonpath={.status.userInfo.username}"]);

    lanyard(&["kubeconfig", &member.name, "--merge"]).await?;
    let merged = fs::read_to_string(&real)?;
    // Again, and from the member's own context.
    lanyard(&["kubeconfig", &member.name, "--merge", &context]).await?;
    assert_eq!(fs::read_to_string(&real)?, merged);
    let (before, after): (Value, Value) = (serde_saphyr::from_str(&config)?, serde_saphyr::from_str(&merged)?);
    for kept in ["/users", "/current-context", "/clusters/0", "/clusters/1", "/contexts/0"] {
        assert_eq!(before.pointer(kept), after.pointer(kept));
    }
    assert!(file.is_symlink() && fs::metadata(&real)?.permissions().mode() & 0o777 == 0o640);
    assert_eq!(whoami().env("KUBECONFIG", &file).await?, format!("lanyard:hub:{user}"));
    let error = lanyard(&["get", "pods", "-C", &member.name]).fails().await?;
    assert!(error.contains(&format!(r#"User "lanyard:hub:{user}" cannot list"#)), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_printed_kubeconfig_works_in_any_folder_and_has_no_other_users_credential() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let UserConfig { folder, user, .. } = user_config(&hub, &member).await?;
    let context = format!("--context=lanyard-{}", member.name);
    let whoami = || hub.kubectl(&["auth", "whoami", &context, "-o=jsonpath={.status.userInfo.username}"]);

    let printed = hub.lanyard(&["kubeconfig", &member.name, "--kubeconfig=config"]).dir(&folder).await?;
    let elsewhere = process::folder("kubeconfig")?.join("config");
    assert!(!printed.contains("'0123'") && !printed.contains("other"), "{printed}");
    fs::write(&elsewhere, printed)?;
    assert_eq!(whoami().env("KUBECONFIG", &elsewhere).await?, format!("lanyard:hub:{user}"));
    Ok(())
}
