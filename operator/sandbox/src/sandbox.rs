//! Where a sandbox keeps its state, and what can be done to its running cluster.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::cluster::node::Node;
use crate::error::{At, Error, Result};
use crate::files;
use crate::step::Step;

pub(crate) const DIR_VARIABLE: &str = "LOCALPOOL_SANDBOX_DIR";

/// The root of the source tree.
pub fn workspace() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package)
}

/// What a cluster was made with.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub nodes: u8,
    pub kubernetes: String,
    /// With raised rate limits, and with nodes that have no kubelet left Ready.
    #[serde(default)]
    pub for_scale: bool,
}

/// One sandbox. Whatever needs root goes through sudo unless the caller is root.
#[derive(Debug, Clone)]
pub struct Sandbox {
    dir: PathBuf,
    /// The `localpool-sandbox` executable that carries out privileged steps.
    pub(crate) program: PathBuf,
}

impl Sandbox {
    /// The sandbox in `$LOCALPOOL_SANDBOX_DIR`, or else in `target/sandbox`.
    pub fn from_env() -> Result<Self> {
        match std::env::var_os(DIR_VARIABLE).filter(|dir| !dir.is_empty()) {
            Some(dir) => Self::at(dir),
            None => Self::at(workspace().join("target/sandbox")),
        }
    }

    pub fn at(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = resolve(&std::path::absolute(&dir).at(&dir)?);
        Ok(Self { program: dir.join("bin/localpool-sandbox"), dir })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// An administrator's kubeconfig, with the server on loopback.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// Holds `kubectl`, `kubectl-localpool` and `helm`.
    pub fn bin_dir(&self) -> PathBuf {
        self.dir.join("bin")
    }

    pub fn logs_dir(&self) -> PathBuf {
        self.dir.join("logs")
    }

    /// One JSON line for each write by a service account of `localpool-system`.
    pub fn audit_log(&self) -> PathBuf {
        self.logs_dir().join("audit.log")
    }

    /// A program on this machine, set up to talk to this cluster and to no other.
    pub fn command(&self, program: &str) -> Command {
        let mut path = self.bin_dir().into_os_string();
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap_or_default());
        let mut command = Command::new(program);
        command.env("PATH", path).env("KUBECONFIG", self.kubeconfig());
        command.env("KUBECACHEDIR", self.cache_dir()).env("KUBERC", "off");
        // Without a kubeconfig, clients would fall back on localhost:8080 or on a pod's own cluster.
        command.env("KUBERNETES_MASTER", "down://no-sandbox-is-up");
        for name in ["KUBERNETES_SERVICE_HOST", "HELM_KUBEAPISERVER", "HELM_KUBECONTEXT"] {
            command.env_remove(name);
        }
        command
    }

    pub fn kubectl(&self) -> Command {
        self.command("kubectl")
    }

    /// The names of all nodes, running or stopped.
    pub fn nodes(&self) -> Result<Vec<String>> {
        Ok(Node::all(self)?.iter().map(Node::name).collect())
    }

    /// A command whose arguments, once added, run as root on a node.
    pub fn exec(&self, node: &str) -> Result<Command> {
        Node::named(self, node)?.exec()
    }

    /// Cuts a node's power: its processes, mounts and loop devices go, its files stay.
    pub fn stop_node(&self, node: &str) -> Result {
        Step::StopNode(Node::named(self, node)?.name()).run_as_root(self)
    }

    /// Returns when the node's kubelet is healthy.
    pub fn start_node(&self, node: &str) -> Result {
        Step::StartNode(Node::named(self, node)?.name()).run_as_root(self)
    }

    /// Kills the API server with SIGKILL.
    pub fn stop_apiserver(&self) -> Result {
        self.shape()?;
        Step::StopApiserver.run_as_root(self)
    }

    /// Returns when the API server is ready, at the same address as before.
    pub fn start_apiserver(&self) -> Result {
        self.shape()?;
        Step::StartApiserver.run_as_root(self)
    }

    /// Restarts kube-controller-manager and the scheduler. After repeated kills of the API server,
    /// their watches can back off for over a minute, and this ends that.
    pub fn restart_controllers(&self) -> Result {
        self.shape()?;
        Step::RestartControllers.run_as_root(self)
    }

    /// Imports a Docker or OCI image archive on every node.
    pub fn load(&self, archive: &Path) -> Result {
        File::open(archive).at(archive)?;
        Step::Load(archive.canonicalize().at(archive)?).run_as_root(self)
    }

    /// Unique to the directory, and stable, so that a cluster is found even if its files are gone.
    pub(crate) fn name(&self) -> String {
        let fnv1a = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        let hash = self.dir.as_os_str().as_bytes().iter().fold(0xcbf2_9ce4_8422_2325, fnv1a);
        format!("localpool-{hash:016x}")
    }

    /// Root's part: keys, etcd's data and the nodes' disks.
    pub(crate) fn cluster_dir(&self) -> PathBuf {
        self.dir.join("cluster")
    }

    /// What lives as long as one cluster and is written without root.
    pub(crate) fn state_dir(&self) -> PathBuf {
        self.dir.join("state")
    }

    /// The `TMPDIR` of tests that run as root.
    pub(crate) fn scratch_dir(&self) -> PathBuf {
        self.dir.join("tmp")
    }

    fn cache_dir(&self) -> PathBuf {
        self.state_dir().join("kubectl-cache")
    }

    pub(crate) fn shape(&self) -> Result<Shape> {
        let path = self.state_dir().join("shape.json");
        if !path.exists() {
            return Err(Error::NotUp(self.dir.clone()));
        }
        Ok(serde_json::from_str(&files::read(path)?)?)
    }

    pub(crate) fn set_shape(&self, shape: &Shape) -> Result {
        files::write(self.state_dir().join("shape.json"), serde_json::to_vec(shape)?)
    }
}

/// Resolves symlinks in as much of a path as exists, so that a directory has one name.
fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_has_one_name_however_it_is_reached_and_whether_or_not_it_exists() {
        let temp = tempfile::tempdir().unwrap();
        files::symlink(temp.path(), &temp.path().join("link")).unwrap();
        let name = |dir| Sandbox::at(temp.path().join(dir)).unwrap().name();

        let before = name("link/a/");
        files::make_dir(temp.path().join("a")).unwrap();

        assert_eq!(before, name("a"));
        assert_ne!(before, name("b"));
    }
}
