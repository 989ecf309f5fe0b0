//! What an administrator does on a node.

use localpool_sandbox::Run;
use serde_json::{Value, json};

use super::api::*;
use crate::harness::wait::{eventually, until};

pub const NODES: [&str; 3] = ["node1", "node2", "node3"];

pub fn try_on(node: &str, script: &str) -> Result<String, String> {
    let output = SANDBOX.exec(node).and_then(|mut it| it.args(["sh", "-ec", script]).run());
    output.map(|text| text.trim_end().to_owned()).map_err(|error| error.to_string())
}

#[track_caller]
pub fn on(node: &str, script: &str) -> String {
    try_on(node, script).unwrap_or_else(|error| panic!("on {node}: {error}"))
}

pub fn exists(node: &str, path: &str) -> bool {
    on(node, &format!("if test -e '{path}'; then echo yes; fi")) == "yes"
}

/// Removes directories that an agent may be serving. Its probe can make a file there while `rm` runs.
#[track_caller]
pub fn remove_trees(node: &str, paths: &str) {
    let script = format!("rm -rf {paths}");
    drop(until("the directories to be removed", || try_on(node, &script), Result::is_ok));
}

/// What a path holds besides localpool's records.
pub fn volumes_in(node: &str, path: &str) -> Vec<String> {
    on(node, &format!("ls '{path}'")).lines().map(Into::into).collect()
}

/// The loop devices whose files' names contain `part`.
pub fn loop_devices(node: &str, part: &str) -> Vec<String> {
    let table = on(node, "losetup --list --noheadings --output NAME,DIO,BACK-FILE");
    table.lines().filter(|line| line.contains(part)).map(Into::into).collect()
}

/// A filesystem of its own, which the node mounts again when it boots.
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

    /// Its file as the tests see it, also while the node is off.
    pub fn image_on_host(&self) -> String {
        let root = SANDBOX.dir().join("cluster/nodes").join(&self.node);
        format!("{}{}.img", root.display(), self.path)
    }

    pub fn mount(&self) {
        on(&self.node, &format!("mount {}", self.path));
    }

    pub fn unmount(&self) {
        // The agent's probe holds the disk for an instant.
        eventually("the disk to unmount", || try_on(&self.node, &self.umount_script()).is_ok());
    }

    /// Every write to it waits until it is thawed.
    pub fn freeze(&self) {
        on(&self.node, &format!("mountpoint -q {0}; fsfreeze --freeze {0}", self.path));
    }

    /// Does nothing to a disk that is not frozen.
    pub fn thaw(&self) {
        drop(try_on(&self.node, &format!("mountpoint -q {0}; fsfreeze --unfreeze {0}", self.path)));
    }

    /// As when its device fails: an XFS answers every call with an error until it is mounted again.
    pub fn shut_down(&self) {
        on(&self.node, &format!("mountpoint -q {0}; xfs_io -x -c shutdown {0}", self.path));
    }

    pub fn remount(&self, options: &str) {
        let script = format!("mountpoint -q {0}; mount -o remount,{options} {0}", self.path);
        // The agent's probe has a file open for writing for an instant.
        until("the disk to be remounted", || try_on(&self.node, &script), Result::is_ok).unwrap();
    }

    fn umount_script(&self) -> String {
        // `mountpoint` would take the error of a disk that has shut down for a no.
        format!("if grep -q ' {0} ' /proc/mounts; then umount {0}; fi", self.path)
    }

    pub fn remove(&self) {
        self.unmount();
        on(&self.node, &format!("sed -i '\\| {0} |d' /etc/fstab", self.path));
        remove_trees(&self.node, &format!("{0} {0}.img", self.path));
    }
}

/// For as long as this lives, kubelet finds its disk too full, evicts pods and removes images.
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
        // The node starts it again.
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

/// Gives a node units of a made-up resource, which no other test competes for.
pub fn offer_resource(node: &str, resource: &str, units: u32) {
    let amount = json!({resource: units.to_string()});
    let status = json!({"status": {"capacity": amount, "allocatable": amount}});
    NODE.all().patch(&format!("{node}/status"), status);
}

/// The ID, on that node, of the `controller` or the `agent`.
pub fn process_of(component: &str, node: &str) -> Option<u32> {
    let search = format!("grep -lszx {component} /proc/[0-9]*/cmdline | cut -d/ -f3");
    let script = format!(
        "for id in $({search}); do grep -qsx localpool /proc/$id/comm && echo $id; done; true"
    );
    try_on(node, &script).ok()?.lines().next()?.parse().ok()
}
