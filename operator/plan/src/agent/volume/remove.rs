//! Answers a PoolVolume that gives its copy up. This is where it is decided that a PV's data is erased.

use localpool_api::{Cause, Intent, Phase, PoolVolumeStatus, Reason};

use super::{
    record::update_manifest,
    status::report,
    step::{Findings, Next, Step},
};
use crate::{
    agent::{
        advice::{contested, partly_erased, record_missing, recorded_for},
        found::{Found, Stored},
        lookup::Lookup,
    },
    model::{Timestamp, VolumeCopy, after},
};

/// Decides for the intents Discard, Erase and Release.
pub(super) fn remove(
    copy: &VolumeCopy,
    lookup: &Lookup,
    findings: &Findings,
    now: Timestamp,
) -> Next {
    let done = report(copy, Phase::Done, None);
    let found = match (lookup, &findings.failure) {
        // By now, whatever is at its directory is somebody else's.
        _ if copy.answered(Phase::Done) => return done,
        (Lookup::Fault(cause) | Lookup::NotAnswering(cause), _) | (_, Some(cause)) => {
            return failed(copy, &cause.message);
        }
        // The data stays either way, and is listed as having no record.
        (Lookup::Unrecorded | Lookup::RecordedFor(_) | Lookup::Contested(_), None)
            if copy.spec.intent == Intent::Release =>
        {
            return done;
        }
        (Lookup::Unrecorded, None) => return failed(copy, &record_missing(copy)),
        // The PV is all that says whose files these may be, so only an administrator removes it.
        (Lookup::RecordedFor(other), None) => return in_doubt(copy, recorded_for(copy, other)),
        (Lookup::Contested(rival), None) => return in_doubt(copy, contested(copy, rival)),
        (Lookup::Found(found) | Lookup::DataMissing(found), None) => found,
        (
            Lookup::Absent
            | Lookup::Discarded(_)
            | Lookup::HalfDiscarded
            | Lookup::Replaced
            | Lookup::InTrashAndInPlace,
            None,
        ) => return done,
    };
    match (copy.spec.intent, found.state) {
        (Intent::Release, Stored::Trashed { .. }) if matches!(lookup, Lookup::Found(_)) => {
            Next::Do(Step::Untrash)
        }
        (Intent::Release, _) => update_manifest(copy, found, findings).map_or(done, Next::Do),
        (Intent::Discard, _) if findings.used => {
            kept(found, "the volume was to be replaced by one on another node, but it is not empty")
        }
        (Intent::Discard, _) => Next::Do(Step::Discard),
        (_, Stored::Trashed { .. }) => done,
        _ => match update_manifest(copy, found, findings) {
            Some(step) => Next::Do(step),
            None => erase_if_pv_allows(copy, found, findings, now),
        },
    }
}

/// Erases or trashes a copy only if the live PV is the one in its record, and is Released with the
/// policy Delete.
fn erase_if_pv_allows(
    copy: &VolumeCopy,
    found: &Found,
    findings: &Findings,
    now: Timestamp,
) -> Next {
    let Some(live) = &findings.pv else { return Next::Do(Step::ReadPv) };
    let record = &found.manifest.volume;
    let retention = record.trash_retention.unwrap_or_default().duration();
    match live {
        // Whoever wants the volume back learns at once that it is too late.
        _ if findings.is_erase_job_running => {
            report(copy, Phase::Unavailable, Some(partly_erased(copy)))
        }
        // Its claim went while the PV was being written. Discarding can lose nothing.
        Some(pv) if pv.is_deletable() && record.pv_uid.is_none() && !findings.used => {
            Next::Do(Step::Discard)
        }
        Some(pv) if record.pv_uid.as_ref() != Some(&pv.meta.uid) || pv.copy_name() != copy.name => {
            kept(
                found,
                "the PV is not the one in the volume's record, as after a restore from YAML",
            )
        }
        Some(pv)
            if pv.is_deletable() && (retention.is_zero() || found.state == Stored::Erasing) =>
        {
            Next::Do(Step::Erase)
        }
        Some(pv) if pv.is_deletable() => Next::Do(Step::Trash { expires: after(now, retention) }),
        _ => failed(copy, "the PV is no longer Released with the reclaim policy Delete"),
    }
}

fn in_doubt(copy: &VolumeCopy, message: String) -> Next {
    report(copy, Phase::Unavailable, Some(Cause::new(Reason::NotDeleted, message)))
}

fn failed(copy: &VolumeCopy, message: &str) -> Next {
    report(copy, Phase::Unavailable, Some(Cause::new(Reason::DeleteFailed, message)))
}

/// The size is the record's, since the spec may have been rebuilt from an older PV.
fn kept(found: &Found, why: &str) -> Next {
    let message = format!(
        "{why}; delete the PV to keep the data as an orphan, which can be restored or purged"
    );
    Next::Report(PoolVolumeStatus {
        phase: Phase::Ready,
        fault: Some(Cause::new(Reason::NotDeleted, message)),
        size: found.manifest.volume.size,
        ..PoolVolumeStatus::default()
    })
}
