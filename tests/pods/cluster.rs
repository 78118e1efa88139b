//! A cluster with one node that really runs pods.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use lanyard_tests::prelude::*;
use lanyard_tests::process::{self, Process};
use lanyard_tests::{Run, tools};

use crate::image;

/// Gives a node its own copy of the folders in which containerd and the kubelet have fixed paths.
const PRIVATE_FOLDERS: &str = r#"
for folder in run var/lib var/log; do mkdir -p "node/$folder"; mount -n --bind "node/$folder" "/$folder"; done
mount --make-rshared /
exec "$@"
"#;

pub struct Cluster {
    plane: Arc<ControlPlane>,
    _processes: [Process; 3],
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl Cluster {
    /// Cluster `number` has its Services in 10.96.N.0/24 and its pods in 10.244.N.0/24. There is no kube-proxy: the
    /// API server listens on its own Service's address, and reaches aggregated APIs by their pods' addresses.
    pub async fn start(name: &str, number: u8, images: &[PathBuf]) -> Result<Self> {
        let (api, node) = (format!("10.96.{number}.1"), format!("10.244.{number}.1"));
        let links = format!(
            "address add {api}/32 dev lo
            link add {name} address 02:00:00:00:00:0{number} up type bridge
            address add {node}/24 dev {name}\n"
        );
        Run::new(process::command("ip")).args(["-batch", "-"]).stdin(links).await?;
        let plane = Plane::new(name)
            .address(format!("{api}:443").parse()?)
            .api_flag(&format!("--service-cluster-ip-range=10.96.{number}.0/24"))
            .api_flag("--enable-aggregator-routing=true")
            .api_flag("--kubelet-client-certificate=admin.crt")
            .api_flag("--kubelet-client-key=admin.key")
            .api_flag("--kubelet-certificate-authority=ca.crt")
            .api_flag("--kubelet-preferred-address-types=InternalIP")
            .controller_flag("--controllers=*,bootstrapsigner,tokencleaner")
            .controller_flag("--flex-volume-plugin-dir=flex")
            .start()
            .await?;
        configure(&plane, name, number, &node)?;

        let folder = plane.folder();
        let spawn = |log: &str, words: &[&str]| {
            Process::spawn(process::command(words[0]).args(&words[1..]).current_dir(folder), &folder.join(log))
        };
        let containerd =
            ["unshare", "--mount", "sh", "-ec", PRIVATE_FOLDERS, "sh", "containerd", "-c", "containerd.toml"];
        let containerd = spawn("containerd.log", &containerd)?;
        let socket = folder.join("node/run/containerd/containerd.sock");
        eventually("containerd listens", || async { socket.exists().then_some(()).context("no socket") }).await?;
        let (target, directory) = (format!("--target={}", containerd.pid()), format!("--wdns={}", folder.display()));
        let on_node = ["nsenter", "--mount", &target, &directory];
        for archive in images {
            let import = Run::new(process::command(on_node[0])).args(&on_node[1..]);
            import.args(["ctr", "--namespace=k8s.io", "images", "import"]).args([archive]).await?;
        }
        let kubelet = tools::NODE.bin().await?.join("kubelet").display().to_string();
        let flags = [
            &kubelet,
            "--config=kubelet.json",
            "--kubeconfig=admin.conf",
            "--node-ip",
            &node,
            "--hostname-override",
            name,
        ];
        let kubelet = spawn("kubelet.log", &[&on_node[..], &flags].concat())?;
        let scheduler = tools::KUBERNETES.bin().await?.join("kube-scheduler").display().to_string();
        let scheduler = spawn(
            "scheduler.log",
            &[&scheduler, "--kubeconfig=admin.conf", "--leader-elect=false", "--secure-port=0"],
        )?;

        let usable = |node: &Value| condition(node, "Ready")["status"] == "True" && node["spec"]["taints"].is_null();
        let ready = plane.wait_for(&format!("/api/v1/nodes/{name}"), usable).await;
        ready.with_context(|| process::tail(&folder.join("kubelet.log")))?;
        Ok(Self { plane, _processes: [kubelet, scheduler, containerd] })
    }

    /// What a failure's reader needs.
    pub async fn describe(&self) -> Result<String> {
        let mut text = self.kubectl(&["get", "pods,events", "--all-namespaces"]).await?;
        let logs = ["logs", "-n", NAMESPACE, "-l", "app.kubernetes.io/part-of=lanyard", "--prefix", "--tail=40"];
        text += &self.kubectl(&logs).output().await?.stdout;
        Ok(text + &process::tail(&self.folder().join("kubelet.log")))
    }
}

fn configure(plane: &ControlPlane, name: &str, number: u8, node: &str) -> Result<()> {
    let folder = plane.folder();
    plane.authority().server(&[node])?.write(folder, "kubelet")?;
    let containerd = format!(
        r#"version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        disable_hugetlb_controller = true
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{}" }}"#,
        image::BUSYBOX,
        folder.display(),
    );
    fs::write(folder.join("containerd.toml"), containerd)?;
    let network = json!({"cniVersion": "1.0.0", "name": name, "plugins": [{
        "type": "bridge", "bridge": name, "isDefaultGateway": true,
        "ipam": {"type": "host-local", "subnet": format!("10.244.{number}.0/24")},
    }]});
    fs::write(folder.join("0.conflist"), network.to_string())?;
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "address": node, "healthzPort": 0, "resolvConf": "", "makeIPTablesUtilChains": false,
        "tlsCertFile": "kubelet.crt", "tlsPrivateKeyFile": "kubelet.key",
        "authentication": {"x509": {"clientCAFile": "ca.crt"}},
        "volumePluginDir": "/var/lib/kubelet/volumes",
        // Two kubelets that both managed cgroups would remove each other's.
        "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
        "failCgroupV1": false, "failSwapOn": false, "protectKernelDefaults": true, "oomScoreAdj": 0,
        // A collected image cannot be pulled again.
        "imageGCHighThresholdPercent": 100, "evictionHard": {"memory.available": "50Mi"},
    });
    Ok(fs::write(folder.join("kubelet.json"), kubelet.to_string())?)
}
