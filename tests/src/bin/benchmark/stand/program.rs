//! An agent that no chart describes, run as a plain process.

use std::path::{Path, PathBuf};

use lanyard_tests::prelude::*;
use lanyard_tests::process::{self, Port, Process};
use parking_lot::Mutex;
use rustix::process::Signal;

pub struct Program {
    path: PathBuf,
    args: Vec<String>,
    folder: PathBuf,
    process: Mutex<Option<Process>>,
    _port: Port,
}

impl Program {
    /// `port` is the one that `args` tell it to listen on.
    pub fn run(path: &Path, args: Vec<String>, port: Port) -> Result<Self> {
        let folder = process::folder("agent")?;
        let program = Self { path: path.into(), args, folder, process: Mutex::default(), _port: port };
        program.start()?;
        Ok(program)
    }

    pub fn start(&self) -> Result<()> {
        let mut command = process::command(&self.path);
        command.args(&self.args).current_dir(&self.folder).env_clear().env("TMPDIR", &self.folder);
        *self.process.lock() = Some(Process::spawn(&mut command, &self.folder.join("log"))?);
        Ok(())
    }

    pub async fn stop(&self) -> Result<()> {
        self.process.lock().as_mut().context("not running")?.signal(Signal::TERM)?;
        let status = || self.process.lock().as_mut().and_then(Process::exit_status);
        eventually("the agent ends", || async { status().map(drop).context("it still runs") }).await
    }

    pub fn pid(&self) -> Result<u32> {
        let mut process = self.process.lock();
        let process = process.as_mut().context("not running")?;
        process.ensure_running().map(|()| process.pid())
    }

    pub fn tail(&self) -> String {
        process::tail(&self.folder.join("log"))
    }
}
