//! Why a claim, pool or path is as it is, and what was done about it.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! reasons {
    ($($(#[doc = $doc:literal])+ $name:ident = $fault:literal,)+) => {
        /// The one vocabulary of claim annotations, events, conditions, metrics and the plugin.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Reason {
            $($(#[doc = $doc])+ $name,)+
            /// Written by a later release.
            #[serde(other)]
            Unknown,
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name,)+];

            /// Whether a person should look. Such a reason makes Warning events.
            pub const fn is_fault(self) -> bool {
                match self {
                    $(Self::$name => $fault,)+
                    Self::Unknown => true,
                }
            }

            /// What it means, in a sentence.
            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$name => concat!($($doc),+).trim_start(),)+
                    Self::Unknown => "Written by a later release.",
                }
            }
        }
    };
}

reasons! {
    /// No pod uses the claim yet, so no node is chosen.
    WaitingForConsumer = false,
    /// A pod uses the claim, and the scheduler has not chosen its node.
    WaitingForScheduler = false,
    /// The claim names a PV, or a data source of another controller, and waits for that.
    WaitingForVolume = false,
    /// The node's agent is making the volume.
    Provisioning = false,
    /// No path has room for the claim, or for all claims of its pod together.
    NoRoom = true,
    /// The node's `volumeLimit` is used up.
    NoSlot = true,
    /// The node has no path in the pool that takes new volumes.
    NoPath = true,
    /// The class or config names a pool that does not exist.
    UnknownPool = true,
    /// The class asks for something that localpool does not do.
    InvalidClass = true,
    /// The claim asks for something that the pool cannot give.
    UnsupportedClaim = true,
    /// A volume type annotation is mistyped, or names a type that the pool cannot give.
    InvalidVolumeType = true,
    /// A disk holds data of an earlier claim with this name, which no PV refers to.
    OrphanHoldsName = true,
    /// A released claim has its data source again, which would fill it with old data.
    StaleDataSource = true,
    /// The node's agent is not running or has not answered.
    AgentUnavailable = true,
    /// The agent could not make the volume.
    ProvisioningFailed = true,

    /// The node has been deleted.
    NodeDeleted = true,
    /// The claim's PV no longer exists.
    VolumeGone = true,
    /// The path's identity is missing: its disk is not mounted, or was wiped.
    DiskMissing = true,
    /// The path holds another disk than the one known.
    DiskChanged = true,
    /// The disk is there, and the volume is not on it.
    DataMissing = true,
    /// Erasing the volume has begun, so it cannot be restored.
    PartlyErased = true,
    /// A volume's record is damaged or from a later release, and is left alone.
    RecordUnreadable = true,
    /// The volume's data is on its disk, and its record is not.
    RecordMissing = true,
    /// The path holds its disk, but `identity.json` or `paths.json` is damaged or says otherwise.
    IdentityDamaged = true,
    /// The directory that the volume is to have belongs to another volume, or holds other files.
    DirectoryTaken = true,

    /// A call to the path's disk has not returned for 20 seconds.
    DiskNotAnswering = true,
    /// The path's filesystem is mounted read-only.
    DiskReadOnly = true,

    /// The node is NotReady.
    NodeNotReady = true,
    /// The node is cordoned.
    NodeCordoned = true,
    /// The node has a taint that the pod does not tolerate.
    NodeTainted = true,
    /// The node does not match the pod's selector, affinity or volumes, or the class's topologies.
    NodeAffinity = true,
    /// The node has too little CPU, memory or another resource for the pod.
    InsufficientResources = true,
    /// The scheduler refuses the node for another cause, such as pod anti-affinity.
    Unschedulable = true,

    /// No pod uses the claim. This is normal after a scale-down.
    Idle = false,
    /// The filesystem grows only when mounted, and no pod mounts it.
    ResizeNeedsPod = true,
    /// kubelet has yet to grow the filesystem.
    WaitingForKubelet = false,
    /// The filesystem cannot grow under its pods, which are being recreated.
    RecreatingPods = false,
    /// Another claim of the same workload, or another move on the same node, goes first.
    WaitingForTurn = false,
    /// A PodDisruptionBudget does not allow evicting the claim's pods.
    DisruptionBudget = true,
    /// The policy, the kind of pod, a finalizer or admission forbids recreating the claim's pods.
    RestartNotAllowed = true,
    /// Recreating pods or mounting the claim did not finish the resize, and is not tried again.
    TriesExhausted = true,
    /// The storage is growing.
    Growing = false,
    /// The requested size does not fit. The request can be lowered.
    Infeasible = true,
    /// Growing failed. The volume works at its old size.
    GrowthFailed = true,
    /// A pod uses the claim.
    InUse = false,
    /// A Directory volume holds more than its claim's size.
    OverSize = true,
    /// The volume has too little space left to be written to.
    VolumeFull = true,
    /// The volume has too few inodes left for new files.
    OutOfInodes = true,
    /// The disk that the volume shares with others is full.
    DiskFull = true,
    /// The volume cannot be mounted with one of its PV's mount options.
    InvalidMountOption = true,
    /// The volume's image is damaged, or the kernel has stopped its filesystem after an error.
    FilesystemDamaged = true,
    /// The last try to mount the volume has failed.
    MountFailed = true,

    /// The data is being copied, while the pods run on the source.
    Copying = false,
    /// The move waits for pods to stop or to be scheduled.
    WaitingForPods = false,
    /// The claim is being switched from one copy of its volume to another.
    Switching = false,
    /// The claims are where the move was to take them.
    Moved = false,
    /// The move names a claim that does not exist, is not bound, or is not localpool's.
    UnknownClaim = true,
    /// The claim, its PV or one of its pods cannot be moved as asked.
    NotMovable = true,
    /// The node's agent is of another release, and is given no data to copy.
    AgentOutdated = true,
    /// The volume's files need more room than its new backend gives them.
    DoesNotFit = true,
    /// The agent cannot reach the agent that has the source, or is refused by it.
    PeerUnreachable = true,
    /// A round of copying failed.
    CopyFailed = true,
    /// Something still has the source mounted, so the last round cannot begin.
    StillMounted = true,
    /// Switching was called off, and the pods go on using the source.
    MoveCancelled = true,
    /// A move has replaced this copy with another, which may have newer data.
    Superseded = true,
    /// A volume cannot leave a path that has `evacuate`.
    NotEvacuated = true,

    /// The claim or snapshot to copy from is not ready yet, or is being moved.
    WaitingForSource = false,
    /// The claim or snapshot to copy from does not exist, or its data cannot be reached.
    SourceUnavailable = true,
    /// One instant of a volume could not be had, since its writers could not be paused for long enough.
    PauseFailed = true,
    /// The chosen node was handed back to the scheduler.
    HandedBack = false,
    /// A never-used volume is given up, so that its claim can go to another node.
    Replacing = false,
    /// A stranded claim stays where it is.
    NotReplaced = true,
    /// A bound claim asks for another volume type than its PV has.
    VolumeTypeMismatch = true,
    /// The claim has a new volume, and the data of an earlier claim with its name still exists.
    EarlierData = true,
    /// A pod has an `fsGroup`, which Kubernetes does not apply to a hostPath volume.
    FsGroupIgnored = true,
    /// The claim was deleted, and its PV keeps the data.
    Released = false,
    /// The claim is being deleted.
    Terminating = false,
    /// A short-lived pod mounts the claim, so that kubelet finishes its resize.
    MountPodCreated = false,
    /// A pod was evicted so that the filesystem can grow.
    PodEvicted = false,
    /// A pod that had not started is created again, since its volume is now on another node.
    PodRecreated = false,
    /// A pod is bound to another node than its volume's, and localpool does not recreate it.
    PodOnWrongNode = true,
    /// The volume has its new size.
    Resized = false,
    /// The volume is fuller than its pool's threshold, and grows by a step.
    GrowingAutomatically = false,
    /// The volume has reached its limit, and no longer grows by itself.
    GrowthLimitReached = true,
    /// The volume should grow by itself, and its disk has no room left.
    NoRoomToGrow = true,
    /// The volume should grow by itself, and a ResourceQuota, a LimitRange or its class forbids that.
    GrowthNotAllowed = true,
    /// The volume cannot grow by itself, since nothing tells how full it is.
    UsageUnknown = true,
    /// The claim's node is lost, and the claim will be released unless the node returns.
    ReleasePending = true,
    /// The claim's node is lost, and something keeps the claim from being released automatically.
    NotReleased = true,
    /// The claim was created again, empty, since its node is lost. Its old data stays on that node.
    ReleasedAutomatically = true,
    /// A pod cannot run on the node of its ReadWriteMany volume, where the claim's other pods are.
    SharedOnOneNode = true,
    /// A localpool annotation is unknown, on the wrong object, or has a value that cannot be used.
    InvalidAnnotation = true,
    /// A released volume's data is kept, since nothing proves that it is meant to go.
    NotDeleted = true,
    /// Deleting a released volume failed, and is tried again.
    DeleteFailed = true,
    /// The API server refused a write.
    WriteRefused = true,
    /// An object cannot be decoded, as when a later release wrote it, and is left alone.
    Undecodable = true,

    /// Some node can serve.
    Serving = false,
    /// Nothing needs a person.
    AsExpected = false,
    /// Agents have yet to report on their paths.
    WaitingForAgents = false,
    /// No config gives the pool a path on an existing node.
    NoNodes = true,
    /// A StorageClass that is not the pool's own has the pool's name.
    ClassConflict = true,
    /// An edit to the pool's StorageClass was undone, since the pool's spec decides that field.
    ClassReverted = true,
    /// The path cannot be made or read, or is not on the mount that it requires.
    PathUnusable = true,
    /// The path's filesystem cannot enforce the pool's backend.
    BackendUnsupported = true,
    /// The path has left the configs and still holds volumes.
    PathRetired = true,
    /// A disk holds a volume that no PV refers to.
    Orphan = true,
}

crate::schema::display_as_serialized!(Reason);

impl schemars::JsonSchema for Reason {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Reason".into()
    }

    /// No enumeration: an agent may be newer than the installed CRD.
    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "maxLength": 64 })
    }
}

/// A reason, with its particulars.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Cause {
    /// The cause, as one word.
    pub reason: Reason,
    /// The object, the numbers and the fix.
    pub message: String,
}

impl Cause {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}
