#[derive(clap::Args)]
pub struct Apply {}

impl Apply {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
#[derive(clap::Args)]
pub struct Delete {}

impl Delete {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
