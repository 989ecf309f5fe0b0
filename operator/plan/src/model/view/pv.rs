//! PersistentVolumes.

use k8s_openapi::api::core::v1::{
    NodeSelector, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec,
};
use localpool_api::{
    Bytes, ClaimRecord, MovedCopy, NodeName, ReclaimPolicy, VolumeRecord, VolumeType, names,
};
use serde::{Deserialize, Serialize};

use super::{
    claim::Claim,
    fields::{storage_bytes, variant},
};
use crate::model::{
    names::{CopyName, VolumeName},
    object::{Key, Kind, Meta},
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Pv {
    pub meta: Meta,
    pub name: VolumeName,
    pub created: Timestamp,
    pub finalizers: Vec<String>,
    pub phase: PvPhase,
    pub reclaim_policy: ReclaimPolicy,
    pub capacity: Bytes,
    /// Its claimRef. The UID is empty in a PV that waits for a claim of that name.
    pub claim: ClaimRecord,
    /// The copy that it names, if the PV is localpool's.
    pub ours: Option<Box<ActiveCopy>>,
    /// The claim that `release` has saved here, as JSON.
    pub saved_claim: Option<String>,
    /// The copy that `restore --replace` gives its claim in place of this volume.
    pub replaced_by: Option<CopyName>,
    /// When its node was first seen to be lost, if its claim is to be released for that.
    pub node_lost_at: Option<Timestamp>,
    /// While the controller releases its claim: the UID of the replica's owner.
    pub releasing: Option<Box<str>>,
    /// Whether another provisioner made its directory.
    pub adopted: bool,
    /// Kept for other drivers' PVs only.
    pub node_affinity: Option<NodeSelector>,
    /// Set while it names the target of a move that is not committed.
    pub uncommitted: Option<Box<Uncommitted>>,
    /// The copy that it names.
    pub copy: CopyName,
}

/// The value of a PV's [`names::UNCOMMITTED`] annotation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Uncommitted {
    pub pool_move: String,
    /// The copy that is still the volume.
    pub source: MovedCopy,
}

/// Where a PV says that its volume's data is.
#[derive(Clone, Debug, PartialEq)]
pub struct ActiveCopy {
    pub node: NodeName,
    pub record: VolumeRecord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PvPhase {
    Unbound,
    Bound,
    Released,
}

impl Pv {
    /// The name of the copy that it names.
    pub fn copy_name(&self) -> CopyName {
        self.copy.clone()
    }

    /// Whether it names this copy, and no move that could yet be cancelled has made it do so.
    pub fn is_committed_to(&self, copy: &CopyName) -> bool {
        self.ours.is_some() && self.copy == *copy && self.uncommitted.is_none()
    }

    /// Whether `restore --replace` has begun to take it from its claim, and has not finished.
    pub fn is_being_replaced(&self) -> bool {
        self.replaced_by.is_some() && self.saved_claim.is_some()
    }

    /// An annotation of the claim that `release` has saved here.
    pub fn saved_annotation(&self, name: &str) -> Option<String> {
        let saved: serde_json::Value = serde_json::from_str(self.saved_claim.as_deref()?).ok()?;
        saved["metadata"]["annotations"][name].as_str().map(String::from)
    }

    /// The size of that claim: its request, or what its volume had grown to.
    pub fn saved_size(&self) -> Option<Bytes> {
        let saved: PersistentVolumeClaim =
            serde_json::from_str(self.saved_claim.as_deref()?).ok()?;
        let saved = Claim::from(saved);
        let grown = saved.annotation(names::GROWN_TO).and_then(|size| size.parse().ok());
        grown.max(Some(saved.request))
    }

    pub fn has_our_finalizer(&self) -> bool {
        self.finalizers.iter().any(|held| held == names::FINALIZER)
    }

    /// A finalizer whose owner's work would be cut short if the PV were removed by force.
    pub fn foreign_finalizer(&self) -> Option<&str> {
        let known = ["kubernetes.io/pv-protection", names::FINALIZER];
        self.finalizers.iter().map(String::as_str).find(|held| !known.contains(held))
    }

    pub fn claim_key(&self) -> Key {
        Key::new(&self.claim.namespace, &self.claim.name)
    }

    /// Whether Kubernetes says that its data is to go.
    pub fn is_deletable(&self) -> bool {
        self.phase == PvPhase::Released && self.reclaim_policy == ReclaimPolicy::Delete
    }

    /// Whether its claim is gone, and its data is to stay.
    pub fn is_retained(&self) -> bool {
        self.phase == PvPhase::Released && !self.is_deletable()
    }
}

impl From<PersistentVolume> for Pv {
    fn from(pv: PersistentVolume) -> Self {
        let ours = read_pv(&pv).map(Box::new);
        let spec = pv.spec.unwrap_or_default();
        let meta = Meta::of(Kind::Pv, &pv.metadata);
        let mut annotations = pv.metadata.annotations.unwrap_or_default();
        let name = VolumeName::from(meta.name());
        // Anybody's PV may have been made from the YAML of another, so only its own copies count.
        let copy = (annotations.remove(names::COPY).map(CopyName::from))
            .filter(|copy| ours.is_some() && copy.volume() == name)
            .unwrap_or_else(|| name.first_copy());
        let claim = read_claim_ref(&spec);
        // The mark lapses if somebody binds the PV again by hand.
        let replaced_by = annotations.get(names::REPLACED_BY).and_then(|mark| {
            mark.split_once('/').filter(|(_, uid)| *uid == claim.uid).map(|(copy, _)| copy.into())
        });
        Self {
            name,
            meta,
            created: pv.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            adopted: annotations.contains_key(names::ADOPTED_FROM) && copy.epoch() == 0,
            // A mark that cannot be read still says that the move is not committed.
            uncommitted: (annotations.get(names::UNCOMMITTED).filter(|_| ours.is_some()))
                .map(|text| serde_json::from_str(text).unwrap_or_default()),
            copy,
            saved_claim: annotations.remove(names::REPLACEMENT),
            node_lost_at: annotations.get(names::NODE_LOST_AT).and_then(|time| time.parse().ok()),
            releasing: annotations.remove(names::RELEASING).map(Into::into),
            replaced_by,
            finalizers: pv.metadata.finalizers.unwrap_or_default(),
            phase: match pv.status.and_then(|status| status.phase).as_deref() {
                Some("Bound") => PvPhase::Bound,
                Some("Released" | "Failed") => PvPhase::Released,
                _ => PvPhase::Unbound,
            },
            reclaim_policy: match spec.persistent_volume_reclaim_policy.as_deref() {
                Some("Delete") => ReclaimPolicy::Delete,
                _ => ReclaimPolicy::Retain,
            },
            capacity: storage_bytes(spec.capacity.as_ref()),
            claim,
            node_affinity: spec.node_affinity.and_then(|a| a.required).filter(|_| ours.is_none()),
            ours,
        }
    }
}

/// Reads back what `objects::persistent_volume` wrote. `None` for any other PV.
pub fn read_pv(pv: &PersistentVolume) -> Option<ActiveCopy> {
    let (spec, annotations) = (pv.spec.as_ref()?, pv.metadata.annotations.as_ref()?);
    let note = |name: &str| annotations.get(name).cloned();
    note(names::PROVISIONED_BY).filter(|provisioner| provisioner == names::DRIVER)?;
    let record = VolumeRecord {
        pool: pv.metadata.labels.as_ref()?.get(names::POOL)?.clone(),
        path: note(names::PATH)?,
        disk: note(names::DISK)?,
        directory: note(names::DIRECTORY)?,
        backend: variant(annotations.get(names::BACKEND))?,
        fs_type: variant(spec.csi.as_ref().and_then(|csi| csi.fs_type.as_ref())),
        size: spec.capacity.as_ref()?.get("storage")?.0.parse().ok()?,
        volume_type: match (&spec.csi, &spec.local) {
            (Some(_), _) => VolumeType::Csi,
            (_, Some(_)) => VolumeType::Local,
            _ => VolumeType::HostPath,
        },
        volume_type_from: variant(annotations.get(names::VOLUME_TYPE_FROM)).unwrap_or_default(),
        storage_class: spec.storage_class_name.clone().unwrap_or_default(),
        mount_options: spec.mount_options.clone().unwrap_or_default(),
        claim: read_claim_ref(spec),
        ..VolumeRecord::default()
    };
    Some(ActiveCopy { node: note(names::NODE_NAME)?.into(), record })
}

fn read_claim_ref(spec: &PersistentVolumeSpec) -> ClaimRecord {
    let reference = spec.claim_ref.clone().unwrap_or_default();
    ClaimRecord {
        namespace: reference.namespace.unwrap_or_default(),
        name: reference.name.unwrap_or_default(),
        uid: reference.uid.unwrap_or_default(),
        access_modes: spec.access_modes.clone().unwrap_or_default(),
        ..ClaimRecord::default()
    }
}
