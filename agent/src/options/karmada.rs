//! karmada-agent's flags that mean something here.

use super::unused_flags::UnusedFlags;
use anyhow::{Context, ensure};
use lanyard_daemon::process::read_kubeconfig;
use std::{path::PathBuf, time::Duration};

const CONTROLLERS: &[&str] = &["clusterStatus", "execution", "workStatus", "certRotation"];
const LACKING: &[&str] = &["serviceExport", "endpointsliceCollect"];

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "In place of karmada-agent")]
pub struct KarmadaOptions {
    /// Work for a Karmada control plane with this credential, and skip the join
    #[arg(long, value_name = "FILE")]
    karmada_kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) settings: Settings,
    #[command(flatten)]
    unused: UnusedFlags,
}

// `karmadactl register` writes an unset value as `--flag=`, so an empty string means none.
#[derive(clap::Args, Clone, Debug)]
#[group(requires = "karmada_kubeconfig", multiple = true)]
pub struct Settings {
    /// The context in --karmada-kubeconfig [default: the current one]
    #[arg(long)]
    karmada_context: Option<String>,
    /// The member's namespace with the Secret karmada-kubeconfig, where a renewed certificate is stored
    #[arg(long, default_value = "karmada-system")]
    pub karmada_kubeconfig_namespace: String,
    /// The namespace, on both sides, of the reported secrets
    #[arg(long, default_value = "karmada-cluster")]
    pub cluster_namespace: String,
    /// The URL at which the hub's proxy reaches this member's API server
    #[arg(long)]
    pub cluster_api_endpoint: Option<String>,
    /// A proxy through which the hub reaches that URL
    #[arg(long)]
    pub proxy_server_address: Option<String>,
    /// For the scheduler: who provides this cluster
    #[arg(long)]
    pub cluster_provider: Option<String>,
    /// For the scheduler: its region
    #[arg(long)]
    pub cluster_region: Option<String>,
    /// For the scheduler: its zones
    #[arg(long, value_delimiter = ',')]
    pub cluster_zones: Vec<String>,
    /// The tokens to give the hub. KubeCredentials is one for an admin of this cluster
    #[arg(long, value_delimiter = ',', default_value = "KubeImpersonator")]
    pub report_secrets: Vec<Reported>,
    /// What to run: * for all, NAME, or -NAME, of clusterStatus, execution, workStatus and certRotation
    #[arg(long, value_delimiter = ',', default_value = "*", allow_hyphen_values = true)]
    controllers: Vec<String>,
    /// Report the sums of Nodes and Pods, which the scheduler needs to divide replicas by free capacity
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1,
        default_missing_value = "true", require_equals = true)]
    pub enable_cluster_resource_modeling: bool,
    /// How often to check the Cluster's status
    #[arg(long, default_value = "10s", value_parser = lanyard_api::duration::parse_std)]
    pub cluster_status_update_frequency: Duration,
    /// How often to check whether the certificate is due
    #[arg(long, default_value = "5m", value_parser = lanyard_api::duration::parse_std)]
    pub cert_rotation_checking_interval: Duration,
    /// The share of the certificate's life that is left when it is renewed
    #[arg(long, default_value_t = 0.2)]
    pub cert_rotation_remaining_time_threshold: f64,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
#[value(rename_all = "verbatim")]
pub enum Reported {
    KubeImpersonator,
    KubeCredentials,
    None,
}

#[derive(Clone, Copy)]
pub enum Controller {
    ClusterStatus,
    Execution,
    CertRotation,
}

impl KarmadaOptions {
    pub fn is_hub(&self) -> bool {
        self.karmada_kubeconfig.is_some()
    }

    pub(crate) async fn config(&self) -> anyhow::Result<kube::Config> {
        read_kubeconfig(self.karmada_kubeconfig.as_deref().context("pass --karmada-kubeconfig")?, self.context()).await
    }

    pub(crate) fn context(&self) -> Option<String> {
        self.settings.karmada_context.clone().filter(|context| !context.is_empty())
    }

    pub(crate) fn runs(&self, controller: Controller) -> bool {
        self.is_selected(match controller {
            Controller::ClusterStatus => "clusterStatus",
            Controller::Execution => "execution",
            Controller::CertRotation => "certRotation",
        })
    }

    fn is_selected(&self, name: &str) -> bool {
        let mut words = self.settings.controllers.iter();
        match words.clone().find(|word| word.trim_start_matches('-') == name) {
            Some(word) => word == name,
            None => words.any(|word| word == "*"),
        }
    }

    /// Refuses what the agent cannot do, and logs what it will not.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let Settings { controllers, report_secrets, cert_rotation_remaining_time_threshold: share, .. } =
            &self.settings;
        for word in controllers.iter().filter(|word| *word != "*") {
            let name = word.trim_start_matches('-');
            ensure!(!LACKING.contains(&word.as_str()), "--controllers: this agent has no {word}; use karmada-agent");
            ensure!(
                CONTROLLERS.contains(&name) || LACKING.contains(&name),
                "--controllers: {word:?} is not one of {}",
                CONTROLLERS.join(", ")
            );
        }
        ensure!(
            self.is_selected("execution") == self.is_selected("workStatus"),
            "--controllers: execution and workStatus are one here; turn both on or both off"
        );
        ensure!(
            !report_secrets.contains(&Reported::None) || report_secrets.len() == 1,
            "--report-secrets: None cannot stand with another value"
        );
        ensure!(
            *share > 0.0 && *share <= 1.0,
            "--cert-rotation-remaining-time-threshold must be above 0 and at most 1"
        );
        for name in LACKING.iter().filter(|name| self.is_selected(name)) {
            tracing::warn!(flag = "--controllers", "{name} does not run: this agent has no multi-cluster services");
        }
        self.unused.log();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    fn parse(flags: &str) -> Result<KarmadaOptions, String> {
        let words = ["karmada-agent", "--cluster-name=east"].into_iter().chain(flags.split_whitespace());
        let options = crate::Options::try_parse_from(words).map_err(|error| error.to_string())?.karmada;
        options.check().map_err(|error| error.to_string())?;
        Ok(options)
    }

    #[test]
    fn empty_values_and_flags_without_effect_are_taken() {
        let options = parse(
            "--karmada-kubeconfig=/k --karmada-context= --cluster-provider= --cluster-zones= --controllers=* --v=2 \
             --cluster-status-update-frequency=1m30s --logging-format=json --logtostderr --log_dir /x -v 4 \
             --feature-gates=AllAlpha=true,AllBeta=true --enable-pprof=false --leader-elect-resource-namespace=a",
        );
        let options = options.unwrap();
        assert_eq!(options.context(), None);
        assert_eq!(options.settings.cluster_status_update_frequency, Duration::from_secs(90));
        assert_eq!(options.settings.report_secrets, [Reported::KubeImpersonator]);
        let given = ["enable-pprof", "feature-gates", "leader-elect-resource-namespace", "log-dir", "logtostderr", "v"];
        assert_eq!(options.unused.names(), given);
    }

    #[test]
    fn controllers_can_be_turned_off() {
        let runs = |list| {
            let options = parse(&format!("--karmada-kubeconfig=/k --controllers={list}")).unwrap();
            [Controller::ClusterStatus, Controller::Execution, Controller::CertRotation].map(|one| options.runs(one))
        };
        assert_eq!(runs("*"), [true, true, true]);
        assert_eq!(runs("*,-certRotation,-serviceExport"), [true, true, false]);
        assert_eq!(runs("execution,workStatus"), [false, true, false]);
    }

    #[test]
    fn what_cannot_be_done_is_refused_by_name() {
        for (flag, expected) in [
            ("--controllers=*,serviceExport", "no serviceExport"),
            ("--controllers=*,-workStatus", "both on or both off"),
            ("--controllers=exec", "\"exec\" is not one of"),
            ("--report-secrets=None,KubeCredentials", "None cannot stand"),
        ] {
            assert!(parse(&format!("--karmada-kubeconfig=/k {flag}")).unwrap_err().contains(expected), "{flag}");
        }
    }

    #[test]
    fn a_lanyard_hub_takes_none_of_them() {
        assert!(!parse("").unwrap().is_hub());
        for flag in ["--cluster-region=eu", "--report-secrets=KubeCredentials", "--kube-api-qps=5", "-v=2"] {
            assert!(parse(flag).unwrap_err().contains("--karmada-kubeconfig"), "{flag}");
        }
    }
}
