//! Finding a cluster the way kubectl does.

use anyhow::Context;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use lanyard_daemon::ReloadableClient;
use std::path::PathBuf;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true)]
    pub context: Option<String>,
}

impl Connection {
    pub fn file(&self) -> anyhow::Result<Kubeconfig> {
        self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(|error| match error {
            KubeconfigError::ReadConfig(error, path) => {
                anyhow::anyhow!("cannot read {}: {error}; pass --kubeconfig or set KUBECONFIG", path.display())
            }
            // A parse error quotes the file, and the file holds credentials.
            _ => anyhow::anyhow!("the kubeconfig is not valid: check it with `kubectl config view`"),
        })
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(self.file()?, &options).await;
        config.context("cannot use this kubeconfig context; choose one with --context")
    }

    pub async fn client(&self) -> anyhow::Result<Client> {
        Ok(ReloadableClient::new(self.config().await?)?.client())
    }
}
