//! Tells apart the PoolVolumes that ask for their copy, give it up, or take part in a move.

use localpool_api::{Intent, OutgoingStep, Phase, PoolVolumeStatus, Reason};

use super::{
    commit::commit,
    fill::{fill, last_round},
    remove::remove,
    serve::serve,
    snapshot::snapshot,
    source::source,
    status::report,
    step::{Findings, Next, Retry},
};
use crate::{
    agent::{
        advice::superseded,
        found::{Stored, Superseded},
        lookup::Lookup,
    },
    model::{Timestamp, VolumeCopy},
};

/// Decides the next step for a PoolVolume, or its status once no step is left.
pub fn next(copy: &VolumeCopy, lookup: &Lookup, findings: &Findings, now: Timestamp) -> Next {
    let intent = copy.spec.intent;
    let is_snapshot_on_disk =
        matches!(lookup, Lookup::Found(it) | Lookup::DataMissing(it) if it.is_snapshot());
    if copy.is_snapshot() || is_snapshot_on_disk {
        return snapshot(copy, lookup, findings, now);
    }
    if let Lookup::Found(found) = lookup
        && found.is_uncommitted()
        && intent != Intent::Fill
    {
        return commit(copy, found, findings);
    }
    // The claim may be deleted during a cancel. Its source is then put back, and removed as any other.
    let is_put_back_first = matches!(intent, Intent::Erase | Intent::Release)
        && copy.outgoing_step() == Some(OutgoingStep::Resume)
        && matches!(lookup, Lookup::Found(found) if found.state == Stored::SetAside);
    let outgoing = copy.spec.outgoing.as_ref();
    if let Some(outgoing) = outgoing.filter(|_| intent == Intent::Keep || is_put_back_first) {
        return source(copy, outgoing, lookup, findings, now);
    }
    // A `restore` that went by an outdated status must not bring it back unawares.
    let is_restore = intent == Intent::Adopt && copy.spec.even_if_superseded;
    if let Some(mark) = superseded_mark(lookup).filter(|_| !is_restore) {
        return match intent {
            // Its PV is an outdated one, which decides nothing about the data. The copy stays as it
            // is, set aside or in the trash, and the PV may go.
            Intent::Discard | Intent::Erase | Intent::Release => report(copy, Phase::Done, None),
            _ => report(copy, Phase::Unavailable, Some(superseded(copy, mark))),
        };
    }
    match intent {
        Intent::Fill => fill(copy, lookup, findings, now),
        Intent::Create | Intent::Adopt | Intent::Keep | Intent::Fence => {
            serve(copy, lookup, findings)
        }
        Intent::Discard | Intent::Erase | Intent::Release => remove(copy, lookup, findings, now),
    }
}

fn superseded_mark(lookup: &Lookup) -> Option<&Superseded> {
    match lookup {
        Lookup::Found(found) | Lookup::DataMissing(found) if found.is_whole() => {
            found.superseded.as_ref()
        }
        _ => None,
    }
}

/// Says when to reconcile a copy again that has ended in `status`, if no event comes sooner.
pub fn next_retry(
    copy: &VolumeCopy,
    status: &PoolVolumeStatus,
    findings: &Findings,
    now: Timestamp,
) -> Option<Retry> {
    // The agent watches neither PVs nor mounts.
    let awaited = [Reason::StillMounted, Reason::Switching];
    if status.fault.as_ref().is_some_and(|fault| awaited.contains(&fault.reason)) {
        return Some(Retry::Quickly);
    }
    let has_rounds = status.fill.as_ref().is_some_and(|fill| fill.complete.is_none())
        && copy.spec.incoming.is_some()
        && !findings.is_erase_job_running;
    findings.retry().or_else(|| {
        let look = findings.rounds.next_look(last_round(copy), now);
        has_rounds.then_some(Retry::After(look))
    })
}
