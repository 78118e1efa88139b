//! A chart's Deployment, run as a process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::EnvVar;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;

use crate::process::{self, Port, Process};
use crate::{ControlPlane, NAMESPACE, eventually, http, located, plane, tools, unique};

/// One replica. It has its ServiceAccount's token and its container's command, arguments and environment; only
/// `--kubeconfig` and the bind addresses are the harness's. Nothing restarts it unasked, and dropping it kills it.
pub struct Daemon {
    process: Mutex<Option<Process>>,
    customized: AtomicBool,
    pod_name: String,
    program: PathBuf,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    log: PathBuf,
    metrics: Port,
    probes: Port,
    serving: Port,
}

impl Daemon {
    /// Prepares a replica of a Deployment in [`NAMESPACE`], and does not start it. Each call gives another replica.
    pub async fn new(plane: &ControlPlane, deployment: &str) -> Result<Self> {
        Self::in_namespace(plane, NAMESPACE, deployment).await
    }

    pub async fn in_namespace(plane: &ControlPlane, namespace: &str, deployment: &str) -> Result<Self> {
        let found: Deployment = kube::Api::namespaced(plane.client(), namespace).get(deployment).await?;
        let pod = found.spec.and_then(|spec| spec.template.spec).context("no pod template")?;
        let container = pod.containers.into_iter().next().context("no container")?;
        let (pod_name, folder) = (unique(deployment), process::folder(deployment)?);
        let (metrics, probes, serving) = (Port::reserve()?, Port::reserve()?, Port::reserve()?);

        let account = pod.service_account_name.as_deref().unwrap_or("default");
        let token = plane.service_account_token(namespace, account).await?;
        let cluster = json!({"server": plane.url(), "certificate-authority": plane.folder().join("ca.crt")});
        let kubeconfig = folder.join("kubeconfig");
        plane::write_kubeconfig(&kubeconfig, "pod", cluster, json!({"token": token}))?;

        let env = container.env.unwrap_or_default().into_iter().map(|var| resolve(var, namespace, &pod_name));
        let env: BTreeMap<_, _> = env.collect::<Result<_>>()?;
        let expand =
            |word: String| env.iter().fold(word, |word, (name, value)| word.replace(&format!("$({name})"), value));
        let mut words = container.command.into_iter().chain(container.args).flatten().map(expand);
        let command = PathBuf::from(words.next().context("no command")?);
        let program = match command.file_name().and_then(|name| name.to_str()).context("no program")? {
            "karmada-agent" => "lanyard-agent",
            name => name,
        };
        let local = |word: String| {
            if word.starts_with("--bind-address=") { format!("--bind-address={}", serving.address()) } else { word }
        };
        let mut args: Vec<_> = words.map(local).collect();
        args.push(format!("--kubeconfig={}", kubeconfig.display()));
        args.push(format!("--metrics-bind-address={}", metrics.address()));
        args.push(format!("--health-probe-bind-address={}", probes.address()));
        let (program, log) = (tools::programs().await?.join(program), folder.join("log"));
        Ok(Self {
            process: Mutex::default(),
            customized: false.into(),
            pod_name,
            program,
            args,
            env,
            log,
            metrics,
            probes,
            serving,
        })
    }

    /// Takes the program from another folder, such as that of an earlier release.
    pub fn with_programs(mut self, folder: &Path) -> Self {
        self.program = folder.join(self.program.file_name().unwrap_or_default());
        self
    }

    /// Starts it, after a SIGKILL if it runs. `POD_NAME` stays the same, as for a restarted container.
    pub fn start(&self) -> Result<()> {
        self.start_with(&[], &[])
    }

    /// [`Self::start`] with more arguments and environment, for this run only.
    pub fn start_with(&self, args: &[&str], env: &[(&str, &str)]) -> Result<()> {
        self.kill();
        self.customized.store(!args.is_empty() || !env.is_empty(), Ordering::Relaxed);
        let mut command = process::command(&self.program);
        command.args(&self.args).args(args).env_clear().envs(&self.env);
        command.envs(std::env::var_os("RUST_LOG").map(|filter| ("RUST_LOG", filter))).envs(env.iter().copied());
        *self.process.lock() = Some(Process::spawn(&mut command, &self.log)?);
        Ok(())
    }

    /// [`Self::start`], then [`Self::wait_ready`].
    #[track_caller]
    pub fn restart(&self) -> impl Future<Output = Result<()>> {
        located(async move {
            self.start()?;
            self.wait_ready().await
        })
    }

    /// SIGKILL. The process is gone when this returns.
    pub fn kill(&self) {
        *self.process.lock() = None;
    }

    /// SIGTERM, then [`Self::wait_exit`].
    #[track_caller]
    pub fn terminate(&self) -> impl Future<Output = Result<ExitStatus>> {
        located(async move {
            self.signal(Signal::TERM)?;
            self.wait_exit().await
        })
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.process.lock().as_mut().context("not running")?.signal(signal)
    }

    #[track_caller]
    pub fn wait_exit(&self) -> impl Future<Output = Result<ExitStatus>> {
        located(async move {
            let status = || self.process.lock().as_mut().and_then(Process::exit_status);
            eventually(&format!("{} ends", self.pod_name), || async { status().context("it still runs") }).await
        })
    }

    pub fn is_running(&self) -> bool {
        self.pid().is_some()
    }

    pub(crate) fn runs_as_installed(&self) -> bool {
        self.is_running() && !self.customized.load(Ordering::Relaxed)
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.lock().as_mut().and_then(|process| process.exit_status().is_none().then(|| process.pid()))
    }

    pub fn pod_name(&self) -> &str {
        &self.pod_name
    }

    /// The arguments that it runs with.
    pub fn args(&self) -> &[String] {
        &self.args
    }

    /// The port that replaces the one in `--bind-address`.
    pub fn serving_port(&self) -> u16 {
        self.serving.number()
    }

    /// All that it has printed, over all its runs.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn wait_log(&self, text: &str) -> impl Future<Output = Result<()>> {
        located(async move {
            eventually(&format!("{} logs {text:?}", self.pod_name), || async {
                self.logs().contains(text).then_some(()).with_context(|| process::tail(&self.log))
            })
            .await
        })
    }

    /// The code and body of `/readyz` or `/healthz`.
    pub async fn probe(&self, path: &str) -> Result<(u16, String)> {
        let response = http().get(format!("http://{}{path}", self.probes.address())).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }

    /// Waits for `/readyz`, and fails at once if the process ends.
    #[track_caller]
    pub fn wait_ready(&self) -> impl Future<Output = Result<()>> {
        located(async move {
            let what = format!("{} is ready", self.pod_name);
            let ready = eventually(&what, || async {
                if !self.is_running() {
                    return Ok(false);
                }
                let (code, why) = self.probe("/readyz").await?;
                ensure!(code == 200, "{why}");
                Ok(true)
            });
            let running = ready.await.with_context(|| process::tail(&self.log))?;
            ensure!(running, "{} is not running\n{}", self.pod_name, process::tail(&self.log));
            Ok(())
        })
    }

    pub async fn metrics(&self) -> Result<String> {
        Ok(http()
            .get(format!("http://{}/metrics", self.metrics.address()))
            .send()
            .await?
            .error_for_status()?
            .text()
            .await?)
    }

    /// The sum of a metric's series that have all of `labels`, each written `name="value"`. Zero if there is none.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> Result<f64> {
        let text = self.metrics().await?;
        let series =
            text.lines().filter_map(|line| line.strip_prefix(name)).filter(|rest| rest.starts_with([' ', '{']));
        let wanted = series.filter(|rest| labels.iter().all(|label| rest.contains(label)));
        wanted.map(|rest| Ok(rest.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)).sum()
    }

    pub(crate) fn tail_on_failure(&self) {
        if self.log.exists() {
            process::tail_on_failure(&self.log);
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.tail_on_failure();
    }
}

/// An environment variable as a kubelet would set it.
fn resolve(var: EnvVar, namespace: &str, pod_name: &str) -> Result<(String, String)> {
    let Some(source) = var.value_from else { return Ok((var.name, var.value.unwrap_or_default())) };
    let value = match source.field_ref.as_ref().map(|field| field.field_path.as_str()) {
        Some("metadata.name" | "metadata.uid") => pod_name,
        Some("metadata.namespace") => namespace,
        Some("status.podIP") => "127.0.0.1",
        _ => bail!("the harness cannot set {} from {source:?}", var.name),
    };
    Ok((var.name, value.to_owned()))
}
