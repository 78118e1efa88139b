pub(crate) async fn run(_: std::sync::Arc<crate::Context>) -> anyhow::Result<()> {
    std::future::pending().await
}
