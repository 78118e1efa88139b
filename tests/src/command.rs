//! Short commands with captured output.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::BoxFuture;
use tokio::io::AsyncWriteExt;

/// A command about to run. Awaiting it gives its stdout, or an error with its stderr if it fails.
#[must_use]
pub struct Run {
    command: Command,
    stdin: Vec<u8>,
    timeout: Duration,
    needs_programs: bool,
}

#[derive(Clone, Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }
}

impl Run {
    pub fn new(command: Command) -> Self {
        Self { command, stdin: Vec::new(), timeout: Duration::from_secs(300), needs_programs: false }
    }

    /// Puts Lanyard's programs first on the command's `PATH`, once they are built.
    pub(crate) fn with_programs(mut self) -> Self {
        self.needs_programs = true;
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.stdin = input.as_ref().to_vec();
        self
    }

    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    /// Starts it with all three streams piped, for commands that stream. Dropping the child kills it.
    pub async fn spawn(mut self) -> Result<tokio::process::Child> {
        if self.needs_programs {
            let rest = self.command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value);
            let programs = crate::tools::programs().await?.to_path_buf();
            let path =
                std::env::join_paths([programs].into_iter().chain(rest.into_iter().flat_map(std::env::split_paths)));
            self.command.env("PATH", path?);
        }
        let line = self.line();
        let mut command = tokio::process::Command::from(self.command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command.spawn().with_context(|| format!("starting `{line}`"))
    }

    /// Runs it to its end, whatever its exit status.
    pub async fn output(mut self) -> Result<Output> {
        let (line, limit, input) = (self.line(), self.timeout, std::mem::take(&mut self.stdin));
        let mut child = self.spawn().await?;
        let mut stdin = child.stdin.take().context("no stdin")?;
        // A command may end without reading its input.
        let feed = async move { stdin.write_all(&input).await.ok() };
        let finished = tokio::time::timeout(limit, async { tokio::join!(feed, child.wait_with_output()).1 }).await;
        let output = finished.with_context(|| format!("`{line}` ran for over {limit:?}"))??;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) })
    }

    /// Expects a failure, and gives its stderr.
    pub async fn fails(self) -> Result<String> {
        let line = self.line();
        let output = self.output().await?;
        ensure!(!output.success(), "`{line}` should have failed:\n{}{}", output.stdout, output.stderr);
        Ok(output.stderr)
    }

    fn line(&self) -> String {
        let words = [self.command.get_program()].into_iter().chain(self.command.get_args());
        words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
    }
}

impl IntoFuture for Run {
    type Output = Result<String>;
    type IntoFuture = BoxFuture<'static, Result<String>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let line = self.line();
            let output = self.output().await?;
            ensure!(output.success(), "`{line}` failed:\n{}{}", output.stdout, output.stderr);
            Ok(output.stdout)
        })
    }
}
