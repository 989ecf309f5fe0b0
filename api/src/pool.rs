//! LocalStoragePool: how volumes are made.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::{AutoGrowth, Span, schema};

/// How the pool's volumes are made. NodePathConfigs say where. Every field has a default.
#[derive(CustomResource, JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "localpool.dev",
    version = "v1alpha1",
    kind = "LocalStoragePool",
    doc = "A StorageClass of the same name, whose volumes come from the nodes' own disks.",
    shortname = "pool",
    shortname = "pools",
    shortname = "lsp",
    category = "localpool",
    status = "PoolStatus",
    derive = "PartialEq",
    annotation("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    annotation("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    annotation("helm.sh/resource-policy", "keep"),
    validation = Rule::new("size(self.metadata.name) <= 63")
        .message("a pool's name is used as a label value; shorten it to 63 characters"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Backend", type_ = "string", json_path = ".spec.backend"),
    printcolumn(name = "Nodes", type_ = "string", json_path = ".status.nodes"),
    printcolumn(name = "Capacity", type_ = "string", json_path = ".status.capacity"),
    printcolumn(name = "Allocated", type_ = "string", json_path = ".status.allocated"),
    printcolumn(name = "Free", type_ = "string", json_path = ".status.free"),
    printcolumn(name = "Used", type_ = "string", json_path = ".status.used", priority = "1"),
    printcolumn(name = "Largest", type_ = "string", json_path = ".status.largest", priority = "1"),
    printcolumn(name = "Volumes", type_ = "integer", json_path = ".status.volumes"),
    printcolumn(name = "Attention", type_ = "string", json_path = ".status.attention"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(extend("default" = {}, "x-kubernetes-validations" = [
    {
        "rule": "!has(self.fsType) || self.backend == 'Image'",
        "message": "fsType applies to the Image backend only; remove it, or set backend: Image",
    },
    {
        "rule": "!has(self.backend) || self.backend != 'Image' || self.volumeType == 'csi'",
        "message": "Image volumes are mounted by the agent; set volumeType: csi",
    },
    {
        "rule": "!has(self.backend) || self.backend != 'Image' || self.overcommitPercent == 100",
        "message": "Image volumes are preallocated and cannot be overcommitted; remove overcommitPercent",
    },
    {
        "rule": "!has(self.mountOptions) || size(self.mountOptions) == 0 || self.volumeType != 'hostPath'",
        "message": "Kubernetes ignores mountOptions on hostPath volumes; set volumeType: csi or local",
    },
]))]
#[serde(rename_all = "camelCase", default)]
pub struct LocalStoragePoolSpec {
    /// What holds a volume. Directory has no size limit; Quota (XFS or ext4 project quotas), Btrfs
    /// (subvolumes) and Image (a file on a loop device) enforce one. After a change, existing
    /// volumes keep their backend until a VolumeMove that names the pool converts them.
    pub backend: Backend,
    /// The kind of PV made when neither the claim nor its class chooses. csi volumes get a disk
    /// check at each mount and their own statistics; local and hostPath ones mount without the agent.
    pub volume_type: VolumeType,
    /// The filesystem inside Image volumes: xfs if unset, or ext4.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fs_type: Option<FsType>,
    /// What happens to the data when a claim of the pool's own class is deleted. A change to Retain
    /// reaches existing PVs; one to Delete never does.
    pub reclaim_policy: ReclaimPolicy,
    /// Makes the pool's class the cluster's default.
    pub default_class: bool,
    /// Serves claims that ask for ReadWriteMany. All pods of such a claim run on its volume's node.
    pub allow_read_write_many: bool,
    /// How much may be promised, as a percentage of what the disks hold: 100 to 10000.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self >= 100 && self <= 10000",
        "message": "overcommitPercent runs from 100 (none) to 10000; to hand out less, set reserved or capacity on the path",
    }]))]
    pub overcommit_percent: u32,
    /// Mode and owner of a new volume's root directory.
    pub directory: DirectoryAccess,
    /// Mount options for new volumes of the pool's own class, like noatime. Block volumes get none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(min = 1, max = 256)))]
    pub mount_options: Vec<String>,
    /// How long a deleted volume can be brought back, like 12h or 7d. It counts against room.
    pub trash_retention: Span,
    /// When volumes grow by themselves, and what may be done to finish a resize.
    pub resize: ResizePolicy,
    /// What may be done for a claim whose pod cannot run on the claim's node.
    pub recovery: RecoveryPolicy,
    /// What a snapshot or a clone may do to the pods of its source.
    pub snapshots: SnapshotPolicy,
}

impl Default for LocalStoragePoolSpec {
    fn default() -> Self {
        Self {
            backend: Backend::default(),
            volume_type: VolumeType::default(),
            fs_type: None,
            reclaim_policy: ReclaimPolicy::default(),
            default_class: false,
            allow_read_write_many: false,
            overcommit_percent: 100,
            directory: DirectoryAccess::default(),
            mount_options: Vec::new(),
            trash_retention: Span::default(),
            resize: ResizePolicy::default(),
            recovery: RecoveryPolicy::default(),
            snapshots: SnapshotPolicy::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Backend {
    #[default]
    Directory,
    Quota,
    Btrfs,
    Image,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum VolumeType {
    #[default]
    Csi,
    Local,
    HostPath,
}

impl VolumeType {
    /// Reads an annotation's value, in any letter case.
    pub fn from_annotation(value: &str) -> Option<Self> {
        [Self::Csi, Self::Local, Self::HostPath]
            .into_iter()
            .find(|known| known.to_string().eq_ignore_ascii_case(value.trim()))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FsType {
    #[default]
    Xfs,
    Ext4,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReclaimPolicy {
    #[default]
    Delete,
    Retain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DirectoryAccess {
    /// Permission bits, in octal and in quotes.
    pub mode: Mode,
    /// The owning user. Root if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 2_147_483_647))]
    pub uid: Option<u32>,
    /// The owning group. Root if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 2_147_483_647))]
    pub gid: Option<u32>,
}

/// Permission bits, written in octal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Mode(pub u32);

impl Default for Mode {
    fn default() -> Self {
        Self(0o777)
    }
}

impl TryFrom<String> for Mode {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u32::from_str_radix(&text, 8).map(Self)
    }
}

impl From<Mode> for String {
    fn from(mode: Mode) -> Self {
        format!("{:04o}", mode.0)
    }
}

impl JsonSchema for Mode {
    fn schema_name() -> Cow<'static, str> {
        "Mode".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema::text_with_advice(
            "^0?[0-7]{3,4}$",
            "type(self) == string && self.matches('^0?[0-7]{3,4}$')",
            "write the mode in octal and in quotes, like \"0770\"",
        )
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ResizePolicy {
    /// Which pods may be evicted when a filesystem cannot grow while mounted. Owned: those that a
    /// controller replaces. Any: bare pods too, which are saved and created again. Never a Job's pod.
    pub restart_pods: RestartPods,
    /// Grows a volume that fills up, and leaves its claim's request as it is. Off unless set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto: Option<AutoGrowth>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RestartPods {
    Never,
    #[default]
    Owned,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RecoveryPolicy {
    /// Reschedule creates a stranded claim again if its volume was never mounted, so that the
    /// scheduler chooses afresh. Move does that too, and moves a volume that holds data to a node
    /// where its pod fits. Report only says so.
    pub stranded: StrandedPolicy,
    /// How long a claim is stranded before it is rescheduled or moved.
    pub stranded_after: Span,
}

impl Default for RecoveryPolicy {
    fn default() -> Self {
        Self { stranded: StrandedPolicy::default(), stranded_after: Span::seconds(15) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StrandedPolicy {
    #[default]
    Reschedule,
    Report,
    Move,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SnapshotPolicy {
    /// How long the writers of a volume may be stopped. Past it they are resumed, and the copy is
    /// tried again; after three tries it fails. A liveness probe can shorten it.
    pub max_pause: Span,
}

impl Default for SnapshotPolicy {
    fn default() -> Self {
        Self { max_pause: Span::seconds(5) }
    }
}

schema::display_as_serialized!(Backend, VolumeType, FsType, ReclaimPolicy, RestartPods);

/// What the pool holds and needs. Sizes are rounded down for reading.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::unobserved_by_default)]
pub struct PoolStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready: some node can serve. Degraded: a node, path or claim needs a person. Reconciling and
    /// Stalled follow kstatus.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::keyed_by_type)]
    pub conditions: Vec<Condition>,
    /// Nodes that serve, out of those that have a path in the pool.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub nodes: String,
    /// Allocated and free together.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub capacity: String,
    /// The sizes of the pool's volumes, added up.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub allocated: String,
    /// What can still be promised.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub free: String,
    /// What the volumes take on the disks, as last measured.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub used: String,
    /// The biggest claim that fits.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub largest: String,
    /// The number of volumes, released ones included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volumes: Option<u32>,
    /// The number of snapshots, and what they hold. Unset if there are none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub snapshots: String,
    /// How many of them have another backend than the pool has now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volumes_of_other_backends: Option<u32>,
    /// Whether every volume is stopped at its size. False while the pool or one of them is a Directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sizes_enforced: Option<bool>,
    /// The number of claims in each state.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub claims: BTreeMap<String, u32>,
    /// What needs a person, in a few words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub attention: String,
}
