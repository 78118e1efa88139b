#[derive(clap::Args)]
pub struct Status {}

impl Status {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
