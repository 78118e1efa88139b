#[derive(clap::Args, Clone, Debug)]
pub struct KarmadaOptions {
    /// Work for a Karmada control plane with this credential, and skip the join
    #[arg(long)]
    pub karmada_kubeconfig: Option<std::path::PathBuf>,
}

impl KarmadaOptions {
    pub fn is_hub(&self) -> bool {
        self.karmada_kubeconfig.is_some()
    }
}

/// Runs on every replica, before it stands for leader.
pub async fn prepare(_: &lanyard_daemon::process::Daemon, _: &crate::Options) -> anyhow::Result<()> {
    anyhow::bail!("a Karmada hub is not supported yet")
}

pub async fn run(_: std::sync::Arc<crate::Context>) -> anyhow::Result<()> {
    std::future::pending().await
}
