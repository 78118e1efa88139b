mod health;
mod hub;

pub use hub::{LanyardHub, WorkHub};

pub async fn run(_: std::sync::Arc<crate::Context>, _: impl WorkHub) -> anyhow::Result<()> {
    std::future::pending().await
}
