//! PoolVolume: one copy of a volume on one node.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Backend, Bytes, Cause, DirectoryAccess, FillStatus, FsType, Incoming, NodeName, Outgoing,
    Reader, ReclaimPolicy, Span, Threshold, VolumeType, schema,
};

/// What the controller asks of the agent for one volume.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "localpool.dev",
    version = "v1alpha1",
    kind = "PoolVolume",
    doc = "Internal: one copy of the volume of the PV, or of the snapshot, that its name begins with. Deleting this object deletes no data.",
    status = "PoolVolumeStatus",
    derive = "PartialEq",
    annotation("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    annotation("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    annotation("helm.sh/resource-policy", "keep"),
    printcolumn(name = "Node", type_ = "string", json_path = ".spec.node"),
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.volume.pool"),
    printcolumn(name = "Size", type_ = "string", json_path = ".spec.volume.size"),
    printcolumn(name = "Intent", type_ = "string", json_path = ".spec.intent"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct PoolVolumeSpec {
    /// The node that holds the volume.
    pub node: NodeName,
    /// The volume, as the agent records it on the disk.
    pub volume: VolumeRecord,
    /// What the agent is to do with it.
    pub intent: Intent,
    /// The pool's reclaim policy when last seen, so that a change to Retain reaches the PV once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool_reclaim_policy: Option<ReclaimPolicy>,
    /// Set while the volume grows by itself: the agent reports when it is fuller than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth_threshold: Option<Threshold>,
    /// The size of its latest automatic growth. It is to have that, or its claim's request if larger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth_target: Option<Bytes>,
    /// Until this time, new mounts wait while the filesystem needs an unmount to grow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold_mounts_until: Option<Time>,
    /// The claim as JSON, kept while it is deleted and created again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_claim: Option<String>,
    /// Bare pods as JSON by their UID, kept while they are evicted and created again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub saved_pods: BTreeMap<String, String>,
    /// Lets the intent Adopt take a copy that a move has replaced, as a person has asked by name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub even_if_superseded: bool,
    /// Lets the intent Create make the volume though an orphan has its claim's name, since that claim
    /// was released automatically.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub despite_orphans: bool,
    /// Set while the copy is the source of a move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outgoing: Option<Outgoing>,
    /// What to fill the copy from, while the intent is Fill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incoming: Option<Incoming>,
    /// The clones, snapshots and restored claims that may read one instant of this copy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readers: Vec<Reader>,
    /// What the agent reads from the API server itself before it erases a snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erased_for: Option<ErasedFor>,
}

/// One of the two is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ErasedFor {
    /// The VolumeSnapshotContent that is being deleted under the policy Delete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// The PoolVolume that has the same snapshot on another disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<String>,
}

/// Enough to rebuild the PV and the claim without the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumeRecord {
    /// The pool.
    pub pool: String,
    /// The configured path that holds it.
    pub path: String,
    /// The identity of that path.
    pub disk: String,
    /// Its directory, relative to the path. A snapshot has none, and this is its name.
    pub directory: String,
    /// What holds it.
    pub backend: Backend,
    /// The filesystem inside an Image volume. Unset for a raw block volume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fs_type: Option<FsType>,
    /// The bytes promised.
    pub size: Bytes,
    /// Mode and owner of its root when it was made.
    #[serde(default)]
    pub access: DirectoryAccess,
    /// The kind of PV.
    pub volume_type: VolumeType,
    /// Who chose that kind.
    pub volume_type_from: TypeSource,
    /// The PV's class.
    pub storage_class: String,
    /// The PV's mount options.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mount_options: Vec<String>,
    /// The claim that it was last bound to.
    pub claim: ClaimRecord,
    /// The UID of the PV that was last bound. Only that PV's release deletes the data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pv_uid: Option<String>,
    /// The pool's trashRetention when last seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trash_retention: Option<Span>,
    /// Set for a snapshot. The claim is then the one that it was taken of, and the size what it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Box<SnapshotRecord>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotRecord {
    /// The name of the VolumeSnapshot that it was taken for, in the claim's namespace.
    pub name: String,
    /// The size of the volume that it was taken of.
    pub restore_size: Bytes,
    /// What that volume's claim asked for. A claim that is made from it must ask for as much.
    pub requested: Bytes,
    /// The instant that it holds, once it is complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken: Option<Time>,
}

impl VolumeRecord {
    /// Whether pods get a raw device.
    pub fn is_block(&self) -> bool {
        self.backend == Backend::Image && self.fs_type.is_none()
    }

    /// Where the volume is on its node.
    pub fn location(&self) -> String {
        match self.snapshot {
            Some(_) => format!("{}/.localpool/volumes/{}.snap", self.path, self.directory),
            None => format!("{}/{}", self.path, self.directory),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimRecord {
    /// The claim's namespace.
    pub namespace: String,
    /// The claim's name.
    pub name: String,
    /// The claim's UID.
    pub uid: String,
    /// The claim's access modes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub access_modes: Vec<String>,
    /// The claim's labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The claim's annotations, except those that Kubernetes and localpool write, up to 2Ki in all.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Whether it is a generic ephemeral volume, which is erased without going to the trash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ephemeral: bool,
    /// The claim's request, if localpool has grown the volume past it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TypeSource {
    Claim,
    Class,
    #[default]
    Pool,
}

/// Create: make it; no PV exists yet. Adopt: take hold of data that is already there, made by
/// another provisioner or to be restored, before a PV names it.
/// Keep: serve it, and never make it anew. Fence: refuse mounts if it was never used.
/// Discard: remove it if it was never used. Erase: delete it, through the
/// trash. Release: keep the data, whose PV was deleted on purpose. Fill: make it out of sight, and
/// copy another's data into it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Intent {
    Create,
    Adopt,
    #[default]
    Keep,
    Fence,
    Discard,
    Erase,
    Release,
    Fill,
}

/// The agent's answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolVolumeStatus {
    /// The generation of the spec that this status answers. It may lag while the intent is Keep and
    /// the answer is the same.
    pub observed_generation: i64,
    /// How the volume is.
    pub phase: Phase,
    /// Why it is refused, unavailable or not fit for use, or why the intent was not carried out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Cause>,
    /// The size that pods see.
    pub size: Bytes,
    /// Why that is below the size asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth: Option<GrowthStatus>,
    /// What a Directory volume holds, while that is more than its size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_size: Option<Bytes>,
    /// Why pods cannot mount it or write to it, though its data is there and its disk works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub degraded: Option<Cause>,
    /// While it is full: the most that `df` has shown as used since it became so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_percent: Option<u32>,
    /// While a reading at its present size is above the growth threshold: about how full it is, in percent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_threshold: Option<u32>,
    /// While the phase is SetAside: a token that is new each time that the copy is set aside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_aside: Option<String>,
    /// While the phase is Filling: how far that has got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fill: Option<FillStatus>,
}

/// Refused: not made. Ready: can be mounted. Fenced: never used, empty, and refusing mounts. Used:
/// ready, and not fenced since it has been used. Unavailable: its data cannot be reached. Done: it
/// is discarded, erased, trashed or released, as asked. Filling: made, and not yet committed.
/// SetAside: nothing can write to it, and a move is to replace it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Refused,
    Ready,
    Fenced,
    Used,
    #[default]
    Unavailable,
    Done,
    Filling,
    SetAside,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GrowthStatus {
    /// The size that was asked for.
    pub target: Bytes,
    /// The size that the storage has reached, which is what stays promised.
    pub storage: Bytes,
    /// Why growing was refused or failed. If unset, the filesystem waits to be unmounted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Cause>,
}

schema::display_as_serialized!(TypeSource, Intent, Phase);
