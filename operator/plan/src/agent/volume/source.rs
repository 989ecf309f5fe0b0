//! Answers the source of a move: sets it aside, puts it back, or retires it to the trash.

use std::time::Duration;

use localpool_api::{Cause, Outgoing, OutgoingStep, Phase, PoolVolumeStatus, Reason};

use super::{
    serve::serve,
    status::report,
    step::{Findings, Next, Step},
};
use crate::{
    agent::{
        advice::superseded,
        found::{Found, Stored, Superseded},
        lookup::Lookup,
    },
    model::{Pv, Timestamp, VolumeCopy, after},
};

/// A source stays in the trash for this long, whatever its pool's trashRetention.
const SHORTEST_RETENTION: Duration = Duration::from_secs(3600);

/// Decides for the intent Keep with `outgoing`.
pub(super) fn source(
    copy: &VolumeCopy,
    outgoing: &Outgoing,
    lookup: &Lookup,
    findings: &Findings,
    now: Timestamp,
) -> Next {
    let retires = outgoing.step == OutgoingStep::Retire;
    let is_gone = |found: &Found| matches!(found.state, Stored::Trashed { .. } | Stored::Erasing);
    match lookup {
        _ if retires && copy.answered(Phase::Done) => report(copy, Phase::Done, None),
        Lookup::Absent | Lookup::Replaced | Lookup::RecordedFor(_) | Lookup::InTrashAndInPlace
            if retires =>
        {
            report(copy, Phase::Done, None)
        }
        Lookup::Found(found) | Lookup::DataMissing(found) if retires && is_gone(found) => {
            report(copy, Phase::Done, None)
        }
        // The last status may be from before it was set aside, so it is not repeated.
        Lookup::NotAnswering(cause)
            if !matches!(outgoing.step, OutgoingStep::Send | OutgoingStep::Hold) =>
        {
            report(copy, Phase::Unavailable, Some(cause.clone()))
        }
        Lookup::DataMissing(found) if retires && found.state == Stored::SetAside => {
            retire(copy, found, findings, now)
        }
        Lookup::Found(found) | Lookup::DataMissing(found)
            if let Some(mark) = found.superseded.as_ref().filter(|_| found.is_whole()) =>
        {
            // Where the record does not tell, only the steps that ask the live PV are taken.
            let asks_pv = matches!(outgoing.step, OutgoingStep::Resume | OutgoingStep::Retire);
            let is_this_move = found.state == Stored::SetAside
                && (mark.is_for(&outgoing.to.name) || (mark.successor.is_none() && asks_pv));
            match outgoing.step {
                _ if !is_this_move => {
                    report(copy, Phase::Unavailable, Some(superseded(copy, mark)))
                }
                _ if matches!(lookup, Lookup::DataMissing(_)) => serve(copy, lookup, findings),
                OutgoingStep::Retire => retire(copy, found, findings, now),
                OutgoingStep::Resume => resume(copy, found, findings),
                _ => stay_aside(copy, outgoing, found, mark, findings),
            }
        }
        Lookup::Found(found) if found.state == Stored::Ready && found.belongs_to(copy) => {
            match (outgoing.step, &findings.failure) {
                (OutgoingStep::SetAside, None) => Next::Do(Step::SetAside(outgoing.to.clone())),
                (OutgoingStep::SetAside, Some(failure)) => answer(Phase::Ready, found, failure),
                (OutgoingStep::Retire, _) => answer(Phase::Ready, found, &never_set_aside(copy)),
                _ => serve(copy, lookup, findings),
            }
        }
        _ => serve(copy, lookup, findings),
    }
}

/// Gives the token out only after the step has succeeded, since the agent may have died within it.
fn stay_aside(
    copy: &VolumeCopy,
    outgoing: &Outgoing,
    found: &Found,
    mark: &Superseded,
    findings: &Findings,
) -> Next {
    let reported = copy.status.as_ref().and_then(|status| status.set_aside.as_ref());
    let is_done = findings.is_set_aside || reported == Some(&mark.token);
    match &findings.failure {
        Some(failure) if !is_done => answer(Phase::Unavailable, found, failure),
        None if !is_done && outgoing.step == OutgoingStep::SetAside => {
            Next::Do(Step::SetAside(outgoing.to.clone()))
        }
        _ => Next::Report(PoolVolumeStatus {
            phase: Phase::SetAside,
            size: found.usable,
            set_aside: is_done.then(|| mark.token.clone()),
            ..PoolVolumeStatus::default()
        }),
    }
}

/// Puts the copy back, unless the live PV shows that the move may yet be committed, or has been.
fn resume(copy: &VolumeCopy, found: &Found, findings: &Findings) -> Next {
    let awaited = format!("{} is put back in use", copy.spec.volume.location());
    let allows = |pv: &Pv| pv.is_committed_to(&copy.name);
    if_pv_allows(copy, found, findings, allows, Step::PutBack, (&awaited, "it"))
}

/// Trashes the copy, unless the live PV shows that the move may yet be cancelled, or has been.
fn retire(copy: &VolumeCopy, found: &Found, findings: &Findings, now: Timestamp) -> Next {
    let retention = copy.spec.volume.trash_retention.or(found.manifest.volume.trash_retention);
    let expires = after(now, retention.unwrap_or_default().duration().max(SHORTEST_RETENTION));
    let awaited = format!("{} goes to the trash", copy.spec.volume.location());
    let allows = |pv: &Pv| pv.is_committed_to(&pv.copy) && pv.copy.epoch() > copy.name.epoch();
    if_pv_allows(copy, found, findings, allows, Step::Trash { expires }, (&awaited, "a later copy"))
}

/// Takes `step` if there is no PV, or the live one `allows` it. The texts say what is put off, and
/// which copy the PV would have to name.
fn if_pv_allows(
    copy: &VolumeCopy,
    found: &Found,
    findings: &Findings,
    allows: impl Fn(&Pv) -> bool,
    step: Step,
    (awaited, named): (&str, &str),
) -> Next {
    match (&findings.failure, &findings.pv) {
        (Some(failure), _) => answer(Phase::SetAside, found, failure),
        (None, None) => Next::Do(Step::ReadPv),
        (None, Some(pv)) if pv.as_ref().is_none_or(allows) => Next::Do(step),
        (None, Some(_)) => {
            let pv = copy.name.volume();
            let message = format!("{awaited} only once PV {pv} is committed to {named}");
            answer(Phase::SetAside, found, &Cause::new(Reason::Switching, message))
        }
    }
}

fn never_set_aside(copy: &VolumeCopy) -> Cause {
    let message = format!(
        "{} was not taken out of use for the move and may have newer data, so it is kept as an \
         orphan; `kubectl localpool doctor` says how to restore or purge it",
        copy.spec.volume.location()
    );
    Cause::new(Reason::NotDeleted, message)
}

fn answer(phase: Phase, found: &Found, fault: &Cause) -> Next {
    let (size, fault) = (found.usable, Some(fault.clone()));
    Next::Report(PoolVolumeStatus { phase, size, fault, ..PoolVolumeStatus::default() })
}
