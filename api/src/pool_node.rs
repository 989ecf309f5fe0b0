//! PoolNode: the paths asked of a node, and what its agent found.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Backend, Bytes, Cause, Reserve, VolumeRecord};

/// What the controller asks of a node.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "localpool.dev",
    version = "v1alpha1",
    kind = "PoolNode",
    doc = "Internal: the paths asked of the node of the same name, and what its agent found.",
    status = "PoolNodeStatus",
    derive = "PartialEq",
    annotation("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    annotation("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    annotation("helm.sh/resource-policy", "keep"),
    printcolumn(name = "Agent", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Slots", type_ = "integer", json_path = ".spec.slots"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct PoolNodeSpec {
    /// The node's paths, once for each pool that has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<WantedPath>,
    /// How many volumes the node takes. Unlimited if unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slots: Option<u32>,
    /// The identities that the node's volumes expect. The agent never stamps these paths anew.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub known_disks: Vec<KnownDisk>,
    /// A person's commands, added by kubectl-localpool and dropped when they expire.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<NodeCommand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeCommand {
    /// Unique, and repeated in the answer.
    pub id: String,
    /// After this it is not carried out, so that a restored etcd cannot replay it.
    pub expires: Time,
    /// What to do.
    pub action: NodeAction,
    /// The directory on the node.
    pub path: String,
    /// The identity that the agent expects at the path. The command is for no other.
    pub disk: String,
    /// The stray to purge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
}

/// Accept: give the expected disk up for whichever is at the path. Purge: erase a stray.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodeAction {
    Accept,
    Purge,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CommandAnswer {
    /// The command's id.
    pub id: String,
    /// Why it was not carried out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

/// A path of a NodePathConfig, with what the agent needs to know of its pool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WantedPath {
    /// The directory on the node.
    pub path: String,
    /// The pool.
    pub pool: String,
    /// The NodePathConfig that these settings come from.
    pub config: String,
    /// The pool's backend.
    pub backend: Backend,
    /// The pool's overcommitPercent.
    pub overcommit_percent: u32,
    /// As in the config.
    pub require_mount_point: bool,
    /// As in the config.
    pub cordon: bool,
    /// As in the config.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved: Option<Reserve>,
    /// As in the config.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Bytes>,
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct KnownDisk {
    /// The directory on the node.
    pub path: String,
    /// The identity that it had when a volume was made there.
    pub disk: String,
}

/// What the agent found. It is written when something changes materially, not on a timer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolNodeStatus {
    /// The generation of the spec that this status answers.
    pub observed_generation: i64,
    /// The agent's release.
    pub version: String,
    /// Every path that is asked for or holds volumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<PathStatus>,
    /// The filesystems under those paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filesystems: Vec<FilesystemStatus>,
    /// Volumes on the disks that have no PoolVolume: at most 256, orphans first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strays: Vec<Stray>,
    /// The outcome of each finished command in the spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<CommandAnswer>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PathStatus {
    /// The directory on the node.
    pub path: String,
    /// The identity that the agent expects there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<String>,
    /// The id of its entry in filesystems.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filesystem: Option<String>,
    /// Why nothing is created, mounted or deleted there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Cause>,
    /// The pools that have the path or volumes on it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<PathUse>,
    /// Records that are damaged or from a later release, each with the cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PathUse {
    /// The pool.
    pub pool: String,
    /// What its volumes take on the path, as last measured.
    pub used: Bytes,
    /// Why the path takes no new volumes of this pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Cause>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FilesystemStatus {
    /// The same for all paths that share free space.
    pub id: String,
    /// Its size.
    pub total: Bytes,
    /// Free bytes, plus those that volumes have written within their promise. Making, filling or
    /// deleting a volume leaves it unchanged; other users of the disk lower it.
    pub usable: Bytes,
    /// Whether kubelet's directory is on it.
    pub holds_kubelet: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stray {
    /// The name that its PV had.
    pub name: String,
    /// How it came to have no PoolVolume.
    pub kind: StrayKind,
    /// When trash is erased.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Time>,
    /// Its record on the disk.
    pub volume: VolumeRecord,
}

/// Orphan: its PV vanished unannounced. Released: its PV was deleted under Retain. Trash: deleted,
/// and kept for the pool's trashRetention.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum StrayKind {
    #[default]
    Orphan,
    Released,
    Trash,
}
