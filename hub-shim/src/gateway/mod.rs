#[derive(clap::Args, Clone, Debug)]
pub struct GatewayOptions {}

pub async fn run(_: lanyard_daemon::process::Daemon, _: GatewayOptions) -> anyhow::Result<()> {
    anyhow::bail!("the gateway is not available yet")
}
