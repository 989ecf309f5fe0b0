//! PersistentVolumeClaims.

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimCondition},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use localpool_api::{Bytes, ClaimRecord, ClaimState, NodeName, Reason, names};
use serde::{Deserialize, Serialize};

use super::{
    annotations::{is_our_key, worth_recording},
    fields::{storage_bytes, variant},
    snapshot_api,
    string_map::StringMap,
};
use crate::model::{
    names::VolumeName,
    object::{Key, Kind, Meta, foreign_finalizer},
    paths::FILE_NAME_LIMIT,
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub meta: Meta,
    pub created: Timestamp,
    pub labels: StringMap,
    /// A bound claim keeps only localpool's annotations, the scheduler's, those that look like
    /// `volumeType`, and those for its record. An unbound one keeps all that a pathPattern could use.
    pub annotations: StringMap,
    /// A finalizer other than Kubernetes' own, which could hold up its deletion.
    pub foreign_finalizer: Option<String>,
    pub class: String,
    /// `storageClassName` is the empty text, which is not the same as leaving it out.
    pub has_empty_class: bool,
    /// It has the owner and the name of a generic ephemeral volume, which goes with its pod.
    pub is_ephemeral: bool,
    /// `spec.volumeName`.
    pub volume: Option<VolumeName>,
    pub binding: Binding,
    pub request: Bytes,
    pub capacity: Bytes,
    pub access_modes: Vec<String>,
    pub block: bool,
    pub has_selector: bool,
    pub has_attributes_class: bool,
    pub source: Option<Source>,
    /// Its data source, as `Kind/name`.
    pub source_name: Option<String>,
    /// The same, with the namespace that it names, or else the claim's own.
    pub source_key: Option<Box<Key>>,
    pub finalizers: Box<[Box<str>]>,
    pub conditions: Vec<PersistentVolumeClaimCondition>,
    pub allocated: Bytes,
    /// `status.allocatedResourceStatuses.storage`.
    pub resize_status: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Pending,
    Bound,
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Clone,
    Snapshot,
    Populator,
}

/// The tries to finish a resize by recreating pods, as the [`names::RESTART`] annotation has them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    /// The size that the tries were for.
    pub size: Bytes,
    pub tries: u32,
    /// When the latest try counts as failed.
    pub deadline: Time,
    /// The UIDs of the pods that it evicts; their replacements are left alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
    /// The UIDs of the workloads whose turn this claim holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<String>,
}

impl Claim {
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name)
    }

    /// The state and reason that the controller last wrote on it.
    pub fn mark(&self) -> Option<(ClaimState, Reason)> {
        variant(self.labels.get(names::STATE)).zip(variant(self.annotation(names::REASON)))
    }

    /// The value of an annotation that counts tries, or zero.
    pub fn count(&self, name: &str) -> u32 {
        self.annotation(name).and_then(|count| count.parse().ok()).unwrap_or(0)
    }

    pub fn selected_node(&self) -> Option<NodeName> {
        self.annotation(names::SELECTED_NODE).filter(|name| !name.is_empty()).map(NodeName::from)
    }

    pub fn restart(&self) -> Option<Restart> {
        serde_json::from_str(self.annotation(names::RESTART)?).ok()
    }

    /// Its capacity, if localpool has grown its volume past its request.
    pub fn grown_size(&self) -> Option<Bytes> {
        (self.allocated.min(self.capacity) > self.request).then_some(self.capacity)
    }

    /// The condition of this type, if it is true.
    pub fn condition(&self, type_: &str) -> Option<&PersistentVolumeClaimCondition> {
        self.conditions.iter().find(|found| found.type_ == type_ && found.status == "True")
    }

    pub fn is_held_for_clone(&self) -> bool {
        self.finalizers.iter().any(|it| **it == *names::CLONE_FINALIZER)
    }

    /// Whether localpool fills its volume from another claim or a snapshot.
    pub fn is_copied(&self) -> bool {
        matches!(self.source, Some(Source::Clone | Source::Snapshot))
    }

    /// Whether it was released automatically, and its pod has yet to be Ready. Other replicas have its
    /// data, so it does not wait for a person to deal with its old volume.
    pub fn is_released_replica(&self) -> bool {
        self.annotation(names::RELEASED_AT).is_some()
    }

    pub fn is_read_write_many(&self) -> bool {
        self.access_modes.iter().any(|mode| mode == "ReadWriteMany")
    }

    pub fn fs_resize_pending(&self) -> bool {
        self.condition("FileSystemResizePending").is_some()
    }

    /// The name of its PV, or of the one that provisioning would make.
    pub fn volume_name(&self) -> VolumeName {
        self.volume.clone().unwrap_or_else(|| format!("pvc-{}", self.meta.uid).into())
    }

    /// Whether its volume was, or will be, made for this very claim.
    pub fn has_own_volume(&self) -> bool {
        self.volume_name().as_str().strip_prefix("pvc-") == Some(&self.meta.uid)
    }

    /// Whether its present request is the one that localpool has set for its StatefulSet.
    pub fn is_sized_by_us(&self) -> bool {
        self.annotation(names::RAISED_TO).and_then(|size| size.parse().ok()) == Some(self.request)
    }

    /// Whether growing to its request has been refused.
    pub fn is_infeasible(&self) -> bool {
        self.resize_status.as_deref().is_some_and(|status| status.ends_with("Infeasible"))
    }

    /// The name of the pod that localpool starts to finish its resize, if it has no other.
    pub fn mount_pod_name(&self) -> String {
        format!("localpool-resize-{}", self.meta.uid)
    }

    /// What a copy's record keeps of its claim.
    pub fn record(&self) -> ClaimRecord {
        let labels = self.labels.iter().filter(|(key, _)| *key != names::STATE);
        ClaimRecord {
            namespace: self.meta.key.namespace.clone(),
            name: self.meta.key.name.clone(),
            uid: self.meta.uid.clone(),
            access_modes: self.access_modes.clone(),
            labels: labels.map(|(key, value)| (key.into(), value.into())).collect(),
            annotations: worth_recording(self.annotations.iter()),
            // Only its pod can tell.
            ephemeral: false,
            request: self.grown_size().map(|_| self.request),
        }
    }
}

impl From<PersistentVolumeClaim> for Claim {
    fn from(claim: PersistentVolumeClaim) -> Self {
        let meta = Meta::of(Kind::Claim, &claim.metadata);
        let finalizer = foreign_finalizer(&claim.metadata).map(String::from);
        let is_ephemeral = is_ephemeral(&claim.metadata);
        let (spec, status) = (claim.spec.unwrap_or_default(), claim.status.unwrap_or_default());
        let mut annotations = claim.metadata.annotations.unwrap_or_default();
        let legacy_class = annotations.remove("volume.beta.kubernetes.io/storage-class");
        // Only the message of a fault is read again, for the pool's status.
        if !variant(annotations.get(names::REASON)).is_some_and(Reason::is_fault) {
            annotations.remove(names::MESSAGE);
        }
        let recorded = worth_recording(annotations.iter().map(|(key, value)| (&**key, &**value)));
        annotations.retain(|key, value| {
            (spec.volume_name.is_none() && value.len() <= FILE_NAME_LIMIT)
                || recorded.contains_key(key)
                || is_our_key(key)
                || key == names::SELECTED_NODE
                || resembles_type_key(key)
        });
        let namespace = spec.data_source_ref.as_ref().and_then(|it| it.namespace.clone());
        let namespace = namespace.filter(|it| !it.is_empty()).unwrap_or(meta.key.namespace.clone());
        let reference = (spec.data_source_ref.map(|it| (it.api_group, it.kind, it.name)))
            .or(spec.data_source.map(|it| (it.api_group, it.kind, it.name)));
        let source_name = reference.as_ref().map(|(_, kind, name)| format!("{kind}/{name}"));
        let source_key = reference.as_ref().map(|(_, _, name)| Box::new(Key::new(namespace, name)));
        let source = reference.map(|(group, kind, _)| {
            match (group.as_deref().unwrap_or_default(), kind.as_str()) {
                ("", _) => Source::Clone,
                (snapshot_api::GROUP, "VolumeSnapshot") => Source::Snapshot,
                _ => Source::Populator,
            }
        });
        Self {
            meta,
            created: claim.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            labels: claim.metadata.labels.unwrap_or_default().into(),
            annotations: annotations.into(),
            foreign_finalizer: finalizer,
            is_ephemeral,
            has_empty_class: spec.storage_class_name.as_deref() == Some(""),
            class: legacy_class.or(spec.storage_class_name).unwrap_or_default(),
            volume: spec.volume_name.filter(|name| !name.is_empty()).map(VolumeName::from),
            binding: match status.phase.as_deref() {
                Some("Bound") => Binding::Bound,
                Some("Lost") => Binding::Lost,
                _ => Binding::Pending,
            },
            request: storage_bytes(
                spec.resources.and_then(|resources| resources.requests).as_ref(),
            ),
            capacity: storage_bytes(status.capacity.as_ref()),
            access_modes: spec.access_modes.unwrap_or_default(),
            block: spec.volume_mode.as_deref() == Some("Block"),
            has_selector: spec.selector.is_some_and(|selector| selector != Default::default()),
            has_attributes_class: spec.volume_attributes_class_name.is_some_and(|n| !n.is_empty()),
            source,
            source_name,
            source_key,
            finalizers: claim.metadata.finalizers.into_iter().flatten().map(Into::into).collect(),
            conditions: status.conditions.unwrap_or_default(),
            allocated: storage_bytes(status.allocated_resources.as_ref()),
            resize_status: status.allocated_resource_statuses.and_then(|mut s| s.remove("storage")),
        }
    }
}

/// Kubernetes names such a claim `POD-VOLUME`. A StatefulSet that is being scaled down also makes a
/// pod the owner of its claim, and that one is named `TEMPLATE-POD`.
fn is_ephemeral(metadata: &ObjectMeta) -> bool {
    let name = metadata.name.as_deref().unwrap_or_default();
    metadata.owner_references.iter().flatten().any(|owner| {
        (owner.kind.as_str(), owner.controller) == ("Pod", Some(true))
            && name.starts_with(&format!("{}-", owner.name))
            && !name.ends_with(&format!("-{}", owner.name))
    })
}

/// Whether an annotation key is one of the two type keys, or a likely slip for one.
pub(crate) fn resembles_type_key(key: &str) -> bool {
    let name = match key.split_once('/') {
        None => key,
        Some((names::DRIVER, name)) if key != names::VOLUME_TYPE_FROM => name,
        Some(_) => return false,
    };
    let letters = name.replace(['-', '_', '.'], "").to_ascii_lowercase();
    matches!(letters.trim_end_matches('s'), "volumetype" | "defaultvolumetype")
}
