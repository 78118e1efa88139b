#[derive(clap::Args)]
pub struct Grant {}

impl Grant {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
