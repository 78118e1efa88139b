#[derive(clap::Args)]
pub struct Token {}

impl Token {
    pub async fn run(self, _: &crate::Connection) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
