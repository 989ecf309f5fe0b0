//! The handle through which commands and tests use a sandbox's running cluster.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::build::{postgres, restic};
use crate::cluster::node::{self, Node};
use crate::host::error::{At, Result};
use crate::state::{SandboxDir, Step};

/// One sandbox. Whatever needs root goes through sudo unless the caller is root.
#[derive(Debug, Clone)]
pub struct Sandbox {
    pub(crate) dir: SandboxDir,
}

impl Sandbox {
    /// The sandbox in `$LOCALPOOL_SANDBOX_DIR`, or else in `target/sandbox`.
    pub fn from_env() -> Result<Self> {
        Ok(Self { dir: SandboxDir::from_env()? })
    }

    /// The sandbox in `dir`, which need not exist yet.
    pub fn at(dir: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { dir: SandboxDir::at(dir)? })
    }

    /// The directory that holds all of the sandbox's files.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// An administrator's kubeconfig, with the server on loopback.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.kubeconfig()
    }

    /// The directory with `kubectl`, `kubectl-localpool` and `helm`.
    pub fn bin_dir(&self) -> PathBuf {
        self.dir.bin_dir()
    }

    /// The directory with the logs of the control plane and the nodes.
    pub fn logs_dir(&self) -> PathBuf {
        self.dir.logs_dir()
    }

    /// The API server's audit log: a JSON line for each write by the operator's service accounts.
    pub fn audit_log(&self) -> PathBuf {
        self.dir.audit_log()
    }

    /// The file in which the end-to-end tests note each panic, on one line.
    pub fn failure_log(&self) -> PathBuf {
        self.logs_dir().join("failures.txt")
    }

    /// Returns a command that runs `program` on the host, with an environment that points
    /// Kubernetes clients at this cluster and at no other.
    pub fn command(&self, program: &str) -> Command {
        let mut path = self.bin_dir().into_os_string();
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap_or_default());
        let mut command = Command::new(program);
        command.env("PATH", path).env("KUBECONFIG", self.kubeconfig());
        command.env("KUBECACHEDIR", self.dir.kubectl_cache_dir()).env("KUBERC", "off");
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
        Ok(Node::all(&self.dir)?.iter().map(Node::name).collect())
    }

    /// Returns a command that runs as root on a node. The caller appends the program and its
    /// arguments.
    pub fn exec(&self, node: &str) -> Result<Command> {
        Node::named(&self.dir, node)?.exec()
    }

    /// Stops a node as a power failure would. Its processes, mounts and loop devices go, and its
    /// files stay.
    pub fn stop_node(&self, node: &str) -> Result {
        Step::StopNode(Node::named(&self.dir, node)?.name()).run_as_root(&self.dir)
    }

    /// Boots a node, and waits until its kubelet is healthy.
    pub fn start_node(&self, node: &str) -> Result {
        Step::StartNode(Node::named(&self.dir, node)?.name()).run_as_root(&self.dir)
    }

    /// Kills the API server with SIGKILL.
    pub fn stop_apiserver(&self) -> Result {
        self.dir.spec()?;
        Step::StopApiserver.run_as_root(&self.dir)
    }

    /// Starts the API server at the same address as before, and waits until it is ready.
    pub fn start_apiserver(&self) -> Result {
        self.dir.spec()?;
        Step::StartApiserver.run_as_root(&self.dir)
    }

    /// Restarts kube-controller-manager and the scheduler. After repeated kills of the API server,
    /// their watches can back off for over a minute, and this ends that.
    pub fn restart_controllers(&self) -> Result {
        self.dir.spec()?;
        Step::RestartControllers.run_as_root(&self.dir)
    }

    /// Imports a Docker or OCI image archive on every node.
    pub fn load(&self, archive: &Path) -> Result {
        File::open(archive).at(archive)?;
        Step::Load(archive.canonicalize().at(archive)?).run_as_root(&self.dir)
    }

    /// Makes the image `postgres:sandbox`, and imports it on these nodes only, since it is large.
    pub fn load_postgres(&self, nodes: &[&str]) -> Result {
        self.load_on(nodes, postgres::write_image)
    }

    /// The same for `restic:sandbox`.
    pub fn load_restic(&self, nodes: &[&str]) -> Result {
        self.load_on(nodes, restic::write_image)
    }

    fn load_on(&self, nodes: &[&str], write_image: fn(&Path) -> Result) -> Result {
        let nodes = nodes.iter().map(|name| Node::named(&self.dir, name));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        let dir = tempfile::tempdir().at(std::env::temp_dir())?;
        let archive = dir.path().join("image.tar");
        write_image(&archive)?;
        node::load(&nodes, &archive)
    }
}
