//! The steps that the agent can take for a PoolVolume, and what it learns from them.

use localpool_api::{Bytes, Cause, DirectoryAccess, PoolVolumeStatus, Reason};

use crate::{
    agent::manifest::Manifest,
    model::{Pv, Timestamp},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Do(Step),
    /// Nothing is left to do. [`changed_status`](super::changed_status) says whether to write this.
    Report(PoolVolumeStatus),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Read the volume's PV from the API server itself.
    ReadPv,
    /// Admit the copy against the ledger, then make it with this mode and owner.
    Create(DirectoryAccess),
    /// Record a directory that is already there.
    Adopt,
    /// Check that the recorded directory is this copy's alone.
    CheckDirectory,
    /// Write this manifest to the record.
    Record(Box<Manifest>),
    Fence,
    Unfence,
    /// Take it out of the trash, to the directory that the PoolVolume names.
    Untrash,
    /// Admit any added bytes against the ledger, then grow.
    Grow(Bytes),
    /// Remove it, provided that it is empty and was never mounted.
    Discard,
    Trash {
        expires: Timestamp,
    },
    Erase,
}

impl Step {
    /// Its `operation` label in the metrics.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ReadPv => "read_pv",
            Self::Create(_) => "create",
            Self::Adopt => "adopt",
            Self::CheckDirectory => "hold",
            Self::Record(_) => "record",
            Self::Fence => "fence",
            Self::Unfence => "unfence",
            Self::Untrash => "untrash",
            Self::Grow(_) => "grow",
            Self::Discard => "discard",
            Self::Trash { .. } => "trash",
            Self::Erase => "erase",
        }
    }
}

/// What the steps of one reconcile have shown so far.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The PV as the API server has it, once read.
    pub pv: Option<Option<Pv>>,
    /// The copy is not fresh and empty, so it cannot be fenced or discarded.
    pub used: bool,
    /// Its filesystem cannot grow while it is mounted.
    pub needs_unmount: bool,
    /// Why the last step failed.
    pub failure: Option<Cause>,
    /// What the copy takes on the disk, as last measured.
    pub occupied: Bytes,
    /// Why its path takes no writes.
    pub write_failure: Option<Cause>,
    /// The directory has been found to be this copy's alone.
    pub holds_directory: bool,
    /// A long job has taken erasing over. Its end has the copy reconciled again.
    pub is_erase_job_running: bool,
}

/// When to reconcile again, if no event comes sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Within seconds, so that room which appears is used.
    Soon,
    WithBackoff,
}

impl Findings {
    /// Says when to try again what this reconcile could not do. `None` if it did everything.
    pub fn retry(&self) -> Option<Retry> {
        match &self.failure {
            Some(failure) if failure.reason == Reason::NoRoom => Some(Retry::Soon),
            Some(_) => Some(Retry::WithBackoff),
            None => self.needs_unmount.then_some(Retry::WithBackoff),
        }
    }
}
