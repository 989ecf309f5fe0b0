//! What volumes can leave behind on a node.

use super::node::{Disk, find_files, on};

impl Disk {
    /// Lists every directory, image and record of a volume on this disk, in use or in the trash.
    pub fn volume_files(&self) -> Vec<String> {
        let outside_records = "! -path '*/.localpool' ! -path '*/.localpool/*' ! -name lost+found";
        let search = format!("{} -mindepth 1 -name '*pvc-*' -o {outside_records}", self.path);
        find_files(&self.node, &search).iter().map(|file| format!("{}:{file}", self.node)).collect()
    }
}

/// The mounts that kubelet has for csi volumes.
pub fn csi_mounts(node: &str) -> Vec<String> {
    let table = on(node, "grep -e kubernetes.io~csi -e kubernetes.io/csi /proc/mounts || true");
    table.lines().map(|mount| format!("{node}: {mount}")).collect()
}
