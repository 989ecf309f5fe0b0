//! What the controller's queue holds.

use std::collections::BTreeSet;

use localpool_api::NodeName;

use crate::model::{names::VolumeName, object::Key};

/// Something to plan. The same work is never planned or applied twice at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Claim(Key),
    /// A PV and all the copies of its volume.
    Volume(VolumeName),
    Node(NodeName),
    StatefulSet(Key),
    Config(String),
    Pool(String),
    /// A PoolMove, and the status of its VolumeMove.
    Move(String),
    /// All VolumeMoves that have yet to begin. One planner for all keeps two from taking one turn.
    MoveQueue,
    /// The VolumeMoves that localpool creates itself.
    OwnMoves,
    /// The replicas of one workload that have lost their nodes, by its namespace and UID.
    Release(Key),
    /// The contents that name a snapshot by this handle, and its copies.
    Snapshot(VolumeName),
    /// The VolumeSnapshotClass that localpool makes.
    SnapshotClass,
}

/// The work that a change calls for.
#[derive(Debug, Default)]
pub struct Wakes {
    pub now: BTreeSet<Work>,
    /// Can wait a moment, so that a burst of changes costs one write.
    pub soon: BTreeSet<Work>,
}

impl Wakes {
    pub fn and(mut self, other: Self) -> Self {
        self.now.extend(other.now);
        self.soon.extend(other.soon);
        self
    }
}
