//! The stage Committed: the targets are the volumes, and the move only goes forward.

use localpool_api::{Cause, MovePhase, MovedCopy, Reason, names};
use serde_json::json;

use super::{
    facts::{MoveFacts, Volume},
    pods, pv, stand_in,
    status::{self, Report},
};
use crate::{
    effect::{Check, Effect, Plan, move_transition},
    model::{Kind, Stage, first_few},
    rules::moves::{group::check_node, pods::in_the_way, proposal::describe_places},
};

pub(super) fn plan(facts: &MoveFacts, plan: &mut Plan) -> Option<Report> {
    let waiting = |cause| Some(Report { phase: MovePhase::Switching, cause });
    let targets = describe_places(facts.volumes.iter().map(|volume| &volume.moved.target));
    let serving = || {
        Cause::new(
            Reason::Switching,
            format!("committed; waiting for the new copy on {targets} to be ready"),
        )
    };
    facts.volumes.iter().for_each(|volume| hand_over(facts, volume, plan));
    let are_bound = pv::bind_claims(facts, plan);
    if !plan.effects.is_empty() {
        return waiting(serving());
    }
    if let Some(lost) = facts.volumes.iter().find(|volume| has_lost_its_pv(volume)) {
        plan.confirm(lost.pv_is_as_seen());
        let message =
            format!("after the commit, the PV of claim {} was deleted or replaced", lost.claim_key);
        let cause = Cause::new(Reason::VolumeGone, message);
        return status::finish(facts, Report { phase: MovePhase::Failed, cause }, plan);
    }
    if are_bound && evict_pods_left_behind(facts, plan) {
        return waiting(serving());
    }
    if !are_bound || !facts.volumes.iter().all(|volume| is_finished(facts, volume)) {
        let target = facts.target_node();
        let of_node = check_node(facts.world, &target).err();
        let of_node = of_node.map(|Cause { reason, message }| {
            Cause::new(reason, format!("committed, but {target} {message}; {}", way_back(facts)))
        });
        return waiting(of_node.or_else(|| facts.fault()).unwrap_or_else(serving));
    }
    if stand_in::evict(facts, plan) {
        return waiting(serving());
    }
    let message = match facts.volume_move.and_then(|it| it.spec.snapshot.as_ref()) {
        Some(snapshot) => {
            format!("rolled back to {snapshot}, on {targets}; what the claim held is in the trash")
        }
        None => format!("moved to {targets}; the old copy is in the trash"),
    };
    let cause = Cause::new(Reason::Moved, message);
    status::finish(facts, Report { phase: MovePhase::Done, cause }, plan)
}

/// What a person can do about a target's node that stays away after the commit.
fn way_back(facts: &MoveFacts) -> String {
    let commands = facts.volumes.iter().map(|Volume { name, moved, .. }| {
        let MovedCopy { node, volume, .. } = &moved.source;
        format!("`kubectl localpool restore {name} --from {node}:{}`", volume.path)
    });
    format!(
        "the move finishes when that node is back; only if it is gone for good, go back to the old \
         copy, which loses whatever was written to the new one, with {}",
        first_few(commands)
    )
}

/// Removes the PV's mark, which is how the agents learn of the commit, and has the target served.
fn hand_over(facts: &MoveFacts, volume: &Volume, plan: &mut Plan) {
    match volume.pv {
        Some(pv) if facts.has_marked(pv) => {
            plan.push(Effect::annotate(pv.meta.target(), json!({ names::UNCOMMITTED: null })));
        }
        // No agent commits a copy without its PV, so `restore` could not bring this one back.
        None if volume.claim.is_some() && awaits_commit(facts, volume) => {
            plan.confirm(Check::Absent(volume.name.target()));
            return plan.push(Effect::Recreate(Kind::Pv, json!(pv::naming(&volume.moved.target))));
        }
        _ => {}
    }
    let pv = volume.pv.filter(|pv| pv.copy_name() == volume.target_name());
    // Backup tools carry the scheduler's choice over to a restored claim, so it must not name a node
    // that is about to be retired.
    let node = &volume.moved.target.node;
    if let Some(claim) =
        volume.claim.filter(|it| pv.is_some() && it.selected_node().is_some_and(|it| it != *node))
    {
        let choice = json!({ names::SELECTED_NODE: node });
        plan.reports.push(Effect::annotate(claim.meta.target(), choice));
    }
    plan.effects.extend(volume.filling().and_then(|it| move_transition::serve_target(it, pv)));
}

/// Evicts the pods that an etcd restore has brought back on a source's node, where they cannot run
/// again. Those that never ran are left to the volume's planner. Returns whether there are any.
fn evict_pods_left_behind(facts: &MoveFacts, plan: &mut Plan) -> bool {
    let target = facts.target_node();
    let mut left = in_the_way(&facts.pods);
    left.retain(|pod| {
        pod.node.as_ref() != Some(&target)
            && !pod.is_waiting()
            && pod.pin.is_none()
            && pod.foreign_finalizer.is_none()
    });
    if left.is_empty() || facts.volumes.iter().any(|volume| volume.claim.is_none()) {
        return false;
    }
    facts.volumes.iter().for_each(|volume| plan.confirm(volume.pv_is_as_seen()));
    pods::evict(facts, &left, &format!("since its claims have moved to {target}"), plan);
    true
}

/// Whether the target's agent is there, and has yet to serve it for the first time.
fn awaits_commit(facts: &MoveFacts, volume: &Volume) -> bool {
    check_node(facts.world, &volume.moved.target.node).is_ok()
        && volume.target.is_some_and(|it| !it.is_mountable())
        && volume.source.is_some_and(|it| !it.stage().is_in_adoption())
}

/// Whether a living claim has no PV that names the target, as after a `restore` of the source.
fn has_lost_its_pv(volume: &Volume) -> bool {
    volume.claim.is_some() && volume.pv.is_none_or(|pv| pv.copy_name() != volume.target_name())
}

/// Whether the target serves and the source is in the trash. The volume's own planner retires the
/// source, so one whose node is away is not waited for.
fn is_finished(facts: &MoveFacts, volume: &Volume) -> bool {
    let is_served = volume.claim.is_none()
        || volume.target.is_some_and(|it| it.stage() != Stage::Filling && it.is_mountable());
    let is_retired = volume.source.is_none_or(|source| {
        volume.claim.is_none()
            || source.why_unavailable().is_some()
            || check_node(facts.world, &source.spec.node).is_err()
    });
    is_served && is_retired
}
