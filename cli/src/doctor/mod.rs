#[derive(clap::Args)]
pub struct Doctor {}

impl Doctor {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
