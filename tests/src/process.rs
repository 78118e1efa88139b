//! Child processes, folders and ports that cannot outlive this program.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

/// All children share one process group. A shell outside it waits for our end of a pipe to close, which happens even
/// on SIGKILL, and then ends the group and removes the folder.
struct Reaper {
    folder: PathBuf,
    group: i32,
    _shell: Child,
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| Reaper::start().expect("a shell to clean up after the tests"));

impl Reaper {
    fn start() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("lanyard-").tempdir()?.keep();
        let detached = |command: &mut Command| {
            command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        };
        // A group exists only while it has a member.
        let group = i32::try_from(detached(Command::new("sleep").arg("2147483647"))?.id())?;
        let script = r#"read _; kill -s KILL -- "-$1"; [ -n "$LANYARD_TEST_KEEP" ] || { sleep 1; rm -rf "$2"; }"#;
        let shell = detached(Command::new("sh").args(["-c", script, "reaper", &group.to_string()]).arg(&folder))?;
        Ok(Self { folder, group, _shell: shell })
    }
}

/// A new folder that goes when this program ends.
pub fn folder(name: &str) -> Result<PathBuf> {
    let path = REAPER.folder.join(crate::unique(name));
    fs::create_dir(&path)?;
    Ok(path)
}

/// A command whose process ends with this program at the latest.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.process_group(REAPER.group).stdin(Stdio::null());
    command
}

/// A loopback TCP port, reserved until dropped even while nothing listens on it.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock that other tests and other test programs see.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        for _ in 0..1000 {
            // Below the range from which the kernel picks ports for outgoing connections.
            let number = fastrand::u16(12000..32000);
            if let Ok(lock) = UdpSocket::bind((Ipv4Addr::LOCALHOST, number))
                && TcpListener::bind((Ipv4Addr::LOCALHOST, number)).is_ok()
            {
                return Ok(Self { number, _lock: lock });
            }
        }
        bail!("no free port on loopback")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }
}

/// A long-running child that appends its output to a log, and is killed when dropped.
#[derive(Debug)]
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts a [`command`].
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let child = command.stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self { child: child.with_context(|| format!("starting {:?}", command.get_program()))?, log: log.into() })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.ensure_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Fails with the end of the log if the process has ended.
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.exit_status() {
            Some(status) => bail!("the process ended ({status})\n{}", tail(&self.log)),
            None => Ok(()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The last lines of a log, under its name.
pub fn tail(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mut lines: Vec<String> = text.lines().rev().take(25).map(|line| line.chars().take(500).collect()).collect();
    lines.reverse();
    format!("--- end of {} ---\n{}", log.display(), lines.join("\n"))
}

/// Prints the end of a log where only a failed test shows it: the test runner drops a passed test's output.
pub(crate) fn tail_on_failure(log: &Path) {
    let is_test = std::env::current_exe().is_ok_and(|exe| exe.parent().is_some_and(|dir| dir.ends_with("deps")));
    let captured = is_test && !std::env::args().any(|arg| arg == "--nocapture" || arg == "--no-capture");
    if captured || std::thread::panicking() {
        eprintln!("{}", tail(log));
    }
}
