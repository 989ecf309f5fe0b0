//! The steps that the agent can take for a PoolVolume, and what it learns from them.

use std::time::Duration;

use localpool_api::{Bytes, Cause, CopyPlace, DirectoryAccess, PoolVolumeStatus, Reason};

use crate::{
    agent::{Health, manifest::Manifest, rounds::Rounds},
    model::{Content, Pv, Timestamp, VolumeCopy},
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
    /// Read what the PoolVolume gives as the cause for erasing a snapshot.
    ReadProof,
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
    /// Take it out of the trash, or back from a move that has superseded it, to the
    /// directory that the PoolVolume names.
    Untrash,
    /// Admit any added bytes against the ledger, then grow.
    Grow(Bytes),
    /// Remove it, provided that it is empty and was never mounted.
    Discard,
    Trash {
        expires: Timestamp,
    },
    Erase,
    /// Admit the copy against the ledger, then make it out of sight, with no PV recorded. Its
    /// [`Rounds`] start anew.
    CreateIncoming,
    /// Start a round as a long job, and note that in the [`Rounds`]. With a token it is the last.
    StartRound {
        last: Option<String>,
    },
    /// The same towards one instant. Unless `may_pause`, it gets one only if that needs no long pause.
    StartInstantRound {
        may_pause: bool,
    },
    /// End the round that runs, and note that in the [`Rounds`].
    StopRound,
    /// Record that the last round for this token, or the instant at this time, is complete.
    MarkFilled(String),
    /// Take that back, so that the copy may be written to again.
    ResumeFilling,
    /// Record that the copy is the volume, and put it in its directory.
    Commit,
    /// End its transfers, and set it aside for this successor. Fails with StillMounted unless it is idle.
    SetAside(CopyPlace),
    /// End its transfers, and undo [`Step::SetAside`].
    PutBack,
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
            Self::CreateIncoming => "create_incoming",
            Self::StartRound { .. } => "start_round",
            Self::StartInstantRound { .. } => "start_round",
            Self::ReadProof => "read_proof",
            Self::StopRound => "stop_round",
            Self::MarkFilled(_) => "mark_filled",
            Self::ResumeFilling => "resume_filling",
            Self::Commit => "commit",
            Self::SetAside(_) => "set_aside",
            Self::PutBack => "put_back",
        }
    }
}

/// What the API server itself has of the objects that a snapshot is erased for.
#[derive(Clone, Debug, Default)]
pub struct Proof {
    pub content: Option<Content>,
    pub successor: Option<VolumeCopy>,
}

/// What the steps of one reconcile have shown so far.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The PV as the API server has it, once read.
    pub pv: Option<Option<Pv>>,
    /// Set by [`Step::ReadProof`].
    pub proof: Option<Proof>,
    /// The room that a snapshot has been given so far.
    pub reserved: Bytes,
    /// The copy is not fresh and empty, so it cannot be fenced or discarded.
    pub used: bool,
    /// Its filesystem cannot grow while it is mounted.
    pub needs_unmount: bool,
    /// Why the last step failed.
    pub failure: Option<Cause>,
    /// What the copy takes on the disk, as last measured.
    pub occupied: Bytes,
    pub health: Health,
    /// Why its path takes no writes.
    pub write_failure: Option<Cause>,
    /// The directory has been found to be this copy's alone.
    pub holds_directory: bool,
    /// A long job has taken erasing over. Its end has the copy reconciled again.
    pub is_erase_job_running: bool,
    /// [`Step::SetAside`] has succeeded.
    pub is_set_aside: bool,
    /// The rounds of a copy that is being filled. The caller keeps them from one reconcile to the next.
    pub rounds: Rounds,
}

/// When to reconcile again, if no event comes sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Within seconds, so that room which appears is used.
    Soon,
    WithBackoff,
    /// Within a fraction of a second at first, since a move keeps a pod down meanwhile.
    Quickly,
    After(Duration),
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
