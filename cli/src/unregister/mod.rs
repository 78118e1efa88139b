#[derive(clap::Args)]
pub struct Unregister {}

impl Unregister {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
