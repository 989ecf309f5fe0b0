//! One volume, a step at a time: the agent asks, does the step, looks at the disk, and asks again.

use localpool_api::{Bytes, Cause, GrowthStatus, Intent, Phase, PoolVolumeStatus, Reason};

use super::{
    advice::{in_trash_and_in_place, record_missing, recorded_for},
    found::{Found, Manifest, Stored},
};
use crate::model::{Pv, PvPhase, Timestamp, VolumeCopy, after};

/// What is at a volume's path.
#[derive(Clone, Debug)]
pub enum Lookup {
    /// The disk is away, or the record or the data cannot be read.
    Fault(Cause),
    /// The disk does not answer, so nothing could be looked at.
    NotAnswering(Cause),
    /// A person has accepted another disk in place of the volume's.
    Replaced,
    /// The right disk, with no record of the volume.
    Absent,
    /// Data that is no other volume's lies where this one's should, and no record leads to it.
    Unrecorded,
    /// The volume has no record, and its directory is recorded for this other one, which has no PV.
    /// Either the records or the cluster's objects are an old copy, and only a person knows which.
    RecordedFor(String),
    /// The volume's record says that it is in the trash, and files that are no other volume's lie in
    /// its directory. They are newer than the trash if the record is an old copy.
    InTrashAndInPlace,
    /// A record whose directory somebody has removed.
    Hollow(Box<Found>),
    Found(Box<Found>),
}

/// What the steps so far have shown.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The PV as the API server has it, once read.
    pub pv: Option<Option<Pv>>,
    /// The volume is not fresh and empty, so it cannot be fenced or discarded.
    pub used: bool,
    pub needs_unmount: bool,
    /// Why the last step failed.
    pub failure: Option<Cause>,
    /// What the volume takes on the disk, as last measured.
    pub occupied: Bytes,
    /// Why its path takes no writes.
    pub write_failure: Option<Cause>,
    /// The directory has been found to be this volume's alone.
    pub holds_directory: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    ReadPv,
    /// Admit it against the ledger, then make it.
    Create,
    /// Record a directory that is already there.
    Adopt,
    /// Check that the recorded directory is this volume's alone.
    Hold,
    Record(Box<Manifest>),
    Fence,
    Unfence,
    /// Take it out of the trash, to the directory that the PoolVolume names.
    Untrash,
    /// Admit any added bytes against the ledger, then grow.
    Grow(Bytes),
    Discard,
    Trash {
        expires: Timestamp,
    },
    Erase,
}

impl Step {
    pub fn name(&self) -> &'static str {
        match self {
            Self::ReadPv => "read_pv",
            Self::Create => "create",
            Self::Adopt => "adopt",
            Self::Hold => "hold",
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

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Do(Step),
    /// Nothing is left to do. Holds the status to write, unless that would say nothing new.
    Report(Option<PoolVolumeStatus>),
}

pub fn next(volume: &VolumeCopy, lookup: &Lookup, progress: &Progress, now: Timestamp) -> Next {
    let outcome = match volume.spec.intent {
        Intent::Create | Intent::Adopt | Intent::Keep | Intent::Fence => {
            serve(volume, lookup, progress)
        }
        Intent::Discard | Intent::Erase | Intent::Release => end(volume, lookup, progress, now),
    };
    match outcome {
        Err(step) => Next::Do(step),
        Ok(mut status) => {
            // Following the generation alone would cost every volume a write.
            let awaited =
                volume.spec.intent != Intent::Keep || volume.spec.hold_mounts_until.is_some();
            let before = volume.status.as_ref();
            status.observed_generation =
                before.filter(|_| !awaited).map_or(volume.generation, |s| s.observed_generation);
            let changed = before != Some(&status);
            Next::Report(
                changed.then_some(PoolVolumeStatus {
                    observed_generation: volume.generation,
                    ..status
                }),
            )
        }
    }
}

/// Whether a new mount must wait for the old ones to go, so that the filesystem can grow.
pub fn holds_mounts(volume: &VolumeCopy, now: Timestamp) -> bool {
    volume.spec.hold_mounts_until.as_ref().is_some_and(|until| now < until.0)
}

/// The status to report, or the step that comes first.
type Outcome = Result<PoolVolumeStatus, Step>;

fn status(volume: &VolumeCopy, phase: Phase, fault: Option<Cause>) -> PoolVolumeStatus {
    let size = volume.status.as_ref().map(|status| status.size).unwrap_or_default();
    PoolVolumeStatus { phase, fault, size, ..PoolVolumeStatus::default() }
}

fn serve(volume: &VolumeCopy, lookup: &Lookup, progress: &Progress) -> Outcome {
    let record = &volume.spec.volume;
    // Once it has been reported, a volume is never made again: that would be an empty stand-in.
    let may_create = volume.spec.intent == Intent::Create && volume.status.is_none();
    let adopting = volume.spec.intent == Intent::Adopt;
    let missing = |reason, message: String| {
        let phase =
            if volume.spec.intent == Intent::Create { Phase::Refused } else { Phase::Unavailable };
        Ok(status(volume, phase, Some(Cause::new(reason, message))))
    };
    let found = match lookup {
        _ if volume.spec.intent == Intent::Create && volume.in_phase(Phase::Refused) => {
            return Ok(volume.status.clone().unwrap_or_default());
        }
        Lookup::NotAnswering(cause) if let Some(last) = as_last_seen(volume, cause) => {
            return Ok(last);
        }
        Lookup::Fault(cause) | Lookup::NotAnswering(cause) => {
            return missing(cause.reason, cause.message.clone());
        }
        Lookup::Replaced => {
            let message =
                format!("{} holds a new disk, and the volume was on the old one", record.path);
            return missing(Reason::DiskChanged, message);
        }
        Lookup::Found(found) if !matches!(found.state, Stored::Creating | Stored::Erasing) => found,
        // One that was bound through a PV of ours is being restored, and must have its record.
        Lookup::Absent | Lookup::Unrecorded | Lookup::RecordedFor(_)
            if adopting && record.pv_uid.is_none() =>
        {
            let failure = progress.failure.clone().ok_or(Step::Adopt)?;
            return missing(failure.reason, failure.message);
        }
        _ if may_create => {
            let failure = progress.failure.clone().ok_or(Step::Create)?;
            return missing(failure.reason, failure.message);
        }
        Lookup::Unrecorded => return missing(Reason::RecordMissing, record_missing(volume)),
        Lookup::RecordedFor(other) => {
            return missing(Reason::RecordMissing, recorded_for(volume, other));
        }
        Lookup::InTrashAndInPlace => {
            return missing(Reason::RecordMissing, in_trash_and_in_place(volume));
        }
        _ => {
            return missing(
                Reason::DataMissing,
                format!("{} is not on its disk", record.location()),
            );
        }
    };

    let is_trashed = matches!(found.state, Stored::Trashed { .. });
    if !is_trashed && found.manifest.volume.directory != record.directory {
        let message = format!(
            "the data is at {}, not at {}; `kubectl localpool restore {}` corrects the PV",
            found.manifest.volume.location(),
            record.location(),
            volume.meta.name()
        );
        return missing(Reason::DataMissing, message);
    }
    if adopting && !is_trashed && !progress.holds_directory {
        let failure = progress.failure.clone().ok_or(Step::Hold)?;
        return missing(failure.reason, failure.message);
    }

    let fencing = volume.spec.intent == Intent::Fence;
    // Told once, so that the controller does not ask again.
    let used = volume.in_phase(Phase::Used) || (fencing && progress.used);
    if progress.failure.is_none() {
        match found.state {
            Stored::Trashed { .. } => return Err(Step::Untrash),
            Stored::Fenced if !fencing => return Err(Step::Unfence),
            Stored::Ready if fencing && !used => return Err(Step::Fence),
            _ => {}
        }
        keep_record(volume, found, progress)?;
        if found.usable < record.size.max(found.manifest.volume.size)
            && !fencing
            && !progress.needs_unmount
        {
            return Err(Step::Grow(record.size));
        }
    }
    let phase = match (found.state, &progress.failure) {
        (Stored::Fenced, _) if fencing => Phase::Fenced,
        (Stored::Trashed { .. }, Some(failure))
            if failure.reason == Reason::DirectoryTaken && !adopting =>
        {
            let (why, name) = (&failure.message, volume.meta.name());
            let message = format!(
                "{why}; `kubectl localpool restore {name}` gives it a directory of its own"
            );
            return missing(failure.reason, message);
        }
        (Stored::Fenced | Stored::Trashed { .. }, Some(failure)) => {
            return missing(failure.reason, failure.message.clone());
        }
        _ if used => Phase::Used,
        _ => Phase::Ready,
    };
    let storage = found.manifest.volume.size;
    let growth = (found.usable < record.size.max(storage)).then(|| GrowthStatus {
        target: record.size,
        storage,
        fault: progress.failure.clone(),
    });
    Ok(PoolVolumeStatus {
        phase,
        size: found.usable,
        growth,
        over_size: over_size(volume, storage, progress),
        fault: progress.write_failure.clone(),
        ..PoolVolumeStatus::default()
    })
}

/// The data on a disk that hangs is not lost, so a volume that was ready stays so, with a fault.
fn as_last_seen(volume: &VolumeCopy, cause: &Cause) -> Option<PoolVolumeStatus> {
    let was_ready = volume.in_phase(Phase::Ready) || volume.in_phase(Phase::Used);
    // A plugin that waits for its directory to be held must not take an old answer for that.
    let mut last =
        volume.status.clone().filter(|_| was_ready && volume.spec.intent != Intent::Adopt)?;
    last.fault = Some(cause.clone());
    // Or its pods would be evicted for a growth that cannot happen.
    last.growth.iter_mut().for_each(|growth| growth.fault = Some(cause.clone()));
    Some(last)
}

/// The reported figure moves only when it is off by a quarter, so a busy volume costs few writes.
fn over_size(volume: &VolumeCopy, size: Bytes, progress: &Progress) -> Option<Bytes> {
    let held = Some(progress.occupied).filter(|held| {
        *held > size && volume.spec.volume.backend == localpool_api::Backend::Directory
    })?;
    let before = volume.status.as_ref().and_then(|status| status.over_size);
    Some(
        before
            .filter(|before| *before > size && before.0.abs_diff(held.0) < held.0 / 4)
            .unwrap_or(held),
    )
}

/// Brings the manifest up to date.
///
/// The PV UID decides what may be erased, so a known one changes only for a PV that is bound right
/// now. Otherwise a restored etcd could pass an old PV off as the owner of a restored volume.
fn keep_record(volume: &VolumeCopy, found: &Found, progress: &Progress) -> Result<(), Step> {
    let (asked, mut manifest) = (&volume.spec.volume, found.manifest.clone());
    let record = &mut manifest.volume;
    let takes_over = match (&record.pv_uid, &asked.pv_uid) {
        (_, None) => false,
        (None, Some(_)) => true,
        (Some(known), Some(uid)) if known == uid => true,
        (Some(_), Some(uid)) => {
            let live = progress.pv.as_ref().ok_or(Step::ReadPv)?;
            live.as_ref().is_some_and(|pv| pv.meta.uid == *uid && pv.phase == PvPhase::Bound)
        }
    };
    if takes_over {
        record.pv_uid.clone_from(&asked.pv_uid);
        record.claim.clone_from(&asked.claim);
        record.pool.clone_from(&asked.pool);
        record.storage_class.clone_from(&asked.storage_class);
    }
    record.trash_retention = asked.trash_retention.or(record.trash_retention);
    manifest.released = volume.spec.intent == Intent::Release;
    if manifest == found.manifest { Ok(()) } else { Err(Step::Record(Box::new(manifest))) }
}

fn end(volume: &VolumeCopy, lookup: &Lookup, progress: &Progress, now: Timestamp) -> Outcome {
    let done = Ok(status(volume, Phase::Done, None));
    let failed = |message: &str| {
        Ok(status(volume, Phase::Unavailable, Some(Cause::new(Reason::DeleteFailed, message))))
    };
    let kept = |why: &str| {
        let message = format!(
            "{why}; delete the PV to keep the data as an orphan, which can be restored or purged"
        );
        Ok(status(volume, Phase::Ready, Some(Cause::new(Reason::NotDeleted, message))))
    };
    let found = match (lookup, &progress.failure) {
        // By now, whatever is at its directory is somebody else's.
        _ if volume.answered(Phase::Done) => return done,
        (Lookup::Fault(cause) | Lookup::NotAnswering(cause), _) | (_, Some(cause)) => {
            return failed(&cause.message);
        }
        // The data stays either way, and is listed as having no record.
        (Lookup::Unrecorded | Lookup::RecordedFor(_), None)
            if volume.spec.intent == Intent::Release =>
        {
            return done;
        }
        (Lookup::Unrecorded, None) => return failed(&record_missing(volume)),
        // The PV is all that says whose files these may be, so only an administrator removes it.
        (Lookup::RecordedFor(other), None) => {
            let fault = Cause::new(Reason::NotDeleted, recorded_for(volume, other));
            return Ok(status(volume, Phase::Unavailable, Some(fault)));
        }
        (Lookup::Absent | Lookup::Replaced | Lookup::InTrashAndInPlace, None) => return done,
        (Lookup::Found(found) | Lookup::Hollow(found), None) => found,
    };
    match (volume.spec.intent, found.state) {
        (Intent::Release, Stored::Trashed { .. }) if matches!(lookup, Lookup::Found(_)) => {
            Err(Step::Untrash)
        }
        (Intent::Release, _) => keep_record(volume, found, progress).and(done),
        (Intent::Discard, _) if progress.used => {
            kept("the volume was to be re-placed, and is not empty")
        }
        (Intent::Discard, _) => Err(Step::Discard),
        (_, Stored::Trashed { .. }) => done,
        (_, state) => {
            keep_record(volume, found, progress)?;
            let record = &found.manifest.volume;
            let retention = record.trash_retention.unwrap_or_default().duration();
            match progress.pv.as_ref().ok_or(Step::ReadPv)? {
                // Its claim went while the PV was being written. Discarding can lose nothing.
                Some(pv) if pv.is_deletable() && record.pv_uid.is_none() && !progress.used => {
                    Err(Step::Discard)
                }
                Some(pv) if record.pv_uid.as_ref() != Some(&pv.meta.uid) => kept(
                    "the PV is not the one that the volume was bound through, as after a restore from YAML",
                ),
                Some(pv)
                    if pv.is_deletable() && (retention.is_zero() || state == Stored::Erasing) =>
                {
                    Err(Step::Erase)
                }
                Some(pv) if pv.is_deletable() => {
                    Err(Step::Trash { expires: after(now, retention) })
                }
                _ => failed("the PV is no longer Released with the reclaim policy Delete"),
            }
        }
    }
}
