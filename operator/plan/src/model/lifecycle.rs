//! The stages of a copy's life. `docs/architecture.md` draws them.
//!
//! No field stores the stage. It follows from the PoolVolume's spec, which the controller writes
//! through `effect::transition`, and from its status, in which the agent answers.

use localpool_api::{Intent, Phase, PoolVolumeSpec, PoolVolumeStatus};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The agent is asked to make it, and has not answered.
    Creating,
    /// The agent could not make it, or lost sight of it before it had a PV. It is given up.
    Refused,
    /// It is made and empty. No PV has been recorded for it yet.
    Created,
    /// The agent is asked to take hold of data that is already there.
    Adopting,
    /// The agent holds that data, so a PV may name it.
    Adopted,
    /// Pods may mount it. It is never made anew.
    InService,
    /// In service, while its pods are deleted and created again: new mounts are held off, or bare
    /// pods are saved.
    RecreatingPods,
    /// The agent is asked to refuse mounts, provided that it was never used.
    Fencing,
    /// It is proved to be unused, and stays so.
    Fenced,
    /// Fenced, and its claim is saved so that it can be created again for another node.
    ReplacingClaim,
    /// The agent is asked to remove it, provided that it is empty.
    Discarding,
    Discarded,
    /// The agent is asked to erase it or put it in the trash, provided that its PV allows that.
    Erasing,
    /// It is gone, or in the trash.
    Erased,
    /// Its PV is deleted and its data stays. The agent is asked to note that on the disk.
    Retaining,
    Retained,
    /// It is being filled from another copy, and is out of sight until that is committed.
    Filling,
}

impl Stage {
    /// `generation` is the spec's. A status of an earlier one does not answer what is asked now.
    pub fn of(spec: &PoolVolumeSpec, status: Option<&PoolVolumeStatus>, generation: i64) -> Self {
        if spec.saved_claim.is_some() {
            return Self::ReplacingClaim;
        }
        let phase = status.map(|status| status.phase);
        let answer = status.filter(|it| it.observed_generation == generation).map(|it| it.phase);
        let is_done = answer == Some(Phase::Done);
        match spec.intent {
            Intent::Create if phase.is_none() => Self::Creating,
            Intent::Create if phase == Some(Phase::Refused) => Self::Refused,
            Intent::Create => Self::Created,
            Intent::Adopt if phase == Some(Phase::Ready) => Self::Adopted,
            Intent::Adopt => Self::Adopting,
            Intent::Keep if spec.hold_mounts_until.is_none() && spec.saved_pods.is_empty() => {
                Self::InService
            }
            Intent::Keep => Self::RecreatingPods,
            Intent::Fence if answer == Some(Phase::Fenced) => Self::Fenced,
            Intent::Fence => Self::Fencing,
            Intent::Discard if is_done => Self::Discarded,
            Intent::Discard => Self::Discarding,
            Intent::Erase if is_done => Self::Erased,
            Intent::Erase => Self::Erasing,
            Intent::Release if is_done => Self::Retained,
            Intent::Release => Self::Retaining,
            Intent::Fill => Self::Filling,
        }
    }

    /// Whether it is only reserved for a claim. Without its PoolVolume the agent removes it.
    pub fn is_new(self) -> bool {
        matches!(self, Self::Creating | Self::Refused | Self::Created)
    }

    /// Whether `adopt` or `restore` has yet to give it a PV.
    pub fn is_in_adoption(self) -> bool {
        matches!(self, Self::Adopting | Self::Adopted)
    }

    pub fn is_in_service(self) -> bool {
        matches!(self, Self::InService | Self::RecreatingPods)
    }

    /// Whether its data is to go, or has gone.
    pub fn is_in_removal(self) -> bool {
        matches!(self, Self::Discarding | Self::Discarded | Self::Erasing | Self::Erased)
    }
}
