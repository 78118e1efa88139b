#[derive(clap::Args)]
pub struct Get {}

impl Get {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
