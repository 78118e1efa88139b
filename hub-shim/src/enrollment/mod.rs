#[derive(clap::Args, Clone, Debug)]
pub struct EnrollmentOptions {}

/// Runs on every replica, leading or not.
pub async fn report_readiness(daemon: &lanyard_daemon::process::Daemon, _: &crate::Options) -> anyhow::Result<()> {
    daemon.readiness.ready();
    std::future::pending().await
}

pub(crate) async fn run(_: std::sync::Arc<crate::Context>) -> anyhow::Result<()> {
    std::future::pending().await
}
