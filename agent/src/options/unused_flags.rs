//! karmada-agent's flags that have no effect here. They are taken, so that its Deployment needs only a new image, and
//! each one given is logged.

use clap::{Arg, ArgMatches, Command};

/// Why, and for which flags. A `?` marks a switch, which takes a value only after `=`.
const FLAGS: &[(&str, &str)] = &[
    (
        "requests are bounded by fixed concurrency, backoff and the API server's 429",
        "kube-api-qps kube-api-burst cluster-api-qps cluster-api-burst concurrent-work-syncs concurrent-cluster-syncs \
         rate-limiter-base-delay rate-limiter-max-delay rate-limiter-qps rate-limiter-bucket-size",
    ),
    (
        "the leader's Lease is in the agent's namespace on the member, with fixed times",
        "leader-elect-resource-namespace leader-elect-lease-duration leader-elect-renew-deadline \
         leader-elect-retry-period",
    ),
    ("the heartbeat is sent every 10 s", "cluster-lease-duration cluster-lease-renew-interval-fraction"),
    (
        "a member is unhealthy after failing for 30 s, and healthy at its first success",
        "cluster-failure-threshold cluster-success-threshold",
    ),
    ("watches are retried without limit and never replayed", "cluster-cache-sync-timeout resync-period"),
    ("this agent has no feature gates, multi-cluster services or resource models", "feature-gates"),
    ("this agent has no profiler", "enable-pprof? profiling-bind-address"),
    (
        "logs go to stderr, and RUST_LOG sets the level",
        "v vmodule add-dir-header? alsologtostderr? log-backtrace-at log-dir log-file log-file-max-size \
         log-flush-frequency log-text-info-buffer-size log-text-split-stream? log-json-info-buffer-size \
         log-json-split-stream? logtostderr? one-output? skip-headers? skip-log-headers? stderrthreshold",
    ),
];

/// klog's own spellings.
const ALIASES: &[&str] = &[
    "add_dir_header",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "one_output",
    "skip_headers",
    "skip_log_headers",
];

#[derive(Clone, Debug)]
pub struct UnusedFlags(Vec<Flag>);

#[derive(Clone, Copy, Debug)]
struct Flag {
    name: &'static str,
    is_switch: bool,
    why: &'static str,
}

fn flags() -> impl Iterator<Item = Flag> {
    FLAGS.iter().flat_map(|(why, words)| {
        words.split(' ').map(|word| Flag { name: word.trim_end_matches('?'), is_switch: word.ends_with('?'), why })
    })
}

impl UnusedFlags {
    pub fn log(&self) {
        for Flag { name, why, .. } in &self.0 {
            tracing::warn!(flag = format!("--{name}"), "this flag has no effect: {why}");
        }
    }

    #[cfg(test)]
    pub fn names(&self) -> Vec<&str> {
        Vec::from_iter(self.0.iter().map(|flag| flag.name).collect::<std::collections::BTreeSet<_>>())
    }
}

impl clap::Args for UnusedFlags {
    fn augment_args(command: Command) -> Command {
        command.args(flags().map(|Flag { name, is_switch, .. }| {
            let aliases = ALIASES.iter().filter(|alias| alias.replace('_', "-") == name).copied();
            let arg = Arg::new(name).long(name).short((name == "v").then_some('v')).aliases(aliases);
            let arg = arg.hide(true).requires("karmada_kubeconfig");
            if is_switch { arg.num_args(0..=1).require_equals(true).default_missing_value("true") } else { arg }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for UnusedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(flags().filter(|flag| matches.contains_id(flag.name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
