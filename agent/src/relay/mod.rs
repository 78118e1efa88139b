#[derive(clap::Args, Clone, Debug)]
pub struct RelayOptions {
    /// Let users of the hub reach this cluster through the gateway
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set)]
    pub gateway: bool,
    /// A further prefix of user and group names that mean something on this cluster, and so are never passed through
    #[arg(long)]
    pub reserved_prefix: Vec<String>,
}

pub async fn run(_: std::sync::Arc<crate::Context>) -> anyhow::Result<()> {
    std::future::pending().await
}
