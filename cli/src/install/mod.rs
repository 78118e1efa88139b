#[derive(clap::Args)]
pub struct Init {}

impl Init {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
#[derive(clap::Args)]
pub struct Register {}

impl Register {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
