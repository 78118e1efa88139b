#[derive(clap::Args, Clone, Debug)]
pub struct IdentityOptions {}

/// Runs on every replica, leading or not.
pub async fn report_readiness(_: &lanyard_daemon::process::Daemon, _: &crate::Options) -> anyhow::Result<()> {
    std::future::pending().await
}

pub async fn run(_: std::sync::Arc<crate::Context>) -> anyhow::Result<()> {
    std::future::pending().await
}
