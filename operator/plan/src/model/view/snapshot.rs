//! VolumeSnapshots, their contents and their classes.

use k8s_openapi::jiff::Timestamp;
use localpool_api::names;

use super::snapshot_api::{self as api, ContentStatus};
use crate::model::{
    names::VolumeName,
    object::{Key, Kind, Meta},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub meta: Meta,
    pub created: Timestamp,
    /// The claim that it is to be taken of.
    pub claim: Option<String>,
    /// The content that it names instead, if it is pre-provisioned.
    pub wanted_content: Option<String>,
    /// The content that snapshot-controller has bound it to.
    pub content: Option<String>,
    pub is_ready: bool,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub meta: Meta,
    pub created: Timestamp,
    pub finalizers: Vec<String>,
    /// The snapshot that it names, or will name once that is taken. `None` for another driver's.
    pub handle: Option<VolumeName>,
    /// The volume to take it of. `None` if it is pre-provisioned.
    pub volume: Option<VolumeName>,
    /// Its VolumeSnapshot, whose UID is empty until the two are bound.
    pub snapshot: Key,
    pub snapshot_uid: String,
    /// Whether its deletionPolicy is Delete.
    pub deletes: bool,
    pub is_being_created: bool,
    /// Whether it is being deleted, and its VolumeSnapshot no longer needs it.
    pub is_released: bool,
    pub status: ContentStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SnapshotClass {
    pub meta: Meta,
    pub is_our_default: bool,
}

impl Content {
    /// Whether its snapshot has yet to be taken. Once it has had a handle, none is ever taken again.
    pub fn awaits_snapshot(&self) -> bool {
        self.volume.is_some() && self.status.snapshot_handle.is_none()
    }

    /// Whether it says that this snapshot is to be erased.
    pub fn asks_to_erase(&self, handle: &VolumeName) -> bool {
        self.is_released && self.deletes && self.handle.as_ref() == Some(handle)
    }
}

impl From<api::VolumeSnapshot> for Snapshot {
    fn from(object: api::VolumeSnapshot) -> Self {
        let status = object.status.unwrap_or_default();
        Self {
            meta: Meta::of(Kind::Snapshot, &object.metadata),
            created: object.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            claim: object.spec.source.persistent_volume_claim_name,
            wanted_content: object.spec.source.volume_snapshot_content_name,
            content: status.bound_volume_snapshot_content_name,
            is_ready: status.ready_to_use == Some(true),
            error: status.error.and_then(|error| error.message),
        }
    }
}

impl From<api::VolumeSnapshotContent> for Content {
    fn from(
        api::VolumeSnapshotContent { metadata, spec, status }: api::VolumeSnapshotContent,
    ) -> Self {
        let (meta, status) = (Meta::of(Kind::Content, &metadata), status.unwrap_or_default());
        let has =
            |name: &str| metadata.annotations.as_ref().is_some_and(|all| all.contains_key(name));
        let reference = spec.volume_snapshot_ref;
        let snapshot_uid = reference.uid.unwrap_or_default();
        let handle = (spec.source.snapshot_handle.or(status.snapshot_handle.clone()))
            .or_else(|| (!snapshot_uid.is_empty()).then(|| format!("snapshot-{snapshot_uid}")));
        Self {
            created: metadata.creation_timestamp.clone().map(|time| time.0).unwrap_or_default(),
            finalizers: metadata.finalizers.clone().unwrap_or_default(),
            handle: handle.filter(|_| spec.driver == names::DRIVER).map(Into::into),
            volume: spec.source.volume_handle.map(Into::into),
            snapshot: Key::new(
                reference.namespace.unwrap_or_default(),
                reference.name.unwrap_or_default(),
            ),
            deletes: spec.deletion_policy == "Delete",
            is_being_created: has(api::BEING_CREATED),
            is_released: meta.terminating && (has(api::BEING_DELETED) || snapshot_uid.is_empty()),
            snapshot_uid,
            status,
            meta,
        }
    }
}

impl From<api::VolumeSnapshotClass> for SnapshotClass {
    fn from(object: api::VolumeSnapshotClass) -> Self {
        let default =
            object.metadata.annotations.as_ref().and_then(|all| all.get(api::DEFAULT_CLASS));
        Self {
            meta: Meta::of(Kind::SnapshotClass, &object.metadata),
            is_our_default: object.driver == names::DRIVER
                && default.is_some_and(|it| it == "true"),
        }
    }
}
