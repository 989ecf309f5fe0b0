//! What an administrator does on a node.

use localpool_sandbox::Run;
use serde_json::{Value, json};

use super::api::*;
use crate::harness::wait::{eventually, until};

pub const NODES: [&str; 3] = ["node1", "node2", "node3"];

/// Runs a shell script as root on a node, and returns its stdout.
pub fn try_on(node: &str, script: &str) -> Result<String, String> {
    let output = SANDBOX.exec(node).and_then(|mut it| it.args(["sh", "-ec", script]).run());
    output.map(|text| text.trim_end().to_owned()).map_err(|error| error.to_string())
}

/// Like [`try_on`], but panics if the script fails.
#[track_caller]
pub fn on(node: &str, script: &str) -> String {
    try_on(node, script).unwrap_or_else(|error| panic!("on {node}: {error}"))
}

pub fn exists(node: &str, path: &str) -> bool {
    on(node, &format!("if test -e '{path}'; then echo yes; fi")) == "yes"
}

/// Removes directories on a node. It retries, because the agent's probe can create a file in one
/// while `rm` runs.
#[track_caller]
pub fn remove_trees(node: &str, paths: &str) {
    let script = format!("rm -rf {paths}");
    drop(until("the directories to be removed", || try_on(node, &script), Result::is_ok));
}

/// Runs `find` on a node. It retries, because `find` fails if the agent removes a directory under it.
#[track_caller]
pub fn find_files(node: &str, arguments: &str) -> Vec<String> {
    let script = format!("find {arguments}");
    let found = until("`find` to succeed", || try_on(node, &script), Result::is_ok).unwrap();
    found.lines().map(Into::into).collect()
}

/// Lists a directory on a node. localpool's records are left out, since their directory is hidden.
pub fn volumes_in(node: &str, path: &str) -> Vec<String> {
    on(node, &format!("ls '{path}'")).lines().map(Into::into).collect()
}

/// The loop devices whose files' names contain `part`.
pub fn loop_devices(node: &str, part: &str) -> Vec<String> {
    let table = on(node, "losetup --list --noheadings --output NAME,DIO,BACK-FILE");
    table.lines().filter(|line| line.contains(part)).map(Into::into).collect()
}

/// A loop-mounted filesystem on a node. It is in /etc/fstab, so the node mounts it again when it
/// boots.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Disk {
    pub node: String,
    pub path: String,
}

impl Disk {
    pub fn new(node: &str, path: &str, filesystem: &str, size: &str) -> Self {
        let disk = Self { node: node.into(), path: path.into() };
        disk.format(filesystem, size);
        on(node, &format!("mkdir -p {path}; echo '{path}.img {path} auto loop 0 0' >>/etc/fstab"));
        disk.mount();
        disk
    }

    pub fn format(&self, filesystem: &str, size: &str) {
        let image = format!("{}.img", self.path);
        let script = format!("truncate -s {size} {image}; mkfs.{filesystem} -q {image}");
        on(&self.node, &format!("rm -f {image}; {script}"));
    }

    /// Returns the path of the disk's backing file on the host. It can be read while the node is
    /// stopped.
    pub fn image_on_host(&self) -> String {
        let root = SANDBOX.dir().join("cluster/nodes").join(&self.node);
        format!("{}{}.img", root.display(), self.path)
    }

    pub fn mount(&self) {
        on(&self.node, &format!("mount {}", self.path));
    }

    pub fn unmount(&self) {
        // Retry, because the agent's probe can keep the disk busy for an instant.
        eventually("the disk to unmount", || try_on(&self.node, &self.umount_script()).is_ok());
    }

    /// Freezes the filesystem, so that every write blocks until [`Self::thaw`].
    pub fn freeze(&self) {
        on(&self.node, &format!("mountpoint -q {0}; fsfreeze --freeze {0}", self.path));
    }

    /// Unfreezes the filesystem, if it is frozen.
    pub fn thaw(&self) {
        drop(try_on(&self.node, &format!("mountpoint -q {0}; fsfreeze --unfreeze {0}", self.path)));
    }

    /// Shuts down an XFS filesystem, as a failed device would. Every call then fails until it is
    /// mounted again.
    pub fn shut_down(&self) {
        on(&self.node, &format!("mountpoint -q {0}; xfs_io -x -c shutdown {0}", self.path));
    }

    pub fn remount(&self, options: &str) {
        let script = format!("mountpoint -q {0}; mount -o remount,{options} {0}", self.path);
        // Retry, because the agent's probe can have a file open for writing for an instant.
        until("the disk to be remounted", || try_on(&self.node, &script), Result::is_ok).unwrap();
    }

    fn umount_script(&self) -> String {
        // Read /proc/mounts, because `mountpoint` reports a filesystem that has shut down as not
        // mounted.
        format!("if grep -q ' {0} ' /proc/mounts; then umount {0}; fi", self.path)
    }

    pub fn remove(&self) {
        self.unmount();
        on(&self.node, &format!("sed -i '\\| {0} |d' /etc/fstab", self.path));
        remove_trees(&self.node, &format!("{0} {0}.img", self.path));
    }
}

/// Puts a node under `DiskPressure` until it is dropped. Meanwhile kubelet evicts pods and removes
/// images.
pub struct DiskPressure(&'static str);

impl DiskPressure {
    pub fn on(node: &'static str) -> Self {
        let pressure = Self(node);
        pressure.set_threshold("99.9%", true);
        pressure
    }

    fn set_threshold(&self, available: &str, is_crossed: bool) {
        let edit = format!(r#"s/nodefs.available: "[^"]*"/nodefs.available: "{available}"/"#);
        on(self.0, &format!("sed -i '{edit}' /etc/sandbox/kubelet.yaml"));
        // The node's init script restarts kubelet, which then reads the new threshold.
        on(self.0, "kill $(grep -lsx kubelet /proc/[0-9]*/comm | cut -d/ -f3)");
        eventually("the node's condition and taint", || {
            let node = NODE.all().get(self.0);
            let is_tainted = node["spec"]["taints"].to_string().contains("disk-pressure");
            [is(&node, "DiskPressure"), is_tainted] == [is_crossed; 2]
        });
    }
}

impl Drop for DiskPressure {
    fn drop(&mut self) {
        self.set_threshold("0%", false);
        for image in ["pause.tar", "busybox.tar"] {
            SANDBOX.load(&SANDBOX.dir().join("cluster/images").join(image)).unwrap();
        }
    }
}

pub fn set_node_spec(node: &str, spec: Value) {
    NODE.all().patch(node, json!({"spec": spec}));
}

/// Adds an extended resource to a node's capacity. Use a name that no other test requests.
pub fn add_extended_resource(node: &str, resource: &str, units: u32) {
    let amount = json!({resource: units.to_string()});
    let status = json!({"status": {"capacity": amount, "allocatable": amount}});
    NODE.all().patch(&format!("{node}/status"), status);
}

/// Returns the PID of the `controller` or the `agent`, in the node's PID namespace.
pub fn pid_of(component: &str, node: &str) -> Option<u32> {
    let search = format!("grep -lszx {component} /proc/[0-9]*/cmdline | cut -d/ -f3");
    let script = format!(
        "for id in $({search}); do grep -qsx localpool /proc/$id/comm && echo $id; done; true"
    );
    try_on(node, &script).ok()?.lines().next()?.parse().ok()
}
