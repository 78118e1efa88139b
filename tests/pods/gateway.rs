//! What only a real kubelet can show of the gateway: streams.

use std::fs;

use lanyard_tests::prelude::*;
use lanyard_tests::process::{self, Port};
use lanyard_tests::{Run, http};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::cluster::Cluster;
use crate::step;

pub async fn run(hub: &Cluster, member: &Cluster, pod: &str) -> Result<()> {
    step("lanyard get shows the member's rows", lists_the_deployment(hub)).await?;
    let admin = through_gateway(hub).await?;
    step("logs -f streams", follow_logs(&admin, pod)).await?;
    for (protocol, websockets) in [("WebSocket", "true"), ("SPDY", "false")] {
        let kubectl = |args: &[&str]| {
            let run = admin.kubectl(args).env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets);
            run.env("KUBECTL_PORT_FORWARD_WEBSOCKETS", websockets)
        };
        step(&format!("exec over {protocol}"), exec(&kubectl, pod)).await?;
        step(&format!("cp over {protocol}"), copy(&kubectl, pod)).await?;
        step(&format!("port-forward over {protocol}"), forward(&kubectl, pod)).await?;
    }
    if std::env::args().any(|arg| arg == "--slow") {
        step("an exec survives ten idle minutes", async {
            let exec = admin.kubectl(&["exec", pod, "--", "sh", "-c", "sleep 610; echo awake"]);
            let output = exec.timeout(Duration::from_secs(700)).await?;
            ensure!(output == "awake\n", "{output}");
            Ok(())
        })
        .await?;
    }
    step("a viewer reads logs, and the member refuses her an exec", async {
        hub.kubectl(&["create", "clusterrolebinding", "alice", "--clusterrole=lanyard-cluster-proxy", "--user=alice"])
            .await?;
        let (alice, mark) = (through_gateway(&hub.user("alice", &[]).await?).await?, member.audit_mark());
        let logs = eventually("alice reads logs", || alice.kubectl(&["logs", pod]).into_future()).await?;
        ensure!(logs.starts_with("tick 1\n"), "{logs}");
        let refusal = alice.kubectl(&["exec", pod, "--", "true"]).fails().await?;
        ensure!(refusal.contains(r#"User "alice" cannot"#) && refusal.contains("pods/exec"), "{refusal}");
        let requests = member.requests(mark, Member::AGENT)?;
        ensure!(requests.iter().any(|r| r.impersonated == "alice" && r.subresource == "log"), "{requests:?}");
        Ok(())
    })
    .await
}

pub async fn lists_the_deployment(hub: &Cluster) -> Result<()> {
    eventually("the gateway answers", || async {
        let table = hub.lanyard(&["get", "deploy", "--operation-scope", "members"]).await?;
        let row: Vec<_> = table.lines().nth(1).unwrap_or_default().split_whitespace().collect();
        ensure!(row.starts_with(&["web", "east", "1/1"]) && row.ends_with(&["Y"]), "{table}");
        Ok(())
    })
    .await
}

async fn through_gateway(user: &Session) -> Result<Session> {
    let file = process::folder("gateway")?.join("kubeconfig");
    fs::write(&file, user.lanyard(&["kubeconfig", "east"]).await?)?;
    Session::open(&file).await
}

async fn follow_logs(user: &Session, pod: &str) -> Result<()> {
    let mut logs = user.kubectl(&["logs", "--follow", "--tail=0", pod]).spawn().await?;
    let mut lines = BufReader::new(logs.stdout.take().context("no stdout")?).lines();
    for _ in 0..2 {
        let line = tokio::time::timeout(Duration::from_secs(60), lines.next_line()).await??;
        ensure!(line.as_ref().is_some_and(|line| line.starts_with("tick ")), "{line:?}");
    }
    Ok(())
}

async fn exec(kubectl: &impl Fn(&[&str]) -> Run, pod: &str) -> Result<()> {
    let script = "tr a-z A-Z; echo aside >&2; exit 7";
    let output = kubectl(&["exec", "-v=6", "-i", pod, "--", "sh", "-c", script]).stdin("hello").output().await?;
    ensure!(output.stdout == "HELLO" && output.stderr.contains("aside\n") && output.code == Some(7), "{output:?}");
    ensure_no_fallback(&output.stderr)
}

/// kubectl tries SPDY when a WebSocket fails, which would hide the failure.
fn ensure_no_fallback(log: &str) -> Result<()> {
    ensure!(!log.to_lowercase().contains("fallback"), "{log}");
    Ok(())
}

/// More than any flow-control window on the way, in both directions.
async fn copy(kubectl: &impl Fn(&[&str]) -> Run, pod: &str) -> Result<()> {
    let (folder, mut bytes) = (process::folder("cp")?, vec![0; 8 << 20]);
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    fs::write(folder.join("sent"), &bytes)?;
    let remote = format!("{pod}:{}", unique("file"));
    kubectl(&["cp", "sent", &remote]).dir(&folder).await?;
    kubectl(&["cp", &remote, "received"]).dir(&folder).await?;
    ensure!(fs::read(folder.join("received"))? == bytes, "the file came back changed");
    Ok(())
}

async fn forward(kubectl: &impl Fn(&[&str]) -> Run, pod: &str) -> Result<()> {
    let port = Port::reserve()?;
    let mut forwarding = kubectl(&["port-forward", "-v=4", pod, &format!("{}:8080", port.number())]).spawn().await?;
    let url = format!("http://{}/", port.address());
    let page = eventually("the port answers", || async { Ok(http().get(&url).send().await?.text().await?) }).await;
    forwarding.start_kill()?;
    let log = String::from_utf8(forwarding.wait_with_output().await?.stderr)?;
    ensure!(page.with_context(|| log.clone())? == "served\n", "another page came");
    ensure_no_fallback(&log)
}
