//! Images, built with buildah and no registry.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use lanyard_tests::prelude::*;
use lanyard_tests::{Run, process};

pub const LANYARD: &str = "localhost/lanyard";
/// Serves as both the workload and the pods' sandbox.
pub const BUSYBOX: &str = "localhost/busybox:test";

/// Builds both images, and returns their archives.
pub async fn build() -> Result<[PathBuf; 2]> {
    let folder = process::folder("images")?;
    // Otherwise buildah writes to the machine's CNI folder.
    fs::write("/run/containers.conf", "[network]\nnetwork_config_dir = '/run/buildah-cni'\n")?;
    fs::copy("/bin/busybox", folder.join("busybox")).context("install busybox-static")?;
    let busybox = r#"COPY busybox /bin/busybox
        RUN ["/bin/busybox", "--install", "-s", "/bin"]
        CMD ["/bin/sleep", "infinity"]"#;
    from_scratch(BUSYBOX, &folder, busybox).await?;
    lanyard().await?;

    let archives = ["busybox.tar", "lanyard.tar"].map(|name| folder.join(name));
    for (image, archive) in [BUSYBOX, &tagged()].iter().zip(&archives) {
        buildah(&["push", image, &format!("docker-archive:{}:{image}", archive.display())]).await?;
    }
    Ok(archives)
}

pub fn tagged() -> String {
    format!("{LANYARD}:{}", env!("CARGO_PKG_VERSION"))
}

/// The project's Dockerfile. Its builder is an empty image that borrows this machine's toolchain, crates and compiled
/// dependencies; what the build writes to them is discarded.
async fn lanyard() -> Result<()> {
    let context = process::folder("builder")?;
    fs::create_dir_all(context.join("root/tmp"))?;
    for name in ["bin", "lib", "lib64"] {
        symlink(format!("usr/{name}"), context.join("root").join(name))?;
    }
    let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).context("no toolchain")?.display().to_string();
    let crates = std::env::var("CARGO_HOME").context("run this through cargo")?;
    let target = std::env::current_exe()?.ancestors().nth(3).context("no target folder")?.display().to_string();
    let incremental =
        std::env::var("CARGO_INCREMENTAL").map(|on| format!("CARGO_INCREMENTAL={on}")).unwrap_or_default();
    let builder = format!(
        "COPY root /
        ENV PATH={toolchain}/bin:/usr/bin CARGO_HOME={crates} CARGO_TARGET_DIR={target} CARGO_NET_OFFLINE=true {incremental}"
    );
    from_scratch("localhost/builder", &context, &builder).await?;

    let profile = if cfg!(debug_assertions) { "PROFILE=dev" } else { "PROFILE=release" };
    let read_only = ["/usr/bin", "/usr/lib", "/usr/lib64", "/usr/include", "/etc/alternatives", "/etc/ssl", &toolchain]
        .map(|path| format!("--volume={path}:{path}:ro"));
    let overlaid = [crates, target].map(|path| format!("--volume={path}:{path}:O"));
    let build = buildah(&["build", "--pull-never", "--build-arg=BUILDER=localhost/builder", "--build-arg", profile]);
    build.args(read_only).args(overlaid).args(["--tag", &tagged(), &repo("")]).await.map(drop)
}

async fn from_scratch(image: &str, context: &Path, steps: &str) -> Result<()> {
    fs::write(context.join("Dockerfile"), format!("FROM scratch\n{steps}\n"))?;
    buildah(&["build", "--tag", image]).args([context]).await.map(drop)
}

fn buildah(args: &[&str]) -> Run {
    let run = Run::new(process::command("buildah")).args(args).timeout(Duration::from_secs(3000));
    run.env("CONTAINERS_CONF", "/run/containers.conf")
        .env("STORAGE_DRIVER", "overlay")
        .env("BUILDAH_ISOLATION", "chroot")
}
