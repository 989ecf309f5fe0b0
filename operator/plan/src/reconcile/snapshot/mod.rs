//! Does the work of the csi-snapshotter sidecar: takes, finds and erases the snapshots that
//! VolumeSnapshotContents ask for.

pub(crate) mod class;
mod content;
mod copies;
pub(crate) mod planner;
pub mod relocate;
mod take;
