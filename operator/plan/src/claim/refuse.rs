//! What follows when the chosen node cannot take a pod's claims.
//!
//! The scheduler neither sums claims nor remembers a refusal. So before a choice is handed back, the
//! nodes that would refuse publish a lower `maximumVolumeSize` for a moment. Where no node would do
//! and the scheduler cannot know it, the choice is kept until room appears.

use std::time::Duration;

use localpool_api::{Bytes, Cause, Reason};

use super::{Subject, placement::Placement, provision::abandon};
use crate::{
    Plan, Timestamp, after, offer,
    request::Request,
    view::Volume,
    world::{Note, Refusal, Steer},
};

/// Longer than the scheduler's longest backoff.
const STEER_FOR: Duration = Duration::from_secs(15);
/// After this many steers the scheduler evidently will not take the other node.
const STEER_LIMIT: u32 = 3;
const STEER_REST: Duration = Duration::from_secs(300);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// When a steer and its count are dropped, so that steering may be tried again.
pub(super) fn forgotten_at(steer: &Steer) -> Timestamp {
    after(steer.until, STEER_REST)
}

fn need(set: &[&Request]) -> String {
    let total: Bytes = set.iter().map(|request| request.room).sum();
    match set {
        [only] => format!("claim {} needs {total}", only.claim.meta.key),
        _ => {
            let each = set.iter().map(|r| format!("{} {}", r.claim.meta.name(), r.room));
            format!(
                "the pod's claims need {total} on one node ({})",
                each.collect::<Vec<_>>().join(", ")
            )
        }
    }
}

/// The need, what the nodes have, and the fix.
pub(super) fn explain(set: &[&Request], reason: Reason, nodes: &str) -> Cause {
    let fix = match reason {
        Reason::NoRoom => {
            "; free some room, add a path, lower the request, or raise the pool's overcommitPercent"
        }
        Reason::NoSlot => "; delete a volume or raise volumeLimit",
        Reason::NoPath => "; add a path with a NodePathConfig, or mend the ones named",
        _ => "",
    };
    Cause::new(reason, format!("{}: {nodes}{fix}", need(set)))
}

/// The agent has the last word. Another of the node's paths is tried at once, and when all have
/// failed, the refusal stands for a growing while.
pub(super) fn after_agent_refusal(
    placement: &Placement,
    volume: &Volume,
    fault: &Cause,
    plan: &mut Plan,
) -> Cause {
    let cause = Cause::new(fault.reason, format!("refused the volume: {}", fault.message));
    let path = &volume.spec.volume.path;
    for request in &placement.set {
        let mut refusal = renewed_refusal(placement, request, &cause);
        if refusal.volume.as_ref() == Some(&volume.meta.uid) {
            continue;
        }
        let has_failed_before = refusal.failed_paths.contains(path);
        refusal.failed_paths.retain(|failed| failed != path);
        refusal.failed_paths.push(path.clone());
        refusal.volume = Some(volume.meta.uid.clone());
        if has_failed_before || !has_untried_path(placement, volume, &refusal.failed_paths) {
            pause(&mut refusal, Duration::from_secs(1), placement.subject.now);
        }
        plan.remember(Note::Refusal(request.claim.meta.key.clone(), refusal));
    }
    abandon(placement.subject, plan);
    explained(placement, &cause)
}

/// Whether a path that has not failed has room for the volume.
fn has_untried_path(placement: &Placement, volume: &Volume, failed_paths: &[String]) -> bool {
    let (world, record) = (placement.subject.world, &volume.spec.volume);
    let only = world.class(&record.storage_class).and_then(|class| class.node_path());
    offer::live_ledger(world, placement.node).is_ok_and(|ledger| {
        ledger.places(&record.pool, only).iter().any(|place| {
            failed_paths.iter().all(|failed| failed != place.path)
                && ledger.room(&record.pool, place.path) >= record.size
        })
    })
}

/// A silent agent is waited for, unless another node will do.
pub(super) fn after_silence(placement: &Placement, plan: &mut Plan) -> Cause {
    let message = "has a localpool agent that does not answer; read its log";
    let cause = Cause::new(Reason::AgentUnavailable, message);
    if could_move(placement) {
        for request in &placement.set {
            let mut refusal = renewed_refusal(placement, request, &cause);
            pause(&mut refusal, LONGEST_PAUSE, placement.subject.now);
            plan.remember(Note::Refusal(request.claim.meta.key.clone(), refusal));
        }
        abandon(placement.subject, plan);
    }
    explained(placement, &cause)
}

/// What is remembered of the node's refusals of the claim, with the latest cause.
fn renewed_refusal(placement: &Placement, request: &Request, cause: &Cause) -> Refusal {
    let Subject { world, now, .. } = *placement.subject;
    let (node, cause) = (placement.node.name.clone(), cause.clone());
    match world.refusal(&request.claim.meta.key).filter(|refusal| refusal.node == node) {
        Some(before) => Refusal { cause, ..before.clone() },
        None => {
            Refusal { node, cause, until: now, count: 0, failed_paths: Vec::new(), volume: None }
        }
    }
}

/// Begins a pause, unless one is running. Each is twice as long as the last.
fn pause(refusal: &mut Refusal, first: Duration, now: Timestamp) {
    if refusal.until <= now {
        refusal.until = after(now, (first * 2u32.pow(refusal.count.min(6))).min(LONGEST_PAUSE));
        refusal.count += 1;
    }
}

fn explained(placement: &Placement, cause: &Cause) -> Cause {
    let set: Vec<&Request> = placement.set.iter().collect();
    explain(&set, cause.reason, &format!("{} {}", placement.node.name, cause.message))
}

fn could_move(placement: &Placement) -> bool {
    let Subject { world, now, .. } = *placement.subject;
    let set: Vec<&Request> = placement.set.iter().collect();
    placement.pod.is_some_and(|pod| {
        let pinned = pod.node.is_some()
            || (pod.claim_keys().filter_map(|key| world.claim(&key)))
                .any(|claim| world.pv(&claim.volume_name()).is_some_and(|pv| pv.ours.is_some()));
        !pinned && offer::elsewhere(world, pod, &set, &placement.node.name, now)
    })
}

pub(super) fn plan(placement: &Placement, cause: &Cause, plan: &mut Plan) -> Cause {
    let Subject { world, claim, now, .. } = *placement.subject;
    let node = placement.node;
    let verdict = explained(placement, cause);
    abandon(placement.subject, plan);
    // Somebody placed it by hand, or set the pod's nodeName: no scheduler is listening.
    if placement.pod.is_none_or(|pod| pod.node.is_some()) {
        return verdict;
    }
    // The biggest claim speaks for the set, since its ceiling turns the fewest others away.
    let biggest = placement.set.iter().max_by_key(|request| request.claim.request);
    if biggest.is_none_or(|request| request.claim.meta.key != claim.meta.key) {
        return verdict;
    }

    let ledger = offer::live_ledger(world, node).ok();
    let largest = |r: &Request| {
        ledger.as_ref().map_or(Bytes::ZERO, |l| l.largest(r.pool.meta.name(), r.class.node_path()))
    };
    let evident = placement.set.iter().any(|request| largest(request) < request.claim.request);
    let turned_away = placement.set.iter().any(|Request { claim, .. }| {
        let mut published = world.capacities_of(&node.name).filter(|c| c.class == claim.class);
        published.all(|capacity| capacity.largest < claim.request)
    });
    if !evident && !could_move(placement) {
        return verdict;
    }
    let steer = world.steers().get(&claim.meta.key);
    let steering = steer.is_some_and(|steer| !plan.reached(steer.until, now));
    let count = steer.map_or(0, |steer| steer.count);
    if turned_away && (evident || steering) {
        let set: Vec<&Request> = placement.set.iter().collect();
        let why = format!("{} {}, {}", node.name, cause.message, need(&set));
        placement.hand_back(&why, None, plan);
    } else if !evident && !steering && count < STEER_LIMIT {
        let steer = Steer { until: after(now, STEER_FOR), count: count + 1 };
        plan.remember(Note::Steer(claim.meta.key.clone(), Some(steer)));
        plan.look_again(Duration::from_secs(1), now);
    } else if evident {
        plan.remember(Note::Refused(node.name.clone()));
    }
    verdict
}
