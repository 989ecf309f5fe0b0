//! Kubernetes and Helm, from conda-forge or from their official releases.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::cache::{cache_dir, ensure_cached};
use super::packages::program;
use super::release::{self, KUBERNETES_PROGRAMS};
use crate::host::error::Result;
use crate::host::files;
use crate::host::process::{Run, progress};
use crate::state::SandboxDir;

pub const DEFAULT_KUBERNETES: &str = "1.34.3";
const HELM: &str = "4.2.0";

pub fn kubernetes_dir(version: &str) -> PathBuf {
    cache_dir().join(format!("kubernetes-{version}"))
}

fn helm_dir() -> PathBuf {
    cache_dir().join(format!("helm-{HELM}"))
}

/// Fetches Kubernetes and Helm, unless they are cached.
pub fn fetch(version: &str) -> Result {
    let micromamba = program("micromamba").ok();
    let source = if micromamba.is_some() { "conda-forge" } else { "its official release" };
    ensure_cached(&kubernetes_dir(version), |dir| {
        progress(format!("Fetching Kubernetes {version} from {source}"));
        let packages = ["server", "node", "client"].map(|it| format!("kubernetes-{it}=={version}"));
        match &micromamba {
            Some(micromamba) => from_conda(micromamba, &packages, &KUBERNETES_PROGRAMS, dir),
            None => release::kubernetes(release::KUBERNETES_SITE, version, dir),
        }
    })?;
    ensure_cached(&helm_dir(), |dir| {
        progress(format!("Fetching Helm {HELM} from {source}"));
        let packages = [format!("kubernetes-helm=={HELM}")];
        match &micromamba {
            Some(micromamba) => from_conda(micromamba, &packages, &["helm"], dir),
            None => release::helm(release::HELM_SITE, HELM, dir),
        }
    })
}

/// Links `kubectl` and `helm` into the sandbox's `bin` directory.
pub fn link_clients(sandbox: &SandboxDir, version: &str) -> Result {
    files::symlink(kubernetes_dir(version).join("kubectl"), &sandbox.bin_dir().join("kubectl"))?;
    files::symlink(helm_dir().join("helm"), &sandbox.bin_dir().join("helm"))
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
