//! Releases the claims of a replica whose node is lost, by the steps of the plugin's `release`.
//!
//! | Stage | Shown by | Next |
//! |---|---|---|
//! | Waiting | The PVs have [`names::NODE_LOST_AT`] | Once the replica may go, its PVs are retained and marked |
//! | Begun | They have [`names::RELEASING`] | The claims are saved. If the replica may no longer go, it is called off |
//! | Committed | A saved claim is being deleted | Forward only, or a pod would be left with some of its claims |
//! | Catching up | The new claims have [`names::RELEASED_AT`] | That is removed once their pod is Ready |

use localpool_api::{Cause, Reason, ReclaimPolicy, names};
use serde_json::json;

use super::repair::{
    planner::{RepairPlanner, RepairStep},
    release::Release,
};
use crate::{
    effect::{Check, Effect, Part, Plan, saved::Replacement},
    model::{Claim, Clock, Key, Kind, Pv, Target, World, admission_advice},
    rules::{
        lineage::data_of,
        replica::{self, Replica},
    },
};

pub(super) fn plan_release(world: &World, workload: &Key, clock: &Clock, plan: &mut Plan) {
    let waiting = || world.pvs_to_release(&workload.namespace);
    let is_own = |pv: &&Pv| pv.releasing.as_deref() == Some(&workload.name);
    let begun: Vec<&Pv> = waiting().filter(is_own).collect();
    if begun.iter().any(|pv| pv.saved_claim.is_some() && live_claim(world, pv).is_none()) {
        return finish(world, &begun, clock, plan);
    }
    // A mark of another workload is that one's to remove.
    let is_free = |(_, pv): &(&Claim, &Pv)| pv.releasing.is_none() || is_own(pv);
    let replica = (waiting().filter_map(|pv| replica::assess(world, pv, clock)?.ok()))
        .find(|replica| replica.workload == workload.name && replica.volumes.iter().all(is_free));
    let is_part =
        |pv: &&Pv| replica.iter().flat_map(|it| &it.volumes).any(|(_, it)| it.name == pv.name);
    match &replica {
        _ if !begun.iter().all(is_part) => call_off(world, &begun, plan),
        Some(replica) => begin(world, replica, clock, plan),
        None => {
            for claim in waiting().filter_map(|pv| live_claim(world, pv)) {
                plan.retry_if_denied(world, &dry_run(claim), clock);
            }
        }
    }
}

/// The PV's claim, unless that is being deleted.
fn live_claim<'a>(world: &'a World, pv: &Pv) -> Option<&'a Claim> {
    world.claim_bound_to(pv).filter(|claim| !claim.meta.terminating)
}

fn dry_run(claim: &Claim) -> Effect {
    Effect::DryRun(claim.meta.target(), Replacement::ReleasedClaim)
}

/// Takes the steps up to the first deletion. Before each, the API server itself is asked whether the
/// node is still lost and the other replica still Ready.
fn begin(world: &World, replica: &Replica, clock: &Clock, plan: &mut Plan) {
    let Replica { node, workload, volumes, survivor } = replica;
    plan.confirm(Check::NodeLost((*node).clone()));
    plan.confirm(Check::PodServing(survivor.meta.target()));
    plan.effects.extend(volumes.iter().map(|(claim, _)| dry_run(claim)));

    let unmarked = volumes.iter().filter(|(_, pv)| {
        pv.releasing.as_deref() != Some(workload) || pv.reclaim_policy != ReclaimPolicy::Retain
    });
    let patch = json!({
        "metadata": { "annotations": { names::RELEASING: workload } },
        "spec": { "persistentVolumeReclaimPolicy": ReclaimPolicy::Retain },
    });
    let mut writes: Vec<Effect> = unmarked
        .map(|(_, pv)| Effect::Merge(pv.meta.unchanged(), Part::Object, patch.clone()))
        .collect();
    // The saved claim takes this annotation along.
    let undated = volumes.iter().filter(|(claim, _)| !claim.is_released_replica());
    let date = json!({ names::RELEASED_AT: clock.now.to_string() });
    writes.extend(undated.map(|(claim, _)| Effect::annotate(claim.meta.unchanged(), date.clone())));
    if !writes.is_empty() {
        return plan.effects.extend(writes);
    }
    // Every claim is saved before the first is deleted.
    if let Some((_, pv)) = volumes.iter().min_by_key(|(_, pv)| pv.saved_claim.is_some()) {
        plan.effects.extend(next_step(world, pv).unwrap_or_default());
    }
}

/// The claims come first: a write to one voids a deletion of it that may still be on its way.
fn call_off(world: &World, begun: &[&Pv], plan: &mut Plan) {
    begun.iter().for_each(|pv| plan.confirm(Check::Present(pv.meta.unchanged())));
    for claim in begun.iter().filter_map(|pv| live_claim(world, pv)) {
        plan.push(Effect::annotate(claim.meta.unchanged(), json!({ names::RELEASED_AT: null })));
    }
    for pv in begun {
        let marks = json!({ names::RELEASING: null, names::REPLACEMENT: null });
        plan.push(Effect::annotate(pv.meta.unchanged(), marks));
        let message = format!(
            "the release of claim {} was called off, and it keeps its volume; the PV now has the reclaim policy Retain",
            pv.claim_key()
        );
        plan.tell(&pv.meta, Reason::NotReleased, message);
    }
}

/// Takes one step for one of the volumes. The PVs go last, since they tell what is left to do.
fn finish(world: &World, begun: &[&Pv], clock: &Clock, plan: &mut Plan) {
    let mut in_order = begun.to_vec();
    in_order.sort_by_key(|pv| live_claim(world, pv).is_none());
    let has_old_claims = begun.iter().any(|pv| world.claim_bound_to(pv).is_some());
    for pv in in_order {
        let denial =
            live_claim(world, pv).and_then(|it| plan.retry_if_denied(world, &dry_run(it), clock));
        let step = match denial {
            Some(refusal) => Err(format!(
                "claim {} is not released, since it could not be created again; {}",
                pv.claim_key(),
                admission_advice(refusal)
            )),
            None => next_step(world, pv),
        };
        let effects = step.unwrap_or_else(|why| {
            plan.warn(world, &pv.meta, Cause::new(Reason::NotReleased, why));
            Vec::new()
        });
        let recreates = matches!(effects.last(), Some(Effect::Recreate(..)));
        let deletes_pv = matches!(effects.last(), Some(Effect::Delete(it)) if it.kind == Kind::Pv);
        if effects.is_empty() || (has_old_claims && (recreates || deletes_pv)) {
            continue;
        }
        plan.effects.extend(effects);
        if recreates {
            // If the claim is missing even now, its namespace is being deleted.
            plan.confirm(Check::Absent(Target::named(Kind::Claim, pv.claim_key())));
            plan.push(Effect::Delete(pv.meta.unchanged()));
        } else if deletes_pv {
            tell_of_release(world, pv, plan);
        }
        return;
    }
}

/// What `release` would do next. It would keep deleting a pod that is already stopping.
fn next_step(world: &World, pv: &Pv) -> Result<Vec<Effect>, String> {
    let is_repeated = |effect: &Effect| match effect {
        Effect::Delete(target) if target.kind == Kind::Pod => {
            world.pod(&target.key).is_some_and(|pod| pod.meta.terminating)
        }
        _ => false,
    };
    match Release::as_far_as_it_got(world, pv).next(world) {
        RepairStep::Apply { effects, .. } => {
            Ok(effects.into_iter().filter(|it| !is_repeated(it)).collect())
        }
        RepairStep::Refused(why) => Err(why),
        RepairStep::Note(_) | RepairStep::Done => Ok(Vec::new()),
    }
}

fn tell_of_release(world: &World, pv: &Pv, plan: &mut Plan) {
    let Some((claim, (node, record))) = world.claim(&pv.claim_key()).zip(data_of(pv)) else {
        return;
    };
    let message = format!(
        "{node} was lost, so the claim was created again, empty, for its pod to run elsewhere; its old data stays at {node}:{}, as volume {}",
        record.location(),
        pv.name
    );
    plan.tell(&claim.meta, Reason::ReleasedAutomatically, message);
}
