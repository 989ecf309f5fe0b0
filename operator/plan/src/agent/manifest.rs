//! The agent's part of a copy's record, and its conversion to and from the disk's format.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use localpool_api::{
    Backend, ClaimRecord, CopyPlace, DirectoryAccess, FsType, Mode, SnapshotRecord, TypeSource,
    VolumeRecord, VolumeType,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::manifest_format as format;

/// What it takes to rebuild a copy's PV and claim without the cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub volume: VolumeRecord,
    /// Its PV was deleted on purpose, so it holds up no new claim of the same name.
    pub released: bool,
}

/// A manifest lacks a field, or has a value that this release does not know.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error(transparent)]
    Shape(#[from] serde_json::Error),
    #[error(transparent)]
    Size(#[from] localpool_api::QuantityError),
    #[error(transparent)]
    Retention(#[from] localpool_api::SpanError),
    #[error(transparent)]
    Mode(#[from] std::num::ParseIntError),
}

impl Manifest {
    pub fn decode(stored: &Value) -> Result<Self, ManifestError> {
        let format::Manifest { volume, released, .. } = format::Manifest::deserialize(stored)?;
        let (access, claim) = (volume.access, volume.claim);
        let volume = VolumeRecord {
            pool: volume.pool,
            path: volume.path,
            disk: volume.disk,
            directory: volume.directory,
            backend: volume.backend.into(),
            fs_type: volume.fs_type.map(Into::into),
            size: volume.size.parse()?,
            access: DirectoryAccess {
                mode: Mode(u32::from_str_radix(&access.mode, 8)?),
                uid: access.uid,
                gid: access.gid,
            },
            volume_type: volume.volume_type.into(),
            volume_type_from: volume.volume_type_from.into(),
            storage_class: volume.storage_class,
            mount_options: volume.mount_options,
            claim: ClaimRecord {
                namespace: claim.namespace,
                name: claim.name,
                uid: claim.uid,
                access_modes: claim.access_modes,
                labels: claim.labels,
                annotations: claim.annotations,
                ephemeral: claim.ephemeral,
                request: claim.request.map(|text| text.parse()).transpose()?,
            },
            pv_uid: volume.pv_uid,
            trash_retention: volume.trash_retention.map(|text| text.parse()).transpose()?,
            snapshot: volume.snapshot.map(decode_snapshot).transpose()?,
        };
        Ok(Self { volume, released })
    }

    /// Encodes the manifest of a new record.
    pub fn encode(&self) -> Value {
        self.encode_keeping(format::Manifest::default())
    }

    /// Encodes the manifest that is to replace `stored`, with the fields that a later release put there.
    pub fn encode_over(&self, stored: &Value) -> Result<Value, ManifestError> {
        Ok(self.encode_keeping(format::Manifest::deserialize(stored)?))
    }

    /// Takes only the unknown fields from `old`.
    fn encode_keeping(&self, old: format::Manifest) -> Value {
        let volume = self.volume.clone();
        let (access, claim) = (volume.access, volume.claim);
        let volume = format::Volume {
            pool: volume.pool,
            path: volume.path,
            disk: volume.disk,
            directory: volume.directory,
            backend: volume.backend.into(),
            fs_type: volume.fs_type.map(Into::into),
            size: volume.size.into(),
            access: format::Access {
                mode: format!("{:04o}", access.mode.0),
                uid: access.uid,
                gid: access.gid,
                unknown: old.volume.access.unknown,
            },
            volume_type: volume.volume_type.into(),
            volume_type_from: volume.volume_type_from.into(),
            storage_class: volume.storage_class,
            mount_options: volume.mount_options,
            claim: format::Claim {
                namespace: claim.namespace,
                name: claim.name,
                uid: claim.uid,
                access_modes: claim.access_modes,
                labels: claim.labels,
                annotations: claim.annotations,
                ephemeral: claim.ephemeral,
                request: claim.request.map(Into::into),
                unknown: old.volume.claim.unknown,
            },
            pv_uid: volume.pv_uid,
            trash_retention: volume.trash_retention.map(Into::into),
            snapshot: volume.snapshot.map(|snapshot| format::Snapshot {
                name: snapshot.name,
                restore_size: snapshot.restore_size.into(),
                requested: snapshot.requested.into(),
                taken: snapshot.taken.map(|time| time.0.as_second()),
                unknown: old.volume.snapshot.unwrap_or_default().unknown,
            }),
            unknown: old.volume.unknown,
        };
        json!(format::Manifest { volume, released: self.released, unknown: old.unknown })
    }
}

fn decode_snapshot(stored: format::Snapshot) -> Result<Box<SnapshotRecord>, ManifestError> {
    Ok(Box::new(SnapshotRecord {
        name: stored.name,
        restore_size: stored.restore_size.parse()?,
        requested: stored.requested.parse()?,
        taken: stored.taken.and_then(|second| Timestamp::from_second(second).ok()).map(Time),
    }))
}

/// Encodes the copy that a record names as its successor.
pub fn encode_successor(place: &CopyPlace) -> Value {
    let CopyPlace { name, node, path, disk } = place.clone();
    json!(format::Successor { name, node: node.to_string(), path, disk })
}

/// `None` if the record does not say, as after `mend`.
pub fn decode_successor(stored: &Value) -> Option<CopyPlace> {
    let format::Successor { name, node, path, disk } =
        format::Successor::deserialize(stored).ok()?;
    Some(CopyPlace { name, node: node.into(), path, disk })
}

/// Converts both ways between an enum of the API and that of the format. A variant that is added to
/// only one of them does not compile.
macro_rules! convert_variants {
    ($($name:ident { $($variant:ident),+ })+) => {$(
        impl From<format::$name> for $name {
            fn from(stored: format::$name) -> Self {
                match stored { $(format::$name::$variant => Self::$variant),+ }
            }
        }

        impl From<$name> for format::$name {
            fn from(value: $name) -> Self {
                match value { $($name::$variant => Self::$variant),+ }
            }
        }
    )+};
}

convert_variants! {
    Backend { Directory, Quota, Btrfs, Image }
    FsType { Xfs, Ext4 }
    VolumeType { Csi, Local, HostPath }
    TypeSource { Claim, Class, Pool }
}
