//! A manifest as format 1 stores it.
//!
//! These types use nothing from `localpool_api`, so that no change to a CRD can change what is on
//! the disks. Each object keeps the fields that a later release has added to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

type UnknownFields = serde_json::Map<String, serde_json::Value>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub volume: Volume,
    #[serde(default)]
    pub released: bool,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Volume {
    pub pool: String,
    pub path: String,
    pub disk: String,
    pub directory: String,
    pub backend: Backend,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fs_type: Option<FsType>,
    /// A Kubernetes quantity, such as `16Mi`.
    pub size: String,
    #[serde(default)]
    pub access: Access,
    pub volume_type: VolumeType,
    pub volume_type_from: TypeSource,
    pub storage_class: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mount_options: Vec<String>,
    pub claim: Claim,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pv_uid: Option<String>,
    /// A duration, such as `1h30m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trash_retention: Option<String>,
    /// Only in format 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Snapshot {
    pub name: String,
    pub restore_size: String,
    pub requested: String,
    /// In seconds since the Unix epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken: Option<i64>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Access {
    /// In octal.
    pub mode: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gid: Option<u32>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Default for Access {
    fn default() -> Self {
        Self { mode: "0777".into(), uid: None, gid: None, unknown: UnknownFields::new() }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Claim {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub access_modes: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ephemeral: bool,
    /// A Kubernetes quantity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) enum Backend {
    #[default]
    Directory,
    Quota,
    Btrfs,
    Image,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum FsType {
    Xfs,
    Ext4,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum VolumeType {
    #[default]
    Csi,
    Local,
    HostPath,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum TypeSource {
    Claim,
    Class,
    #[default]
    Pool,
}

/// What format 2 stores of the copy that has superseded this one. It is never rewritten.
#[derive(Serialize, Deserialize)]
pub(super) struct Successor {
    pub name: String,
    pub node: String,
    pub path: String,
    pub disk: String,
}
