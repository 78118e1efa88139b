//! The programs that tests run: Kubernetes' from conda-forge, pinned and cached, and Lanyard's from this checkout.

use std::env;
use std::fs::{self, File};
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use ring::digest;
use tokio::sync::OnceCell;

use crate::Run;

/// One pinned package.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Package {
    file: &'static str,
    sha256: &'static str,
}

pub const KUBERNETES: Package = Package {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
};
/// The oldest hub.
pub const KUBERNETES_1_30: Package = Package {
    file: "kubernetes-server-1.30.3-haa56f51_0.conda",
    sha256: "f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6",
};
/// The oldest member.
pub const KUBERNETES_1_25: Package = Package {
    file: "kubernetes-server-1.25.3-h449c3f6_0.conda",
    sha256: "3b8410040ff355d871ce90bcbccc6fba8482d097411da99a73d7bfb7e13bf264",
};
pub const KUBECTL: Package = Package {
    file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
};
/// The kubelet and kube-proxy.
pub const NODE: Package = Package {
    file: "kubernetes-node-1.34.3-h6950dcc_0.conda",
    sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
};
pub const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};
pub const HELM: Package = Package {
    file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
};
pub const HELM_3: Package = Package {
    file: "kubernetes-helm-3.19.0-h519d9b9_0.conda",
    sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
};

impl Package {
    /// The folder with this package's programs, which is downloaded on first use.
    pub async fn bin(self) -> Result<PathBuf> {
        let names_a_version = [KUBERNETES_1_30, KUBERNETES_1_25, HELM_3].contains(&self);
        if let Some(folder) = env::var_os("LANYARD_TEST_TOOLS").filter(|_| !names_a_version) {
            return Ok(std::path::absolute(folder)?);
        }
        let unpacked = cache()?.join(self.name());
        if !unpacked.exists() {
            let target = unpacked.clone();
            let fetched = crate::runtime().spawn(async move { self.fetch(&target).await }).await?;
            fetched.with_context(|| format!("fetching {} (or set LANYARD_TEST_TOOLS to a folder)", self.name()))?;
        }
        Ok(unpacked.join("bin"))
    }

    /// Name and version, without the build.
    fn name(self) -> &'static str {
        self.file.rsplit_once('-').map_or(self.file, |(name, _)| name)
    }

    async fn fetch(self, target: &Path) -> Result<()> {
        let cache = cache()?;
        fs::create_dir_all(&cache)?;
        let lock = File::create(cache.join(format!("{}.lock", self.name())))?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        if target.exists() {
            return Ok(());
        }
        // Under the lock a fixed name is safe, and the next run clears what an interrupted one left.
        let staging = cache.join(format!("{}.partial", self.name()));
        let _ = fs::remove_dir_all(&staging);
        fs::create_dir(&staging)?;
        let (archive, unpacked) = (staging.join(self.file), staging.join("unpacked"));
        self.download(&archive).await?;
        tokio::task::block_in_place(|| rattler_package_streaming::fs::extract(&archive, &unpacked))?;
        fs::rename(unpacked, target)?;
        Ok(fs::remove_dir_all(staging)?)
    }

    async fn download(self, archive: &Path) -> Result<()> {
        ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "the pinned programs are for x86-64 Linux");
        let channel = Channel::from_str("conda-forge", &ChannelConfig::default_with_root_dir(cache()?))?;
        let url = channel.platform_url(Subdir::Linux64).join(self.file)?;
        let patience = Duration::from_secs(120);
        let client = reqwest::Client::builder().connect_timeout(patience).read_timeout(patience).build()?;
        let mut response = client.get(url).send().await?.error_for_status()?;
        let total = response.content_length().unwrap_or(u64::MAX).max(1);
        let (mut file, mut hash) = (File::create(archive)?, digest::Context::new(&digest::SHA256));
        // Straight to stderr, past the test runner's capture.
        let mut stderr = std::io::stderr();
        let (step, end) = if stderr.is_terminal() { (1, '\r') } else { (25, '\n') };
        let (mut received, mut shown) = (0, None);
        while let Some(chunk) = response.chunk().await? {
            file.write_all(&chunk)?;
            hash.update(&chunk);
            received += chunk.len() as u64;
            let percent = received * 100 / total / step * step;
            if shown.replace(percent) != Some(percent) {
                let end = if percent == 100 { '\n' } else { end };
                write!(stderr, "Downloading {}: {percent}% ({} MB){end}", self.name(), received / 1_000_000)?;
            }
        }
        let found = hex::encode(hash.finish());
        ensure!(found == self.sha256, "its SHA-256 is {found}, not the pinned {}", self.sha256);
        Ok(())
    }
}

fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Ok(base.or_else(|| Some(env::home_dir()?.join(".cache"))).context("no home folder")?.join("lanyard-tests"))
}

pub const PROGRAMS: [&str; 3] = ["lanyard", "lanyard-agent", "lanyard-hub-shim"];

/// The folder with the [`PROGRAMS`], built once in this program's own profile.
pub async fn programs() -> Result<&'static Path> {
    static FOLDER: OnceCell<PathBuf> = OnceCell::const_new();
    Ok(FOLDER.get_or_try_init(build).await?)
}

async fn build() -> Result<PathBuf> {
    if let Some(folder) = env::var_os("LANYARD_TEST_PROGRAMS") {
        return Ok(std::path::absolute(folder)?);
    }
    let exe = env::current_exe()?;
    let folder = exe.ancestors().skip(1).find(|dir| !dir.ends_with("deps")).context("no target folder")?;
    let profile = match folder.file_name().and_then(|name| name.to_str()) {
        Some("debug") => "dev",
        Some(name) => name,
        None => bail!("{} is not in a target folder", exe.display()),
    };
    // With `--workspace`, dependencies have the features that they were built with for this program.
    cargo(&["build", "--workspace", "--profile", profile]).args(PROGRAMS.map(|name| format!("--bin={name}"))).await?;
    Ok(folder.into())
}

/// Cargo, in the checkout.
pub fn cargo(args: &[&str]) -> Run {
    let mut command = crate::process::command(env!("CARGO"));
    command.args(args).current_dir(crate::root());
    // Cargo sets these for the program that it runs. Build scripts watch them, and would run again.
    let describes_us =
        |name: &str| ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "OUT_DIR"].iter().any(|p| name.starts_with(p));
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_us)) {
        command.env_remove(name);
    }
    Run::new(command).timeout(Duration::from_secs(3600))
}
