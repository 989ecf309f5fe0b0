//! PoolVolumes. Each is one copy of a volume.

use localpool_api::{
    Bytes, Cause, CopyPlace, Intent, OutgoingStep, Phase, PoolVolume, PoolVolumeSpec,
    PoolVolumeStatus, Reason, VolumeRecord, names,
};

use super::pv::Pv;
use crate::model::{
    lifecycle::Stage,
    names::CopyName,
    object::{Key, Kind, Meta},
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq)]
pub struct VolumeCopy {
    pub meta: Meta,
    pub name: CopyName,
    pub generation: i64,
    pub created: Timestamp,
    pub spec: PoolVolumeSpec,
    pub status: Option<PoolVolumeStatus>,
    /// The PV that `adopt` or `restore` has saved here, as JSON.
    pub saved_pv: Option<String>,
}

/// What the agent says of a copy that is smaller than the size that it was asked to reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StalledGrowth<'a> {
    /// The storage has grown, and the filesystem follows once no pod has it mounted.
    NeedsUnmount,
    Failed(&'a Cause),
}

impl VolumeCopy {
    pub fn stage(&self) -> Stage {
        Stage::of(&self.spec, self.status.as_ref(), self.generation)
    }

    pub fn claim_key(&self) -> Key {
        Key::of_claim(&self.spec.volume.claim)
    }

    /// Whether a record of this copy's name, on its node, describes this very directory. The same
    /// name can be elsewhere too, as on a disk that was cloned.
    pub fn is_same_copy(&self, record: &VolumeRecord) -> bool {
        let own = &self.spec.volume;
        (&record.path, &record.disk, &record.directory) == (&own.path, &own.disk, &own.directory)
    }

    /// Whether `pv` says that its volume's data is in this very copy.
    pub fn is_named_by(&self, pv: &Pv) -> bool {
        let place = pv.ours.as_deref().filter(|_| pv.copy_name() == self.name);
        place.is_some_and(|it| it.node == self.spec.node && self.is_same_copy(&it.record))
    }

    /// The status, if it answers the present spec.
    pub fn answer(&self) -> Option<&PoolVolumeStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.generation)
    }

    /// Whether the status is of this spec or the one before. A running agent keeps it so. An older one
    /// may call a copy Ready that the agent has since been asked to erase, and then to keep after all.
    pub fn is_status_recent(&self) -> bool {
        self.status.as_ref().is_some_and(|it| it.observed_generation >= self.generation - 1)
    }

    pub fn answered(&self, phase: Phase) -> bool {
        self.answer().is_some_and(|status| status.phase == phase)
    }

    /// Whether the agent last reported this phase, perhaps for an earlier spec.
    pub fn in_phase(&self, phase: Phase) -> bool {
        self.status.as_ref().is_some_and(|status| status.phase == phase)
    }

    /// Whether the agent has ever reported the copy as whole. The size that it gave then stays in the
    /// status through any later fault.
    pub fn was_served(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.size > Bytes::ZERO)
    }

    /// The size of its storage as the agent last reported it. The spec may ask for more.
    pub fn reached_size(&self) -> Option<Bytes> {
        let status = self.status.as_ref().filter(|_| self.was_served())?;
        Some(status.growth.as_ref().map_or(status.size, |growth| growth.storage))
    }

    /// Whether the agent last reported that pods can mount it.
    pub fn is_mountable(&self) -> bool {
        self.in_phase(Phase::Ready) || self.in_phase(Phase::Used)
    }

    /// The fault that the agent last reported.
    pub fn fault(&self) -> Option<&Cause> {
        self.status.as_ref()?.fault.as_ref()
    }

    /// Why the agent last found it unfit for use, though its data is there and its disk works.
    pub fn degradation(&self) -> Option<&Cause> {
        self.status.as_ref()?.degraded.as_ref()
    }

    /// Why its data cannot be reached, if it cannot.
    pub fn why_unavailable(&self) -> Option<&Cause> {
        self.fault().filter(|_| self.in_phase(Phase::Unavailable))
    }

    /// Why it is unavailable, if that is only a damaged file of ours and its data is not gone.
    pub fn mendable_fault(&self) -> Option<&Cause> {
        let mendable = [Reason::RecordUnreadable, Reason::RecordMissing, Reason::IdentityDamaged];
        self.fault().filter(|fault| mendable.contains(&fault.reason))
    }

    /// The agent's report that erasing has begun and not ended.
    pub fn partly_erased(&self) -> Option<&Cause> {
        self.fault().filter(|fault| fault.reason == Reason::PartlyErased)
    }

    /// The size that growth has not reached, and why.
    pub fn stalled_growth(&self) -> Option<(Bytes, StalledGrowth<'_>)> {
        let growth = self.status.as_ref()?.growth.as_ref()?;
        let why = match &growth.fault {
            Some(fault) => StalledGrowth::Failed(fault),
            // The agent has not tried, as while the copy is fenced.
            None if growth.storage < growth.target => return None,
            None => StalledGrowth::NeedsUnmount,
        };
        Some((growth.target, why))
    }

    /// How full it is, in percent, if the agent has found it over its growth threshold at the size
    /// that it has now.
    pub fn over_threshold(&self) -> Option<u32> {
        let threshold = self.spec.growth_threshold?;
        self.status.as_ref()?.over_threshold.filter(|percent| *percent > threshold.0)
    }

    pub fn needs_unmount(&self) -> bool {
        matches!(self.stalled_growth(), Some((_, StalledGrowth::NeedsUnmount)))
    }

    /// What a move asks of it as its source.
    pub fn outgoing_step(&self) -> Option<OutgoingStep> {
        self.spec.outgoing.as_ref().map(|outgoing| outgoing.step)
    }

    /// The name of the PoolMove whose source or target it is.
    pub fn pool_move(&self) -> Option<&str> {
        let of_source = self.spec.outgoing.as_ref().map(|outgoing| &outgoing.pool_move);
        let of_target = self.spec.incoming.as_ref().map(|incoming| &incoming.pool_move);
        of_source.or(of_target).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn is_snapshot(&self) -> bool {
        self.spec.volume.snapshot.is_some()
    }

    pub fn place(&self) -> CopyPlace {
        let VolumeRecord { path, disk, .. } = self.spec.volume.clone();
        CopyPlace { name: self.name.to_string(), node: self.spec.node.clone(), path, disk }
    }

    /// The copy of which it is to get one instant, while it is being filled.
    pub fn instant_source(&self) -> Option<&CopyPlace> {
        let incoming = self.spec.incoming.as_ref().filter(|_| self.spec.intent == Intent::Fill)?;
        incoming.instant.as_ref().map(|_| &incoming.from)
    }

    /// Whether it is being filled for a new claim or a snapshot, and not by a move.
    pub fn is_filled_for_itself(&self) -> bool {
        self.instant_source().is_some() && self.pool_move().is_none()
    }

    /// The time of its instant, once the agent has reported that as complete.
    pub fn instant(&self) -> Option<&str> {
        self.instant_source().and(self.status.as_ref()?.fill.as_ref()?.complete.as_deref())
    }

    /// Whether it has all of its data, or has had it.
    pub fn is_complete(&self) -> bool {
        self.instant().is_some() || self.is_mountable() || self.stage().is_in_service()
    }

    /// Whether it is only reserved for a claim, or is being filled for one that has no PV yet.
    pub fn is_new(&self) -> bool {
        self.stage().is_new() || self.is_filled_for_itself()
    }

    /// Whether it still needs the source of its instant.
    pub fn is_reading(&self) -> bool {
        self.instant_source().is_some() && !self.is_complete() && !self.in_phase(Phase::Refused)
    }

    /// Whether a cancel has asked for it to be put back, and its agent has yet to do that or rule it out.
    pub fn is_being_put_back(&self) -> bool {
        let is_for_good = |fault: &Cause| {
            use Reason::*;
            matches!(fault.reason, Superseded | DataMissing | PartlyErased | DiskChanged)
        };
        self.outgoing_step() == Some(OutgoingStep::Resume)
            && self.answer().is_none_or(|answer| match answer.phase {
                Phase::SetAside => true,
                Phase::Unavailable => !answer.fault.as_ref().is_some_and(is_for_good),
                _ => false,
            })
    }

    /// Until when the agent holds off new mounts, so that the filesystem can grow.
    pub fn mounts_held_until(&self) -> Option<Timestamp> {
        self.spec.hold_mounts_until.as_ref().map(|until| until.0)
    }

    /// Why the stray `name`, whose record names this copy's directory, is not restored or purged.
    pub fn describe_overlap(&self, name: &CopyName) -> String {
        let (node, record) = (&self.spec.node, &self.spec.volume);
        let advice = self.fault().map(|fault| fault.message.clone()).unwrap_or(format!(
            "run `kubectl localpool mend {node}:{}`, which renames the duplicate record",
            record.path
        ));
        format!(
            "{name} overlaps {node}:{}, the directory of claim {}; {advice}",
            record.location(),
            self.claim_key()
        )
    }

    /// The bytes that count against room. Growth that the agent refused reserves nothing.
    pub fn promised(&self) -> Bytes {
        let asked = self.spec.volume.size;
        let Some(status) = &self.status else { return asked };
        let Some(growth) = &status.growth else { return asked.max(status.size) };
        let is_refused = growth.target == asked
            && growth.fault.as_ref().is_some_and(|fault| fault.reason == Reason::NoRoom);
        // A PoolVolume that was rebuilt from its PV can ask for less than the storage has.
        if is_refused { growth.storage } else { asked.max(growth.storage) }
    }
}

impl From<PoolVolume> for VolumeCopy {
    fn from(object: PoolVolume) -> Self {
        let meta = Meta::of(Kind::PoolVolume, &object.metadata);
        Self {
            name: meta.name().into(),
            meta,
            generation: object.metadata.generation.unwrap_or_default(),
            created: object.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            spec: object.spec,
            status: object.status,
            saved_pv: object.metadata.annotations.and_then(|mut it| it.remove(names::REPLACEMENT)),
        }
    }
}
