//! A volume as a PersistentVolume, and back. The PV says enough to rebuild its PoolVolume.

use k8s_openapi::{
    api::core::v1::{
        CSIPersistentVolumeSource, HostPathVolumeSource, LocalVolumeSource, NodeSelector,
        NodeSelectorRequirement, NodeSelectorTerm, ObjectReference, PersistentVolume,
        PersistentVolumeSpec, VolumeNodeAffinity,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use localpool_api::{ClaimRecord, NodeName, ReclaimPolicy, VolumeRecord, VolumeType, names};

use super::{map, named};
use crate::view::variant;

/// The PV of a volume. With an empty claim UID it binds to whichever claim has that name.
pub fn persistent_volume(
    name: &str,
    node: &NodeName,
    volume: &VolumeRecord,
    reclaim_policy: ReclaimPolicy,
) -> PersistentVolume {
    let metadata = ObjectMeta {
        labels: map([(names::NODE, node.label()), (names::POOL, volume.pool.clone())]),
        annotations: map([
            (names::PROVISIONED_BY, names::DRIVER.to_owned()),
            (names::VERSION, localpool_api::VERSION.to_owned()),
            (names::VOLUME_TYPE_FROM, volume.volume_type_from.to_string()),
            (names::NODE_NAME, node.to_string()),
            (names::PATH, volume.path.clone()),
            (names::DIRECTORY, volume.directory.clone()),
            (names::DISK, volume.disk.clone()),
            (names::BACKEND, volume.backend.to_string()),
        ]),
        finalizers: Some(vec![names::FINALIZER.into()]),
        ..named(name)
    };
    let on_node = NodeSelectorTerm {
        match_expressions: Some(vec![NodeSelectorRequirement {
            key: names::NODE.into(),
            operator: "In".into(),
            values: Some(vec![node.label()]),
        }]),
        match_fields: None,
    };
    let mut spec = PersistentVolumeSpec {
        access_modes: Some(volume.claim.access_modes.clone()),
        capacity: Some([("storage".into(), volume.size.quantity())].into()),
        claim_ref: Some(ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("PersistentVolumeClaim".into()),
            namespace: Some(volume.claim.namespace.clone()),
            name: Some(volume.claim.name.clone()),
            uid: Some(volume.claim.uid.clone()).filter(|uid| !uid.is_empty()),
            ..ObjectReference::default()
        }),
        mount_options: Some(volume.mount_options.clone()).filter(|options| !options.is_empty()),
        node_affinity: Some(VolumeNodeAffinity {
            required: Some(NodeSelector { node_selector_terms: vec![on_node] }),
        }),
        persistent_volume_reclaim_policy: Some(reclaim_policy.to_string()),
        storage_class_name: Some(volume.storage_class.clone()),
        volume_mode: Some(if volume.is_block() { "Block" } else { "Filesystem" }.into()),
        ..PersistentVolumeSpec::default()
    };
    let path = volume.location();
    match volume.volume_type {
        VolumeType::Csi => {
            spec.csi = Some(CSIPersistentVolumeSource {
                driver: names::DRIVER.into(),
                volume_handle: name.into(),
                fs_type: volume.fs_type.map(|fs_type| fs_type.to_string()),
                ..CSIPersistentVolumeSource::default()
            });
        }
        VolumeType::Local => spec.local = Some(LocalVolumeSource { path, fs_type: None }),
        // DirectoryOrCreate would start a pod on an empty stand-in when the disk is away.
        VolumeType::HostPath => {
            spec.host_path = Some(HostPathVolumeSource { path, type_: Some("Directory".into()) });
        }
    }
    PersistentVolume { metadata, spec: Some(spec), status: None }
}

/// The node and volume of a PV that [`persistent_volume`] made.
pub fn read_pv(pv: &PersistentVolume) -> Option<(NodeName, VolumeRecord)> {
    let (spec, annotations) = (pv.spec.as_ref()?, pv.metadata.annotations.as_ref()?);
    let note = |name: &str| annotations.get(name).cloned();
    note(names::PROVISIONED_BY).filter(|provisioner| provisioner == names::DRIVER)?;
    let volume = VolumeRecord {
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
    Some((note(names::NODE_NAME)?.into(), volume))
}

pub(crate) fn read_claim_ref(spec: &PersistentVolumeSpec) -> ClaimRecord {
    let reference = spec.claim_ref.clone().unwrap_or_default();
    ClaimRecord {
        namespace: reference.namespace.unwrap_or_default(),
        name: reference.name.unwrap_or_default(),
        uid: reference.uid.unwrap_or_default(),
        access_modes: spec.access_modes.clone().unwrap_or_default(),
        ..ClaimRecord::default()
    }
}
