//! A model of the API server: versions, UIDs, preconditions, finalizers and watches.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use k8s_openapi::api::{
    apps::v1 as apps, core::v1 as core, policy::v1 as policy, storage::v1 as storage,
};
use localpool_api::{LocalStoragePool, NodePathConfig, PoolNode, PoolVolume};
use localpool_plan::model::{Event, Key, Kind, Object, Target, Timestamp, World, snapshot_api};
use serde::Deserialize;
use serde_json::{Value, json};

pub const PVC_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub const PV_PROTECTION: &str = "kubernetes.io/pv-protection";
/// Stands for a pod's grace period, which kubelet ends. It is a finalizer of Kubernetes' own, so that
/// the planners do not take it for another controller's.
const GRACE_PERIOD: &str = "batch.kubernetes.io/job-tracking";

#[derive(Debug, PartialEq)]
pub enum Refusal {
    NotFound,
    Conflict,
    Forbidden,
    /// With the message of the ResourceQuota.
    OverQuota(String),
    /// The write would change an immutable field.
    Invalid,
    /// A disruption budget does not allow the eviction.
    TooManyRequests,
    /// No answer came. The write may yet be applied.
    Timeout,
}

pub struct Backup(BTreeMap<(Kind, Key), Value>);

pub type Outcome = Result<(), Refusal>;
pub type WatchEvent = (Key, Option<Rc<Object>>);

#[derive(Default)]
pub struct Api {
    objects: BTreeMap<(Kind, Key), Value>,
    /// Every change so far. A watcher is a position in one of these.
    log: BTreeMap<Kind, Vec<WatchEvent>>,
    /// The objects as they are now.
    pub truth: World,
    pub events: Vec<Event>,
    pub writes: u64,
    /// The claims and pods, by name, that admission keeps the controller from creating or raising.
    pub forbidden: BTreeSet<String>,
    /// A ResourceQuota's `requests.storage`. Only automatic growth is asked about it, and as if its
    /// own count were far behind.
    pub storage_quota: Option<&'static str>,
    /// How often admission has refused.
    pub refusals: u64,
    /// The UIDs of the objects that a dry run has passed.
    pub recreatable: BTreeSet<String>,
    /// The UIDs of the pods that were removed without waiting for their kubelet.
    pub force_deleted: BTreeSet<String>,
    pub now: Timestamp,
    /// Prints each write.
    pub verbose: bool,
    /// Stands for `storageCapacity: false` in the CSIDriver.
    pub scheduler_ignores_capacity: bool,
}

fn project(kind: Kind, object: &Value) -> Object {
    macro_rules! by_kind {
        ($($kind:ident: $type_:ty),+) => {
            match kind {
                $(Kind::$kind => <$type_>::deserialize(object).unwrap().into(),)+
            }
        };
    }
    by_kind!(
        Pool: LocalStoragePool, Config: NodePathConfig, PoolNode: PoolNode, PoolVolume: PoolVolume,
        Class: storage::StorageClass, Capacity: storage::CSIStorageCapacity, Node: core::Node,
        Claim: core::PersistentVolumeClaim, Pv: core::PersistentVolume, Pod: core::Pod,
        StatefulSet: apps::StatefulSet, Budget: policy::PodDisruptionBudget,
        Move: localpool_api::VolumeMove, PoolMove: localpool_api::PoolMove,
        Snapshot: snapshot_api::VolumeSnapshot, Content: snapshot_api::VolumeSnapshotContent,
        SnapshotClass: snapshot_api::VolumeSnapshotClass
    )
}

fn add_finalizer(object: &mut Value, name: &str) {
    let mut finalizers = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    if !finalizers.contains(&json!(name)) {
        finalizers.push(json!(name));
        object["metadata"]["finalizers"] = finalizers.into();
    }
}

impl Api {
    pub fn get(&self, target: &Target) -> Result<&Value, Refusal> {
        let object =
            self.objects.get(&(target.kind, target.key.clone())).ok_or(Refusal::NotFound)?;
        let meets = |field: &str, wanted: &Option<String>| {
            wanted.as_ref().is_none_or(|wanted| object["metadata"][field] == **wanted)
        };
        let holds = meets("uid", &target.uid) && meets("resourceVersion", &target.version);
        holds.then_some(object).ok_or(Refusal::Conflict)
    }

    /// Every version of every object of a kind so far, the oldest first.
    pub fn history(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.log.get(&kind).into_iter().flatten().filter_map(|(_, object)| object.as_deref())
    }

    /// The object as the controller or the plugin would decode it.
    pub fn view(&self, kind: Kind, key: &Key) -> Option<Object> {
        let (_, latest) = self.log.get(&kind)?.iter().rfind(|(changed, _)| changed == key)?;
        latest.as_deref().cloned()
    }

    pub fn admit(&mut self, name: &str) -> Outcome {
        let is_forbidden = self.forbidden.contains(name);
        self.refusals += u64::from(is_forbidden);
        if is_forbidden { Err(Refusal::Forbidden) } else { Ok(()) }
    }

    pub fn create(&mut self, kind: Kind, mut object: Value) -> Outcome {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        let key = Key::new(text("namespace"), text("name"));
        if self.objects.contains_key(&(kind, key.clone())) {
            return Err(Refusal::Conflict);
        }
        let uid = format!("u{}", self.writes);
        let fresh = json!({"uid": uid, "generation": 1, "creationTimestamp": self.now.to_string()});
        json_patch::merge(&mut object["metadata"], &fresh);
        match kind {
            Kind::Claim => add_finalizer(&mut object, PVC_PROTECTION),
            Kind::Pv => add_finalizer(&mut object, PV_PROTECTION),
            _ => {}
        }
        self.store(kind, key, Some(object));
        Ok(())
    }

    pub fn update(&mut self, target: &Target, change: impl FnOnce(&mut Value)) -> Outcome {
        let before = self.get(target)?;
        let mut object = before.clone();
        change(&mut object);
        if object == *before {
            return Ok(());
        }
        let volume = &before["spec"]["volumeName"];
        if target.kind == Kind::Claim
            && !volume.is_null()
            && *volume != object["spec"]["volumeName"]
        {
            return Err(Refusal::Invalid);
        }
        let is_edited = object["spec"] != before["spec"];
        let metadata = &mut object["metadata"];
        metadata["generation"] =
            json!(metadata["generation"].as_u64().unwrap() + u64::from(is_edited));
        let is_held = metadata["finalizers"].as_array().is_some_and(|held| !held.is_empty());
        let is_gone = !metadata["deletionTimestamp"].is_null() && !is_held;
        self.store(target.kind, target.key.clone(), (!is_gone).then_some(object));
        Ok(())
    }

    pub fn merge(&mut self, target: &Target, patch: &Value) -> Outcome {
        self.update(target, |object| json_patch::merge(object, patch))
    }

    pub fn delete(&mut self, target: &Target) -> Outcome {
        let now = json!(self.now.to_string());
        self.update(target, |object| {
            if target.kind == Kind::Pod && !object["spec"]["nodeName"].is_null() {
                object["metadata"]["finalizers"] = json!([GRACE_PERIOD]);
            }
            object["metadata"].as_object_mut().unwrap().entry("deletionTimestamp").or_insert(now);
        })
    }

    /// Patches an object without validation, to set up a case that would take many steps.
    pub fn overwrite(&mut self, target: &Target, patch: &Value) {
        let mut object = self.get(target).unwrap().clone();
        json_patch::merge(&mut object, patch);
        self.store(target.kind, target.key.clone(), Some(object));
    }

    /// Removes an object whatever holds it.
    pub fn force(&mut self, target: &Target) {
        self.store(target.kind, target.key.clone(), None);
    }

    /// A backup of etcd.
    pub fn backup(&self) -> Backup {
        Backup(self.objects.clone())
    }

    /// Brings every object back as it was. Versions go on rising, as Kubernetes asks of a restore.
    pub fn restore(&mut self, Backup(objects): &Backup) {
        let later = self.objects.keys().filter(|it| !objects.contains_key(it));
        for (kind, key) in later.cloned().collect::<Vec<_>>() {
            self.store(kind, key, None);
        }
        for ((kind, key), object) in objects {
            self.store(*kind, key.clone(), Some(object.clone()));
        }
    }

    fn store(&mut self, kind: Kind, key: Key, object: Option<Value>) {
        self.writes += 1;
        if self.verbose {
            println!("  {kind:?} {key} = {}", object.as_ref().unwrap_or_default());
        }
        let Some(mut object) = object else {
            self.objects.remove(&(kind, key.clone()));
            self.truth.remove(kind, key.clone());
            return self.log.entry(kind).or_default().push((key, None));
        };
        object["metadata"]["resourceVersion"] = json!(self.writes.to_string());
        let view = project(kind, &object);
        self.objects.insert((kind, key.clone()), object);
        self.truth.put(view.clone());
        self.log.entry(kind).or_default().push((key, Some(Rc::new(view))));
    }
}

/// How far somebody's cache has followed each kind.
#[derive(Default)]
pub struct Watch(BTreeMap<Kind, usize>);

impl Watch {
    /// Up to `limit` further changes. Only each object's last is seen, as after a fresh list.
    pub fn advance(&mut self, api: &Api, kind: Kind, limit: usize) -> Vec<WatchEvent> {
        let (log, position) = (api.log.get(&kind), self.0.entry(kind).or_default());
        let unseen = log.map_or(&[][..], |log| &log[*position..]);
        let taken = &unseen[..limit.min(unseen.len())];
        if taken.is_empty() {
            return Vec::new();
        }
        *position += taken.len();
        taken.iter().cloned().collect::<BTreeMap<_, _>>().into_iter().collect()
    }
}
