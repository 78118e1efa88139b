#[derive(clap::Args)]
pub struct Kubeconfig {}

impl Kubeconfig {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
