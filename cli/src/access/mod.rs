#[derive(clap::Args)]
pub struct Access {}

impl Access {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
