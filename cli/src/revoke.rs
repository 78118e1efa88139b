#[derive(clap::Args)]
pub struct Revoke {}

impl Revoke {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
