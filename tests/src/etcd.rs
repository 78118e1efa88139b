//! etcd. Control planes share one, each under its own prefix, unless they ask for their own.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::process::{self, Port, Process};
use crate::{eventually, http, tools};

pub(crate) struct Etcd {
    pub url: String,
    _process: Process,
    _ports: [Port; 2],
}

impl Etcd {
    pub async fn shared() -> Result<Arc<Self>> {
        static SHARED: OnceCell<Arc<Etcd>> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await.cloned()
    }

    pub async fn start() -> Result<Arc<Self>> {
        let (folder, ports) = (process::folder("etcd")?, [Port::reserve()?, Port::reserve()?]);
        let [url, peer] = ports.each_ref().map(|port| format!("http://{}", port.address()));
        let mut command = process::command(tools::ETCD.bin().await?.join("etcd"));
        command.env_clear().current_dir(&folder).args(["--unsafe-no-fsync", "--election-timeout=500"]).args([
            format!("--listen-client-urls={url}"),
            format!("--advertise-client-urls={url}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ]);
        let log = folder.join("etcd.log");
        let etcd = Self { url, _process: Process::spawn(&mut command, &log)?, _ports: ports };
        eventually("etcd answers", || etcd.keys("/none")).await.map_err(|error| error.context(process::tail(&log)))?;
        Ok(Arc::new(etcd))
    }

    /// The keys under `prefix/`.
    pub async fn keys(&self, prefix: &str) -> Result<BTreeSet<String>> {
        let [from, to] = range(prefix);
        let reply = self.call("range", json!({"key": from, "range_end": to, "keys_only": true})).await?;
        let keys = reply["kvs"].as_array().into_iter().flatten().filter_map(|pair| pair["key"].as_str());
        keys.map(|key| Ok(String::from_utf8(BASE64_STANDARD.decode(key)?)?)).collect()
    }

    /// Copies what is under `prefix/` in a few transactions, so that the copy's revisions are far behind the original's.
    pub async fn copy_to(&self, other: &Self, prefix: &str) -> Result<()> {
        let [from, to] = range(prefix);
        let reply = self.call("range", json!({"key": from, "range_end": to})).await?;
        for pairs in reply["kvs"].as_array().context("nothing to copy")?.chunks(50) {
            let put = |pair: &Value| json!({"request_put": {"key": pair["key"], "value": pair["value"]}});
            other.call("txn", json!({"success": pairs.iter().map(put).collect::<Value>()})).await?;
        }
        Ok(())
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.call("deleterange", json!({"key": BASE64_STANDARD.encode(key)})).await.map(drop)
    }

    async fn call(&self, method: &str, body: Value) -> Result<Value> {
        let response = http().post(format!("{}/v3/kv/{method}", self.url)).body(body.to_string()).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "etcd: {text}");
        Ok(serde_json::from_str(&text)?)
    }
}

fn range(prefix: &str) -> [String; 2] {
    ['/', '0'].map(|end| BASE64_STANDARD.encode(format!("{prefix}{end}")))
}
