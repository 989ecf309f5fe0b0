//! The run's disks, pools and classes.

use crate::harness::*;

/// Directory volumes with a trash, on every disk.
pub const DIRECTORY: &str = "chaos";
/// A class of that pool with a path pattern.
pub const PATTERN: &str = "chaos-pattern";
/// ext4 images, whose growth recreates their pods. They are on the first disks only.
pub const EXT4: &str = "chaos-ext4";
/// XFS images, which grow under their pods, on every disk. Only probes use them.
pub const XFS: &str = "chaos-xfs";
const PATH_PATTERN: &str = "{{ .PVC.Namespace }}/{{ .PVC.Name }}";
/// A writer's volume that is over a quarter full grows by itself, up to this.
pub const GROWTH_LIMIT_MIB: u64 = 48;

/// Which of a node's two disks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    First,
    /// No writer has an image here, so the kernel lets it be remounted read-only.
    Second,
}

impl Slot {
    pub const BOTH: [Self; 2] = [Self::First, Self::Second];

    pub fn other(self) -> Self {
        match self {
            Self::First => Self::Second,
            Self::Second => Self::First,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::First => "first",
            Self::Second => "second",
        }
    }

    /// The class that is like `class`, and uses only this disk of each node.
    pub fn class_like(self, class: &str) -> String {
        format!("{class}-{}", self.name())
    }
}

pub struct Storage {
    disks: Vec<(Slot, Disk)>,
}

impl Storage {
    pub fn serve(case: &Case) -> Self {
        let of_node =
            |node| Slot::BOTH.map(|slot| (slot, case.disk(node, slot.name(), "xfs", "2G")));
        let storage = Self { disks: NODES.into_iter().flat_map(of_node).collect() };
        // A slot has the same path on every node.
        let path = |slot| &storage.disk(NODES[0], slot).path;

        let resize =
            json!({"auto": {"threshold": "25%", "limit": format!("{GROWTH_LIMIT_MIB}Mi")}});
        let pools = [
            (DIRECTORY, &Slot::BOTH[..], json!({"trashRetention": "5s", "resize": resize})),
            (EXT4, &[Slot::First], json!({"backend": "Image", "fsType": "ext4", "resize": resize})),
            (XFS, &Slot::BOTH, json!({"backend": "Image", "fsType": "xfs"})),
        ];
        for (pool, slots, spec) in pools {
            let paths: Vec<_> = slots.iter().map(|slot| json!({"path": path(*slot)})).collect();
            case.apply(object(POOL, pool).spec(spec));
            case.config(pool, json!({"pool": pool, "paths": paths}));
        }
        let with_pattern = json!({"pool": DIRECTORY, "pathPattern": PATH_PATTERN});
        case.apply(class(PATTERN, with_pattern.clone()));
        for slot in Slot::BOTH {
            for (like, parameters) in [(PATTERN, &with_pattern), (XFS, &json!({"pool": XFS}))] {
                let parameters = parameters.clone().with(json!({"nodePath": path(slot)}));
                case.apply(class(&slot.class_like(like), parameters));
            }
        }
        for pool in [DIRECTORY, EXT4, XFS] {
            case.wait(POOL, pool, |pool| is(pool, "Ready") && pool["status"]["nodes"] == "3/3");
        }
        storage
    }

    pub fn disk(&self, node: &str, slot: Slot) -> &Disk {
        &self.disks.iter().find(|(at, disk)| *at == slot && disk.node == node).unwrap().1
    }

    /// The paths of a node's disks, which are the same on every node.
    pub fn paths(&self) -> [&str; 2] {
        Slot::BOTH.map(|slot| self.disk(NODES[0], slot).path.as_str())
    }

    /// What the volumes of the claims with these UIDs have left on the nodes.
    pub fn leaks(&self, claims: &[String]) -> Vec<String> {
        let on_disks = self.disks.iter().flat_map(|(_, disk)| disk.volume_files());
        let mounts = NODES.into_iter().flat_map(csi_mounts);
        let mut devices = loop_devices(NODES[0], "");
        devices.retain(|device| claims.iter().any(|uid| device.contains(uid)));
        on_disks.chain(mounts).chain(devices).collect()
    }
}

/// The disks of every copy of a volume. While it moves, its pod may use another than its PV names.
pub fn disks_of_copies(pv: &Value) -> Vec<Disk> {
    let mut copies = POOL_VOLUME.all().list();
    copies.retain(|copy| name_of(copy).starts_with(name_of(pv)));
    let disk = |copy: &Value| Disk {
        node: text(&copy["spec"]["node"]).into(),
        path: text(&copy["spec"]["volume"]["path"]).into(),
    };
    copies.iter().map(disk).chain([disk_of(pv)]).collect()
}

pub fn claim_of(pv: &Value) -> &str {
    text(&pv["spec"]["claimRef"]["name"])
}

/// The name of the copy that a PV names.
pub fn copy_of(pv: &Value) -> &str {
    Some(annotation(pv, names::COPY)).filter(|it| !it.is_empty()).unwrap_or(name_of(pv))
}

pub fn disk_of(pv: &Value) -> Disk {
    Disk { node: node_of(pv).into(), path: annotation(pv, names::PATH).into() }
}
