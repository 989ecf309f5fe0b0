//! The states of a claim.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The value of a claim's [`STATE`](crate::names::STATE) label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ClaimState {
    /// Its node is deleted, its PV is gone, or its data is not where it should be.
    Lost,
    /// Not bound.
    Pending,
    /// Its node has long been NotReady, or keeps all of its pods from being scheduled.
    Stranded,
    /// No pod uses it.
    Dangling,
    /// The storage has grown, and the filesystem under a pod has not.
    FsResizePending,
    /// The storage is growing, or cannot.
    Resizing,
    /// Bound, with its data there, but not fit for use: it is full, over its size or cannot be
    /// mounted, or its disk hangs or takes no writes.
    Degraded,
    /// Bound, in use and at its size.
    Healthy,
    /// Its pods are stopped or wait, while a move switches it to another copy of its volume.
    Moving,
}

impl ClaimState {
    pub const ALL: &[Self] = &[
        Self::Lost,
        Self::Pending,
        Self::Stranded,
        Self::Dangling,
        Self::FsResizePending,
        Self::Resizing,
        Self::Degraded,
        Self::Healthy,
        Self::Moving,
    ];
}

crate::schema::display_as_serialized!(ClaimState);
