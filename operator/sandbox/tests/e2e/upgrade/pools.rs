//! A pool for each backend that the sandbox's kernel can run, each on a disk of one node.

use crate::harness::*;

pub const DIRECTORY: &str = "upgraded-directory";
pub const BTRFS: &str = "upgraded-btrfs";
pub const XFS: &str = "upgraded-xfs";
pub const EXT4: &str = "upgraded-ext4";
/// A class of the Directory pool.
pub const PATTERN: &str = "upgraded-pattern";
/// What its pattern gives for the claim `directory-pattern`.
pub const PATTERNED: &str = "upgraded/directory-pattern";

/// One pool has none, so that old volumes are deleted both ways.
pub fn has_trash(class: &str) -> bool {
    class != XFS
}

pub struct Pools {
    disks: [Disk; 3],
}

impl Pools {
    pub fn serve(case: &Case) -> Self {
        let for_directories = case.disk("node1", "directories", "ext4", "1G");
        let for_subvolumes = case.disk("node2", "subvolumes", "btrfs", "1G");
        let for_images = case.disk("node3", "images", "xfs", "2G");
        on("node2", &format!("btrfs quota enable {}", for_subvolumes.path));

        let pools = [
            (DIRECTORY, &for_directories, json!({"backend": "Directory"})),
            (BTRFS, &for_subvolumes, json!({"backend": "Btrfs"})),
            (XFS, &for_images, json!({"backend": "Image", "fsType": "xfs"})),
            (EXT4, &for_images, json!({"backend": "Image", "fsType": "ext4"})),
        ];
        for (pool, Disk { node, path }, spec) in &pools {
            let trash = json!({"trashRetention": if has_trash(pool) { "1d" } else { "0s" }});
            case.apply(object(POOL, pool).spec(spec.clone()).spec(trash));
            case.config(pool, json!({"pool": pool, "nodeName": node, "paths": [{"path": path}]}));
        }
        let pattern = "{{ .PVC.Namespace }}/{{ .PVC.Name }}";
        case.apply(class(PATTERN, json!({"pool": DIRECTORY, "pathPattern": pattern})));
        for (pool, ..) in pools {
            case.wait(POOL, pool, |pool| is(pool, "Ready"));
        }
        Self { disks: [for_directories, for_subvolumes, for_images] }
    }

    /// What volumes have left on the nodes.
    pub fn leaks(&self) -> Vec<String> {
        let on_disks = self.disks.iter().flat_map(Disk::volume_files);
        let mounts = NODES.into_iter().flat_map(csi_mounts);
        let devices = self.disks.iter().flat_map(|Disk { node, path }| {
            // With the slash, this is an image on the disk and not the disk's own file.
            loop_devices(node, &format!("{path}/"))
        });
        on_disks.chain(mounts).chain(devices).collect()
    }
}
