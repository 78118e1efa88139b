//! Running helm on the charts that this program carries.

use crate::Connection;
use anyhow::{Context, bail};
use include_dir::{Dir, include_dir};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use serde_json::Value;
use std::{io::ErrorKind, process::Stdio};
use tokio::{io::AsyncWriteExt, process::Command};

static CHARTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/charts");

pub struct Helm<'a> {
    connection: &'a Connection,
    namespace: &'a str,
}

/// The release that an object belongs to, if helm installed it.
pub fn release_of(deployment: &Deployment) -> Option<&str> {
    deployment.annotations().get("meta.helm.sh/release-name").map(String::as_str)
}

impl<'a> Helm<'a> {
    /// Fails if helm is not installed.
    pub async fn find(connection: &'a Connection, namespace: &'a str) -> anyhow::Result<Self> {
        let helm = Self { connection, namespace };
        helm.run(&["version"], &[], b"").await?;
        Ok(helm)
    }

    /// Installs or upgrades, keeping the values of an earlier run. `values` may hold a token, so they go through stdin,
    /// and never into an argument or a file.
    pub async fn install(&self, release: &str, chart: &str, values: &Value, more: &[String]) -> anyhow::Result<()> {
        let folder = tempfile::tempdir().and_then(|folder| CHARTS.extract(&folder).map(|()| folder));
        let folder = folder.context("cannot unpack the charts; set TMPDIR to a folder that you can write")?;
        let path = folder.path().join(chart).display().to_string();
        let options = ["--install", "--create-namespace", "--reset-then-reuse-values", "--disable-openapi-validation"];
        let args = [options.map(String::from).as_slice(), more, &["--values=-".to_owned()]].concat();
        self.run(&["upgrade", release, &path], &args, values.to_string().as_bytes()).await
    }

    pub async fn uninstall(&self, release: &str) -> anyhow::Result<()> {
        self.run(&["uninstall", release], &[], b"").await
    }

    /// What helm prints on stdout is dropped: for a dry run it includes the join Secret.
    async fn run(&self, words: &[&str], more: &[String], input: &[u8]) -> anyhow::Result<()> {
        let mut command = Command::new("helm");
        command.args(words).args(more).arg(format!("--namespace={}", self.namespace));
        if let Some(file) = &self.connection.kubeconfig {
            command.arg("--kubeconfig").arg(file);
        }
        command.args(self.connection.context.iter().map(|context| format!("--kube-context={context}")));
        // These would send helm to another cluster than the one that was just checked.
        for name in ["HELM_KUBECONTEXT", "HELM_KUBEAPISERVER", "HELM_KUBETOKEN", "HELM_KUBECAFILE"] {
            command.env_remove(name);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("helm is not on the PATH: install Helm 3.14 or later")
            }
            child => child.context("cannot run helm")?,
        };
        let stdin = child.stdin.take();
        // If helm ends without reading, its own error says why.
        let feed = async move { stdin?.write_all(input).await.ok() };
        let output = tokio::join!(feed, child.wait_with_output()).1.context("cannot run helm")?;
        if !output.status.success() {
            let text = String::from_utf8_lossy(&output.stderr);
            let too_old = text.contains("unknown flag: --reset-then-reuse-values");
            bail!("helm failed: {}", if too_old { "install Helm 3.14 or later" } else { text.trim() });
        }
        Ok(())
    }
}

#[test]
fn both_charts_are_embedded() {
    for file in ["lanyard-hub/templates/crds/clusters.yaml", "lanyard-agent/values.schema.json"] {
        assert!(CHARTS.get_file(file).is_some(), "{file}");
    }
}
