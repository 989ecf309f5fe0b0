//! Gets the programs that the sandbox runs, into a cache that every sandbox of a checkout shares.

mod earlier;
pub mod kernel;
mod packages;
mod release;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use self::earlier::EarlierRelease;
pub use self::packages::{Purpose, program, search_path};
use crate::error::{At, Result};
use crate::files;
use crate::process::{Run, progress};
use crate::sandbox::{Sandbox, workspace};

pub const DEFAULT_KUBERNETES: &str = "1.34.3";
const HELM: &str = "4.2.0";
const KUBERNETES_PROGRAMS: [&str; 5] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"];

fn cache_dir() -> PathBuf {
    workspace().join("target/sandbox-tools")
}

pub fn kubernetes_dir(version: &str) -> PathBuf {
    cache_dir().join(format!("kubernetes-{version}"))
}

fn helm_dir() -> PathBuf {
    cache_dir().join(format!("helm-{HELM}"))
}

/// Installs the system's packages that are needed for `purpose`.
pub fn install_packages(purpose: Purpose) -> Result {
    packages::install(purpose)
}

/// Fetches Kubernetes and Helm, unless they are cached.
pub fn fetch(version: &str) -> Result {
    let micromamba = program("micromamba").ok();
    let source = if micromamba.is_some() { "conda-forge" } else { "its official release" };
    fill(&kubernetes_dir(version), |dir| {
        progress(format!("Fetching Kubernetes {version} from {source}"));
        let packages = ["server", "node", "client"].map(|it| format!("kubernetes-{it}=={version}"));
        match &micromamba {
            Some(micromamba) => from_conda(micromamba, &packages, &KUBERNETES_PROGRAMS, dir),
            None => release::kubernetes(release::KUBERNETES_SITE, version, dir),
        }
    })?;
    fill(&helm_dir(), |dir| {
        progress(format!("Fetching Helm {HELM} from {source}"));
        let packages = [format!("kubernetes-helm=={HELM}")];
        match &micromamba {
            Some(micromamba) => from_conda(micromamba, &packages, &["helm"], dir),
            None => release::helm(release::HELM_SITE, HELM, dir),
        }
    })
}

pub fn link_clients(sandbox: &Sandbox, version: &str) -> Result {
    files::symlink(kubernetes_dir(version).join("kubectl"), &sandbox.bin_dir().join("kubectl"))?;
    files::symlink(helm_dir().join("helm"), &sandbox.bin_dir().join("helm"))
}

/// Makes `dir` appear whole or not at all, so that its presence means that it is usable.
fn fill(dir: &Path, download: impl FnOnce(&Path) -> Result) -> Result {
    if dir.exists() {
        return Ok(());
    }
    let lock_path = dir.with_added_extension("lock");
    let lock = files::append_to(&lock_path)?;
    lock.lock().at(lock_path)?;
    if dir.exists() {
        return Ok(());
    }
    let partial = dir.with_added_extension("partial");
    files::remove(&partial)?;
    files::make_dir(&partial)?;
    let outcome = download(&partial).and_then(|()| fs::rename(&partial, dir).at(dir));
    files::remove(&partial)?;
    outcome
}

fn from_conda(micromamba: &Path, packages: &[String], programs: &[&str], dir: &Path) -> Result {
    let work = dir.join("conda");
    let prefix = work.join("environment");
    Command::new(micromamba)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"])
        .arg("--root-prefix")
        .arg(&work)
        .arg("--prefix")
        .arg(&prefix)
        .args(packages)
        .run()?;
    for name in programs {
        files::copy(prefix.join("bin").join(name), &dir.join(name))?;
    }
    files::remove(&work)
}
