//! Answers a PoolVolume that asks for its copy to be made, adopted, kept or fenced.

use localpool_api::{Cause, GrowthStatus, Intent, Phase, PoolVolumeStatus, Reason};

use super::{
    record::update_manifest,
    status::report,
    step::{Findings, Next, Step},
};
use crate::{
    agent::{
        advice::{contested, in_trash_and_in_place, partly_erased, record_missing, recorded_for},
        degraded::with_health,
        found::{Found, Stored},
        lookup::Lookup,
    },
    model::VolumeCopy,
};

/// Decides for the intents Create, Adopt, Keep and Fence.
pub(super) fn serve(copy: &VolumeCopy, lookup: &Lookup, findings: &Findings) -> Next {
    let (record, intent) = (&copy.spec.volume, copy.spec.intent);
    let missing = |reason, message: String| unavailable(copy, Cause::new(reason, message));
    match lookup {
        _ if intent == Intent::Create && copy.in_phase(Phase::Refused) => {
            Next::Report(copy.status.clone().unwrap_or_default())
        }
        Lookup::NotAnswering(cause) if let Some(last) = as_last_seen(copy, cause) => {
            Next::Report(last)
        }
        // Once its record is gone, only the status still says that files are missing.
        _ if copy.partly_erased().is_some() && lookup.lacks_record() => {
            unavailable(copy, partly_erased(copy))
        }
        Lookup::Fault(cause) | Lookup::NotAnswering(cause) => unavailable(copy, cause.clone()),
        Lookup::Replaced => missing(
            Reason::DiskChanged,
            format!(
                "{path} holds a new disk, and the volume was on the old one; `kubectl localpool \
                 release {node}:{path}` creates that disk's claims again, empty",
                node = copy.spec.node,
                path = record.path
            ),
        ),

        Lookup::Found(found) if intent == Intent::Create && is_late(copy, found) => missing(
            Reason::ProvisioningFailed,
            format!("volume {} exists already, and cannot be used for a new claim", copy.name),
        ),
        Lookup::Found(found) if found.is_whole() => serve_found(copy, found, findings),
        Lookup::Found(found) if found.state == Stored::Erasing => {
            unavailable(copy, partly_erased(copy))
        }
        Lookup::HalfDiscarded => try_once(copy, findings, Step::Discard),
        Lookup::Discarded(access) => try_once(copy, findings, Step::Create(*access)),
        // One that was bound through a PV of ours is being restored, and must have its record.
        Lookup::Absent | Lookup::Unrecorded | Lookup::RecordedFor(_)
            if intent == Intent::Adopt && record.pv_uid.is_none() =>
        {
            try_once(copy, findings, Step::Adopt)
        }
        // Once it has been reported, a copy is never made again: that would be an empty stand-in.
        _ if intent == Intent::Create && copy.status.is_none() => {
            try_once(copy, findings, Step::Create(record.access))
        }
        // A running `adopt` has another provisioner's PV, which nobody should be told to delete.
        // Plain `mend` clears the way for it, and explains any other case.
        Lookup::Contested(_) if intent == Intent::Adopt => {
            missing(Reason::RecordMissing, record_missing(copy))
        }
        Lookup::Contested(rival) => missing(Reason::RecordMissing, contested(copy, rival)),
        Lookup::Unrecorded => missing(Reason::RecordMissing, record_missing(copy)),
        Lookup::RecordedFor(other) => missing(Reason::RecordMissing, recorded_for(copy, other)),
        Lookup::InTrashAndInPlace => missing(Reason::RecordMissing, in_trash_and_in_place(copy)),
        Lookup::Absent | Lookup::DataMissing(_) | Lookup::Found(_) => {
            missing(Reason::DataMissing, format!("{} is not on its disk", record.location()))
        }
    }
}

/// Whether a request to create the copy has arrived after an earlier one was served, and the copy
/// was used or deleted.
fn is_late(copy: &VolumeCopy, found: &Found) -> bool {
    found.is_given_up() || (found.mounted_once && copy.status.is_none())
}

/// Decides for a copy that has its record and its data.
fn serve_found(copy: &VolumeCopy, found: &Found, findings: &Findings) -> Next {
    let record = &copy.spec.volume;
    let is_trashed = matches!(found.state, Stored::Trashed { .. } | Stored::SetAside);
    if !is_trashed && found.manifest.volume.directory != record.directory {
        let message = format!(
            "the data is at {}, not at {}; `kubectl localpool restore {}` corrects the PV",
            found.manifest.volume.location(),
            record.location(),
            copy.name
        );
        return unavailable(copy, Cause::new(Reason::DataMissing, message));
    }
    if copy.spec.intent == Intent::Adopt && !is_trashed && !findings.holds_directory {
        return try_once(copy, findings, Step::CheckDirectory);
    }
    if findings.failure.is_none()
        && let Some(step) = step_for_found(copy, found, findings)
    {
        return Next::Do(step);
    }
    report_found(copy, found, findings)
}

fn step_for_found(copy: &VolumeCopy, found: &Found, findings: &Findings) -> Option<Step> {
    let is_fencing = copy.spec.intent == Intent::Fence;
    match found.state {
        Stored::Trashed { .. } | Stored::SetAside => Some(Step::Untrash),
        Stored::Fenced if !is_fencing => Some(Step::Unfence),
        Stored::Ready if is_fencing && !is_used(copy, findings) => Some(Step::Fence),
        _ => update_manifest(copy, found, findings).or_else(|| {
            let grows = is_too_small(copy, found) && !is_fencing && !findings.needs_unmount;
            grows.then_some(Step::Grow(copy.spec.volume.size))
        }),
    }
}

fn report_found(copy: &VolumeCopy, found: &Found, findings: &Findings) -> Next {
    let phase = match (found.state, &findings.failure) {
        (Stored::Fenced, _) if copy.spec.intent == Intent::Fence => Phase::Fenced,
        (Stored::Trashed { .. }, Some(failure))
            if failure.reason == Reason::DirectoryTaken && copy.spec.intent != Intent::Adopt =>
        {
            let (why, name) = (&failure.message, &copy.name);
            let message = format!(
                "{why}; `kubectl localpool restore {name}` gives it a directory of its own"
            );
            return unavailable(copy, Cause::new(failure.reason, message));
        }
        (Stored::Fenced | Stored::Trashed { .. } | Stored::SetAside, Some(failure)) => {
            return unavailable(copy, failure.clone());
        }
        _ if is_used(copy, findings) => Phase::Used,
        _ => Phase::Ready,
    };
    let storage = found.manifest.volume.size;
    let growth = is_too_small(copy, found).then(|| GrowthStatus {
        target: copy.spec.volume.size,
        storage,
        fault: findings.failure.clone(),
    });
    let status = PoolVolumeStatus {
        phase,
        size: found.usable,
        growth,
        fault: findings.write_failure.clone(),
        ..PoolVolumeStatus::default()
    };
    Next::Report(with_health(status, copy, &findings.health, (findings.occupied, storage)))
}

/// Takes `step`, or reports its failure if it has been tried.
fn try_once(copy: &VolumeCopy, findings: &Findings, step: Step) -> Next {
    findings.failure.clone().map_or(Next::Do(step), |failure| unavailable(copy, failure))
}

/// Reports that the copy cannot be served. One that was to be made is thereby refused for good.
fn unavailable(copy: &VolumeCopy, cause: Cause) -> Next {
    let phase =
        if copy.spec.intent == Intent::Create { Phase::Refused } else { Phase::Unavailable };
    report(copy, phase, Some(cause))
}

/// Whether fencing has found the copy used. That stays in the status, so that the controller does
/// not ask again.
fn is_used(copy: &VolumeCopy, findings: &Findings) -> bool {
    copy.in_phase(Phase::Used) || (copy.spec.intent == Intent::Fence && findings.used)
}

/// Whether the filesystem is smaller than the PoolVolume asks, or than the record promises.
fn is_too_small(copy: &VolumeCopy, found: &Found) -> bool {
    found.usable < copy.spec.volume.size.max(found.manifest.volume.size)
}

/// Repeats the status of a mountable copy whose disk hangs, with that fault. Its data is not lost.
fn as_last_seen(copy: &VolumeCopy, cause: &Cause) -> Option<PoolVolumeStatus> {
    // A plugin that waits for its directory to be held must not take an old answer for that.
    let mut last =
        copy.status.clone().filter(|_| copy.is_mountable() && copy.spec.intent != Intent::Adopt)?;
    last.fault = Some(cause.clone());
    // Without this, its pods would be evicted for a growth that cannot happen.
    last.growth.iter_mut().for_each(|growth| growth.fault = Some(cause.clone()));
    Some(last)
}
