//! A node: kubelet and containerd with their own root directory, cgroup and namespaces.

mod boot;
mod disk;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

pub use self::boot::boot;
use super::cgroup::Cgroup;
use super::daemon::Daemon;
use super::{loop_devices, mounts, network, relay};
use crate::error::{At, Error, Result};
use crate::process::{Run, SYSTEM_PATH, root_env};
use crate::sandbox::Sandbox;
use crate::step::Step;
use crate::{files, image};

/// Where a node finds kubelet, containerd and their helpers.
const BIN: &str = "/run/sandbox/bin";
/// With this capability ext4 grows while mounted, and a test would depend on the machine.
const DROP_SYS_RESOURCE: [&str; 2] = ["setpriv", "--bounding-set=-sys_resource"];
const INIT: &str = "catatonit";
/// In cgroup v2 a node's own processes cannot sit beside the cgroups of its containers.
const SYSTEM_CGROUP: &str = "system";

pub struct Node<'a> {
    sandbox: &'a Sandbox,
    number: u8,
}

impl<'a> Node<'a> {
    pub fn all(sandbox: &'a Sandbox) -> Result<Vec<Self>> {
        Ok((1..=sandbox.shape()?.nodes).map(|number| Self { sandbox, number }).collect())
    }

    pub fn named(sandbox: &'a Sandbox, name: &str) -> Result<Self> {
        let nodes = Self::all(sandbox)?;
        let known = nodes.iter().map(Self::name).collect::<Vec<_>>().join(", ");
        let found = nodes.into_iter().find(|node| node.name() == name);
        found.ok_or_else(|| Error::UnknownNode { name: name.into(), known })
    }

    pub fn name(&self) -> String {
        format!("node{}", self.number)
    }

    pub fn exec(&self) -> Result<Command> {
        let init =
            init_pid(&self.daemon().cgroup).ok_or_else(|| Error::NodeStopped(self.name()))?;
        let mut command = root_env();
        command.args(["nsenter", "--all", &format!("--target={init}")]).args(DROP_SYS_RESOURCE);
        command.args(["env", "-i", "HOME=/root", &format!("PATH={BIN}:{SYSTEM_PATH}")]);
        Ok(command)
    }

    pub fn stop(&self) -> Result {
        power_off(&self.daemon().cgroup, &self.root())
    }

    fn root(&self) -> PathBuf {
        disks_dir(self.sandbox).join(self.name())
    }

    fn daemon(&self) -> Daemon<'a> {
        Daemon::new(self.sandbox, &self.name())
    }

    fn start(&self, base_images: &[PathBuf]) -> Result {
        let daemon = self.daemon();
        if init_pid(&daemon.cgroup).is_none() {
            self.stop()?;
            disk::prepare(self)?;
            self.power_on(&daemon)?;
        }
        let succeeds = |words: &[&str]| self.exec().and_then(|mut on| on.args(words).run()).is_ok();
        let name = self.name();
        daemon.wait_for(&format!("containerd on {name}"), || {
            succeeds(&["test", "-S", "/run/containerd/containerd.sock"])
        })?;
        let imported = self.root().join("var/lib/containerd/base-images-imported");
        if !imported.exists() {
            base_images.iter().try_for_each(|archive| self.import(archive))?;
            files::write(imported, "")?;
        }
        daemon.wait_for(&format!("kubelet on {name}"), || {
            succeeds(&["curl", "--fail", "--max-time", "5", "http://127.0.0.1:10248/healthz"])
        })
    }

    fn power_on(&self, daemon: &Daemon) -> Result {
        daemon.cgroup.create()?;
        daemon.cgroup.child(SYSTEM_CGROUP).create()?;
        // The cgroup namespace comes first, to be rooted at the node's cgroup and not below it.
        let mut command = Command::new("unshare");
        command.arg("--cgroup");
        command.args(Step::Enter(format!("{}/{SYSTEM_CGROUP}", self.name())).words(self.sandbox)?);
        command.args(["unshare", "--mount", "--uts", "--ipc", "--net", "--pid", "--kill-child"]);
        let network = relay::network_namespace(self.sandbox)?;
        command.args(Step::Boot { node: self.name(), network }.words(self.sandbox)?);
        daemon.start(&command, Stdio::null())
    }

    fn import(&self, archive: &Path) -> Result {
        let mut ctr = self.exec()?;
        ctr.args(["ctr", "--namespace=k8s.io", "images", "import", "-"]);
        ctr.stdin(File::open(archive).at(archive)?).run().map(drop)
    }

    fn address(&self) -> String {
        network::node_address(self.number)
    }
}

/// Starts those of `nodes` that are stopped, and waits for their kubelets.
pub fn start(nodes: &[Node]) -> Result {
    let Some(first) = nodes.first() else { return Ok(()) };
    let base_images = image::base_images(&first.sandbox.cluster_dir().join("images"))?;
    in_parallel(nodes, |node| node.start(&base_images))
}

pub fn load(nodes: &[Node], archive: &Path) -> Result {
    in_parallel(nodes, |node| node.import(archive))
}

/// Goes by the disks, since a crash may have left nodes without a record of the cluster's shape.
pub fn stop_all(sandbox: &Sandbox) -> Result {
    let cgroup = Cgroup::of(sandbox);
    in_parallel(&files::subdirectories(&disks_dir(sandbox)), |root| {
        power_off(&cgroup.child(&root.file_name().unwrap_or_default().to_string_lossy()), root)
    })
}

fn power_off(cgroup: &Cgroup, root: &Path) -> Result {
    let init = init_pid(cgroup);
    if let Some(init) = init {
        mounts::thaw_private_disks(init);
    }
    let attached = init.map(loop_devices::on_private_mounts).transpose()?;
    // Init goes first and takes the rest at once, so that nothing gets to react to a death.
    cgroup.child(SYSTEM_CGROUP).destroy()?;
    cgroup.destroy()?;
    loop_devices::detach_within(root, attached.unwrap_or_default())
}

fn disks_dir(sandbox: &Sandbox) -> PathBuf {
    sandbox.cluster_dir().join("nodes")
}

/// Present once the node has booted into its own root, and not before.
fn init_pid(node: &Cgroup) -> Option<i32> {
    let is_init =
        |pid: &i32| files::read(format!("/proc/{pid}/comm")).is_ok_and(|it| it.trim() == INIT);
    node.child(SYSTEM_CGROUP).pids().into_iter().find(is_init)
}

fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) -> Result + Sync) -> Result {
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
