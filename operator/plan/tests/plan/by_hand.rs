//! A world that is put together object by object, for tables about volumes with several copies.

use k8s_openapi::api::core::v1 as core;
use localpool_api::{
    Bytes, Cause, CopyPlace, Intent, LocalStoragePool, MovedCopy, Outgoing, OutgoingStep, Phase,
    PoolNode, PoolVolume, PoolVolumeSpec, PoolVolumeStatus, Reason, ReclaimPolicy, Stray,
    StrayKind, VERSION, VolumeRecord, names,
};
use localpool_plan::{
    effect::objects::persistent_volume,
    model::{CopyName, Object, Uncommitted, World},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::objects::{self, NAMESPACE, POOL};

/// A copy, as `name@node:path`. Its claim has its volume's name, and it has 4 GiB.
pub fn at(text: &str) -> MovedCopy {
    let (name, place) = text.split_once('@').unwrap();
    let (node, path) = place.split_once(':').unwrap();
    let mut volume = VolumeRecord {
        pool: POOL.into(),
        path: path.into(),
        disk: place.into(),
        directory: name.into(),
        size: Bytes::gib(4),
        ..VolumeRecord::default()
    };
    let claim = CopyName::from(name).volume().to_string();
    (volume.claim.namespace, volume.claim.uid) = (NAMESPACE.into(), claim.clone());
    volume.claim.name = claim;
    MovedCopy { name: name.into(), node: node.into(), volume }
}

/// node1 and node2, each with the paths /a and /b on disks of 10 GiB.
pub struct Built(pub World);

impl Built {
    pub fn new() -> Self {
        let mut built = Self(World::default());
        built.put::<LocalStoragePool>(objects::pool(json!({})));
        for node in ["node1", "node2"] {
            built.put::<core::Node>(objects::node(node));
            let each = |make: &dyn Fn(&str) -> Value| ["/a", "/b"].map(make);
            let wanted = each(&|path| {
                json!({
                    "path": path, "pool": POOL, "config": POOL, "backend": "Directory",
                    "overcommitPercent": 100, "reserved": "0", "requireMountPoint": false, "cordon": false,
                })
            });
            let found = each(&|path| {
                let pools = json!([{"pool": POOL, "used": "0"}]);
                json!({"path": path, "disk": format!("{node}:{path}"), "filesystem": path, "pools": pools})
            });
            let disks = each(
                &|id| json!({"id": id, "total": "10Gi", "usable": "10Gi", "holdsKubelet": false}),
            );
            built.put::<PoolNode>(json!({
                "metadata": {"name": node},
                "spec": {"paths": wanted},
                "status": {
                    "observedGeneration": 0, "version": VERSION, "paths": found, "filesystems": disks,
                    "transfer": {"address": "", "publicKey": ""},
                },
            }));
        }
        built
    }

    pub fn put<K: DeserializeOwned + Into<Object>>(&mut self, object: Value) -> &mut Self {
        self.0.put(serde_json::from_value::<K>(object).unwrap());
        self
    }

    pub fn edit_node(&mut self, node: &str, edit: impl FnOnce(&mut PoolNode)) -> &mut Self {
        let view = self.0.pool_node(&node.into()).unwrap();
        let mut object = PoolNode::new(node, view.spec.clone());
        object.status = view.status.clone();
        edit(&mut object);
        self.0.put(object);
        self
    }

    pub fn not_ready(&mut self, node: &str) -> &mut Self {
        let mut object = objects::node(node);
        object["status"]["conditions"][0]["status"] = json!("Unknown");
        self.put::<core::Node>(object)
    }

    pub fn stray(
        &mut self,
        copy: &str,
        kind: StrayKind,
        successor: Option<CopyPlace>,
    ) -> &mut Self {
        let MovedCopy { name, node, volume } = at(copy);
        let expires = (kind == StrayKind::Trash).then(|| json!("2100-01-01T00:00:00Z"));
        let expires = expires.map(|it| serde_json::from_value(it).unwrap());
        let stray = Stray { name, kind, expires, volume, superseded_by: successor };
        self.edit_node(node.as_str(), |it| it.status.as_mut().unwrap().strays.push(stray))
    }

    pub fn orphan(&mut self, copy: &str) -> &mut Self {
        self.stray(copy, StrayKind::Orphan, None)
    }

    pub fn set_aside(&mut self, copy: &str, successor: &str) -> &mut Self {
        self.stray(copy, StrayKind::Orphan, Some(at(successor).place()))
    }

    pub fn trashed_by_move(&mut self, copy: &str, successor: &str) -> &mut Self {
        self.stray(copy, StrayKind::Trash, Some(at(successor).place()))
    }

    pub fn pool_volume(&mut self, copy: &str, phase: Phase, fault: Option<Reason>) -> &mut Self {
        let MovedCopy { name, node, volume } = at(copy);
        let intent = if phase == Phase::Filling { Intent::Fill } else { Intent::Keep };
        let (size, fault) = (volume.size, fault.map(|reason| Cause::new(reason, "a fault")));
        let mut object =
            PoolVolume::new(&name, PoolVolumeSpec { node, volume, intent, ..Default::default() });
        object.status = Some(PoolVolumeStatus { phase, size, fault, ..Default::default() });
        self.0.put(object);
        self
    }

    /// A PV that names the copy, and has no claim.
    pub fn released(&mut self, copy: &str) -> &mut Self {
        self.put::<core::PersistentVolume>(pv(copy, "Released"))
    }

    /// A PV that names the copy, and its claim.
    pub fn bound(&mut self, copy: &str) -> &mut Self {
        let name = at(copy).volume.claim.name;
        let mut claim = objects::claim(&name, 4);
        (claim["metadata"]["uid"], claim["spec"]["volumeName"]) = (json!(name), json!(name));
        claim["status"] = json!({"phase": "Bound", "capacity": {"storage": "4Gi"}});
        self.put::<core::PersistentVolumeClaim>(claim);
        self.put::<core::PersistentVolume>(pv(copy, "Bound"))
    }

    pub fn in_use(&mut self, copy: &str) -> &mut Self {
        self.bound(copy).pool_volume(copy, Phase::Ready, None)
    }

    pub fn lost(&mut self, copy: &str, reason: Reason) -> &mut Self {
        self.bound(copy).pool_volume(copy, Phase::Unavailable, Some(reason))
    }

    /// A move whose PV names the target, and is not committed.
    pub fn switching(&mut self, source: &str, target: &str) -> &mut Self {
        self.in_use(source).pool_volume(target, Phase::Filling, None);
        let mark = Uncommitted { pool_move: "move-1".into(), source: at(source) };
        let mut marked = pv(target, "Bound");
        marked["metadata"]["annotations"][names::UNCOMMITTED] = json!(json!(mark).to_string());
        self.put::<core::PersistentVolume>(marked)
    }

    /// A move that has deleted the source's PV, and has yet to create the target's.
    pub fn between_pvs(&mut self, source: &str, target: &str) -> &mut Self {
        let MovedCopy { name, node, volume } = at(source);
        let outgoing = Some(Outgoing {
            pool_move: "move-1".into(),
            to: at(target).place(),
            step: OutgoingStep::SetAside,
        });
        let spec = PoolVolumeSpec { node, volume, outgoing, ..Default::default() };
        self.0.put(PoolVolume::new(&name, spec));
        self.pool_volume(target, Phase::Filling, None)
    }

    pub fn running(&mut self, mut pod: Value, node: &str) -> &mut Self {
        (pod["spec"]["nodeName"], pod["status"]) = (json!(node), json!({"phase": "Running"}));
        self.put::<core::Pod>(pod)
    }
}

fn pv(copy: &str, phase: &str) -> Value {
    let MovedCopy { name, node, volume } = at(copy);
    let mut pv = json!(persistent_volume(&name.into(), &node, &volume, ReclaimPolicy::Retain));
    pv["status"] = json!({"phase": phase});
    pv
}
