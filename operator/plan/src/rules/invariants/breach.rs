//! The ways in which a cluster can be wrong.

use std::fmt;

use crate::model::Target;

/// A way in which a cluster can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Breach {
    /// Two volumes have one directory, or one lies inside the other.
    SharedDirectory,
    /// A claim is being re-placed under a pod that has started.
    ReplacedInUse,

    PvWithoutVolume,
    VolumeWithoutPv,
    MissingFinalizer,
    /// A claim has a node that can take it, and no volume.
    StuckPending,
    /// A PV is to go, and nothing says why it has not.
    StuckReleased,
    /// A claim is below its size, and nothing says why.
    StuckResizing,
    /// A fence, a hold on mounts, or a saved claim or pod.
    Leftover,

    Orphan,
    /// The volume's PV, node or data is gone.
    Lost,
    /// A path's disk is away or is another one, or the path cannot be used.
    BadPath,
    UnreadableRecord,
    /// Data that looks like a volume has neither a record nor a PV.
    Unrecorded,
    /// The node that was chosen for a claim cannot take it.
    Unplaceable,
    /// A volume is full, over its size or cannot be mounted, or its disk is sick.
    Degraded,
    /// A claim gets no further, for a reason that it gives.
    BlockedClaim,
    /// A released volume is kept, for a reason that its PoolVolume gives.
    NotDeleted,
    /// A snapshot has failed, or its data cannot be reached.
    BadSnapshot,
    /// A move gets no further, for a reason that it gives.
    BlockedMove,
    SlotsExceeded,
    RoomExceeded,
    VersionSkew,
    /// An object cannot be decoded, as when a later release wrote it, and is left alone.
    Undecodable,
}

/// When a [`Breach`] must be absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    /// At every instant.
    Always,
    /// Once faults have stopped and the controller and every agent have caught up.
    OnceSettled,
    /// The same, unless a person or the hardware caused it: a lowered limit, a lost disk, a PV
    /// removed by force. It then takes a person to mend it.
    UnlessDisturbed,
}

impl Breach {
    pub const fn holds(self) -> Holds {
        use Breach::*;
        match self {
            SharedDirectory | ReplacedInUse => Holds::Always,
            PvWithoutVolume | VolumeWithoutPv | MissingFinalizer | StuckPending | StuckReleased
            | StuckResizing | Leftover => Holds::OnceSettled,
            Orphan | Lost | BadPath | UnreadableRecord | Unrecorded | Unplaceable | Degraded
            | BlockedClaim | NotDeleted | BadSnapshot | BlockedMove | SlotsExceeded
            | RoomExceeded | VersionSkew | Undecodable => Holds::UnlessDisturbed,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub kind: Breach,
    pub object: Target,
    /// The namespace of the claim that it concerns. Empty if it concerns a node or a disk.
    pub namespace: String,
    /// Names the object, and ends with the fix.
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
