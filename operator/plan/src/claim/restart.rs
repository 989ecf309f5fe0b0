//! Recreates the pods of a claim whose filesystem cannot grow under them.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Cause, ClaimState, Reason, names};
use serde_json::json;

use super::{
    Subject,
    evict::{dry_runs, evict, may_delete, may_evict, needs_unmount},
};
use crate::{
    Effect, Plan, Timestamp, after,
    view::{Claim, Owner, Pod, Restart},
    world::Note,
};

pub(super) const TRY_LIMIT: u32 = 3;
/// How long a try has to finish the resize, beyond the pods' grace period.
const TRY_TIME: Duration = Duration::from_secs(180);
/// After a try that failed, the pods get to run at the old size for this long.
const REST: Duration = Duration::from_secs(300);

/// The tries made for the claim's present request.
pub(super) fn tries(claim: &Claim) -> Option<Restart> {
    claim.restart().filter(|restart| restart.size == claim.request)
}

pub(super) fn record(claim: &Claim, restart: Option<&Restart>) -> Effect {
    let text = restart.map(|restart| json!(restart).to_string());
    Effect::annotate(claim.meta.target(), json!({ names::RESTART: text }))
}

/// Whether the resize has been pending on the node for `wait`.
pub(super) fn has_waited(
    subject: &Subject,
    state: ClaimState,
    wait: Duration,
    plan: &mut Plan,
) -> bool {
    let Subject { world, claim, now, .. } = *subject;
    // From when this state began: a pod that has just arrived deserves the whole wait too.
    let seen = world.seen(&claim.meta.key).filter(|seen| seen.state == state);
    plan.reached(after(seen.map_or(now, |seen| seen.state_since), wait), now)
}

/// `wait` is set for another driver's claim.
pub(super) fn plan(subject: &Subject, wait: Option<Duration>, plan: &mut Plan) -> Cause {
    let Subject { claim, now, .. } = *subject;
    let mounting: Vec<&Pod> = subject
        .pods
        .iter()
        .copied()
        .filter(|pod| pod.node.is_some() && !pod.meta.terminating)
        .collect();
    let before = tries(claim);
    if let Some(restart) = &before
        && !restart.pods.is_empty()
        && !plan.reached(restart.deadline.0, now)
    {
        let old: Vec<&Pod> =
            mounting.into_iter().filter(|p| restart.pods.contains(&p.meta.uid)).collect();
        return evict(subject, &old, restart.deadline.0, plan).err().unwrap_or_else(recreating);
    }
    let stuck = match wait {
        Some(wait) => has_waited(subject, ClaimState::FsResizePending, wait, plan),
        None => needs_unmount(subject),
    };
    if wait.is_none() && stuck {
        hold_while_leaving(subject, plan);
    }
    if !stuck || mounting.is_empty() {
        let message =
            format!("the storage has grown to {}, and the filesystem has yet to", claim.request);
        return Cause::new(Reason::WaitingForKubelet, message);
    }
    begin(subject, &mounting, before, wait.unwrap_or_default(), plan)
        .err()
        .unwrap_or_else(recreating)
}

fn recreating() -> Cause {
    Cause::new(
        Reason::RecreatingPods,
        "the filesystem cannot grow while mounted, so its pods are recreated",
    )
}

/// Pods that somebody else deletes are a chance too, if a quick replacement is kept from mounting.
fn hold_while_leaving(subject: &Subject, plan: &mut Plan) {
    let mut started = subject.pods.iter().filter(|pod| pod.started).peekable();
    if started.peek().is_some()
        && started.all(|pod| pod.meta.terminating)
        && let Some(volume) = subject.volume.filter(|v| v.spec.hold_mounts_until.is_none())
    {
        let until = deadline(subject, Duration::ZERO);
        plan.effects.extend(volume.edit(|spec| spec.hold_mounts_until = Some(Time(until))));
    }
}

/// In whole seconds, as it is stored.
fn deadline(subject: &Subject, wait: Duration) -> Timestamp {
    let grace = subject.pods.iter().map(|pod| pod.grace).max().unwrap_or_default();
    let deadline =
        after(subject.now, TRY_TIME.max(wait).saturating_add(grace.min(Duration::from_secs(3600))));
    Timestamp::from_second(deadline.as_second()).unwrap_or(deadline)
}

fn begin(
    subject: &Subject,
    pods: &[&Pod],
    before: Option<Restart>,
    wait: Duration,
    plan: &mut Plan,
) -> Result<(), Cause> {
    let Subject { world, claim, .. } = *subject;
    let tried = before.as_ref().map_or(0, |restart| restart.tries);
    if tried >= TRY_LIMIT {
        release_turn(subject, plan);
        let message = format!(
            "recreating its pods {tried} times did not finish the resize; stop all pods that use the claim, or remove the annotation {} to try again",
            names::RESTART
        );
        return Err(Cause::new(Reason::TriesExhausted, message));
    }
    may_evict(subject, pods)?;
    may_delete(subject, pods, plan).inspect_err(|_| release_turn(subject, plan))?;
    if let Some(failed) = before.filter(|restart| !restart.pods.is_empty())
        && !plan.reached(after(failed.deadline.0, REST), subject.now)
    {
        release_turn(subject, plan);
        let message = format!(
            "try {tried} of {TRY_LIMIT} did not finish the resize; something besides its pods may have the volume mounted"
        );
        return Err(Cause::new(Reason::GrowthFailed, message));
    }
    let mut workloads: Vec<String> = (pods.iter())
        .filter_map(
            |pod| if let Owner::Controller(uid) = &pod.owner { Some(uid.clone()) } else { None },
        )
        .collect();
    workloads.sort();
    workloads.dedup();
    for workload in workloads.iter().map(|uid| claim.meta.key.sibling(uid)) {
        if let Some(other) = world.turn_holders(&workload).find(|holder| **holder != claim.meta.key)
        {
            let message = format!(
                "claim {other} of the same workload goes first, until its pods are Ready again"
            );
            return Err(Cause::new(Reason::WaitingForTurn, message));
        }
    }
    for uid in &workloads {
        plan.remember(Note::Turn(claim.meta.key.sibling(uid), claim.meta.key.clone()));
    }
    let restart = Restart {
        size: claim.request,
        tries: tried + 1,
        deadline: Time(deadline(subject, wait)),
        pods: pods.iter().map(|pod| pod.meta.uid.clone()).collect(),
        workloads,
    };
    plan.effects.extend(dry_runs(pods));
    plan.push(record(claim, Some(&restart)));
    Ok(())
}

/// Once the claim is no longer fs-resize-pending: passes the turn on, and forgets finished tries.
pub(super) fn wind_down(subject: &Subject, plan: &mut Plan) {
    let claim = subject.claim;
    match claim.restart() {
        Some(restart) if !restart.workloads.is_empty() => release_turn(subject, plan),
        Some(restart) if claim.capacity < restart.size || claim.fs_resize_pending() => {}
        _ if claim.annotation(names::RESTART).is_some() => plan.push(record(claim, None)),
        _ => {}
    }
}

fn release_turn(subject: &Subject, plan: &mut Plan) {
    let Some(restart) = subject.claim.restart().filter(|r| !r.workloads.is_empty()) else { return };
    let recovered = match subject.pods.as_slice() {
        // The workload may have been scaled down meanwhile.
        [] => plan.reached(restart.deadline.0, subject.now),
        pods => pods.iter().all(|pod| pod.ready && !pod.meta.terminating),
    };
    if recovered {
        plan.push(record(subject.claim, Some(&Restart { workloads: Vec::new(), ..restart })));
    }
}
