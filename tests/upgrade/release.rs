//! The charts and programs of the oldest release that may be upgraded from, out of this repository's history.

use std::fs;
use std::path::{Path, PathBuf};

use lanyard_tests::prelude::*;
use lanyard_tests::tools::{self, PROGRAMS};
use lanyard_tests::{Run, process};
use tokio::sync::OnceCell;

const COMMIT: &str = "c68d9ba017bb521c729f10e1a99b3a3ce715d05d";
/// Names a folder with the release's programs, which are then not built.
const PREBUILT: &str = "LANYARD_TEST_RELEASED_PROGRAMS";

/// Kept in `target/upgrade/COMMIT`. Each of the two folders appears only when it is complete.
pub struct Release {
    source: PathBuf,
    pub programs: PathBuf,
}

impl Release {
    pub async fn get() -> Result<&'static Self> {
        static RELEASE: OnceCell<Release> = OnceCell::const_new();
        RELEASE.get_or_try_init(Self::prepare).await
    }

    pub fn chart(&self, name: &str) -> String {
        self.source.join("charts").join(name).display().to_string()
    }

    async fn prepare() -> Result<Self> {
        let cache = target().join("upgrade").join(COMMIT);
        let prebuilt = std::env::var_os(PREBUILT).map(std::path::absolute).transpose()?;
        let release = Self { source: cache.join("source"), programs: prebuilt.clone().unwrap_or(cache.join("bin")) };
        if !release.source.exists() {
            unpack(&release.source).await?;
        }
        if prebuilt.is_none() && !release.programs.exists() {
            release.build().await?;
        }
        let current = tools::programs().await?;
        for name in PROGRAMS {
            let path = release.programs.join(name);
            let released = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(released != fs::read(current.join(name))?, "{} is this checkout's program", path.display());
        }
        Ok(release)
    }

    async fn build(&self) -> Result<()> {
        let output = self.programs.with_file_name("target");
        // With these flags, dependencies have the features that this checkout's tests compiled them with.
        tools::cargo(&["build", "--locked", "--workspace", "--features=tokio/test-util"])
            .args(PROGRAMS.map(|name| format!("--bin={name}")))
            .dir(&self.source)
            // Compiled dependencies are shared with this checkout, and the finished programs go elsewhere.
            .env("CARGO_BUILD_BUILD_DIR", target())
            .env("CARGO_TARGET_DIR", &output)
            // Cargo would take the release's crates and the checkout's for the same ones. It files what a wrapper
            // compiles under other names, and this wrapper does nothing else.
            .env("RUSTC_WORKSPACE_WRAPPER", "env")
            .await?;
        fs::rename(output.join("debug"), &self.programs)?;
        Ok(fs::remove_dir_all(output)?)
    }
}

fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("")
}

async fn unpack(source: &Path) -> Result<()> {
    let run = |program: &str, args: &[&str]| Run::new(process::command(program)).args(args).dir(repo(""));
    run("git", &["cat-file", "-e", COMMIT]).await.with_context(|| {
        format!(
            "this test builds the commit {COMMIT}, which this clone lacks: if it is shallow, `git fetch --unshallow`"
        )
    })?;
    let (archive, partial) = (process::folder("release")?.join("source.tar"), source.with_extension("partial"));
    run("git", &["archive", COMMIT, "--output"]).args([&archive]).await?;
    fs::create_dir_all(&partial)?;
    // With the present time on every file, nothing that was compiled for another release counts as current.
    run("tar", &["-xmf"]).args([&archive]).dir(&partial).await?;
    Ok(fs::rename(partial, source)?)
}
