//! Whether an agent's memory follows what it manages or the size of its member.

use lanyard_tests::prelude::*;

use crate::load;
use crate::options::Options;
use crate::report::{Table, Target, Unit, progress};
use crate::stand::{CLUSTER_PATH, Stand, System, TARGET, binding};
use crate::watch::Lean;

/// Where the objects that no agent manages are.
const CROWD: &str = "crowd";
const SECRET_BYTES: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Crowd {
    Pods,
    Secrets,
}

pub async fn run(options: &Options) -> Result<()> {
    let systems: Vec<_> = [System::Lanyard, System::LanyardOnKarmada].into_iter().chain(options.peers()).collect();
    let mut table = Table::new(&systems);
    for (crowd, label) in [
        (Crowd::Pods, format!("One RoleBinding beside {} Nodes and {} Pods", options.nodes, options.pods)),
        (Crowd::Secrets, format!("One Secret beside {} others of 10 KB", options.secrets)),
    ] {
        progress(format_args!("{label}: filling the member"));
        // Filling it takes longer than measuring, so the systems take turns on one member.
        let member = load::plane("member").await?;
        fill(&member, crowd, options).await?;
        let mut peaks = Vec::new();
        for &system in &systems {
            progress(format_args!("{label}: {system}"));
            let stand = Stand::on(system, load::plane("hub").await?, member.clone(), options).await?;
            peaks.push(peak(&stand, crowd, options).await.with_context(|| stand.last_words())?);
        }
        let of = |wanted| systems.iter().position(|system| *system == wanted).map(|at| peaks[at]);
        let ours = [System::Lanyard, System::LanyardOnKarmada].into_iter().filter_map(of).reduce(f64::max);
        let limit = of(System::Karmada).map(|theirs| theirs / 10.0);
        let target = Target::at_most("in both modes, a tenth of karmada-agent's", Unit::Mebibytes, ours, limit);
        table.row(&label, Unit::Mebibytes, peaks.into_iter().map(Some), target);
    }
    let note = "Peak resident memory. On a Karmada hub, both agents report the sums of the Nodes and Pods.";
    table.print("On a crowded member", note);
    Ok(())
}

async fn peak(stand: &Stand, crowd: Crowd, options: &Options) -> Result<f64> {
    let name = unique("delivered");
    let manifest = if crowd == Crowd::Pods { binding(&name) } else { secret(TARGET, &name) };
    let (path, mut reports) = (stand.member.path_of(&manifest).await?, stand.works().watch(&stand.hub).await?);
    let work = stand.hub.create(&stand.works().path(), &stand.work(manifest)).await?;
    reports.sees(Lean::is_applied).await?;
    stand.member.get(&path).await?;
    if matches!(stand.system, System::Karmada | System::LanyardOnKarmada) {
        // Not before these has the agent read all that it is going to.
        let work = format!("{}/{}", stand.works().path(), work["metadata"]["name"].as_str().context("no name")?);
        stand.hub.wait_for(&work, |work| work["status"]["manifestStatuses"].is_array()).await?;
        if crowd == Crowd::Pods {
            stand.hub.wait_for(CLUSTER_PATH, |cluster| has_sums(&cluster["status"], options)).await?;
        }
    }
    tokio::time::sleep(options.window / 2).await;
    Ok(stand.usage()?.context("no agent")?.peak_bytes)
}

fn has_sums(status: &Value, options: &Options) -> bool {
    let pods = status["resourceSummary"]["allocated"]["pods"].as_str().unwrap_or_default();
    // A quantity, so 10,000 may be spelt `10k`.
    status["nodeSummary"]["totalNum"] == options.nodes && pods.replace('k', "000").parse() == Ok(options.pods)
}

async fn fill(member: &ControlPlane, crowd: Crowd, options: &Options) -> Result<()> {
    load::namespace(member, CROWD).await?;
    let base = format!("/api/v1/namespaces/{CROWD}");
    if crowd == Crowd::Secrets {
        let secrets = (0..options.secrets).map(|index| secret(CROWD, &format!("secret-{index}")));
        return load::create_all(member, &format!("{base}/secrets"), secrets).await;
    }
    member.wait_for(&format!("{base}/serviceaccounts/default"), |_| true).await?;
    load::create_all(member, "/api/v1/nodes", (0..options.nodes).map(node)).await?;
    let pods = (0..options.pods).map(|index| pod(index, index % options.nodes));
    load::create_all(member, &format!("{base}/pods"), pods).await
}

fn secret(namespace: &str, name: &str) -> Value {
    // Any letters and digits are base64, four for every three bytes.
    let data = json!({"value": load::filler(SECRET_BYTES.div_ceil(3) * 4)});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": name}, "data": data})
}

fn node(index: usize) -> Value {
    let (name, size) = (format!("node-{index}"), json!({"cpu": "16", "memory": "64Gi", "pods": "110"}));
    let image =
        |index| json!({"names": [format!("example.com/app-{index}@sha256:{index:064x}")], "sizeBytes": 1 << 27});
    json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": size, "allocatable": size,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            "images": (0..20).map(image).collect::<Vec<_>>(),
        },
    })
}

fn pod(index: usize, node: usize) -> Value {
    let variable = |index| json!({"name": format!("SETTING_{index}"), "value": load::filler(24)});
    json!({
        "metadata": {"name": format!("pod-{index}"), "labels": {"app": format!("app-{}", index % 100)}},
        "spec": {"nodeName": format!("node-{node}"), "containers": [{
            "name": "app", "image": "example.com/app:1",
            "env": (0..10).map(variable).collect::<Vec<_>>(),
            "ports": [{"name": "http", "containerPort": 8080}],
            "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
            "resources": {"requests": {"cpu": format!("{}m", 100 + index % 100), "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        }]},
    })
}
