#[derive(clap::Args)]
pub struct Orphans {}

impl Orphans {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
