//! Makes a copy follow the PV that names it, from binding to the end, and then lets the PV go.

use localpool_api::{Cause, ClaimRecord, Reason, ReclaimPolicy, names};
use serde_json::json;

use crate::{
    effect::{Check, Effect, Part, Plan, transition},
    model::{Claim, Key, Kind, Pv, PvPhase, Stage, Target, VolumeCopy, World},
    rules::{
        growth_policy::growth_policy,
        reclaim::{self, Fate, still_in_use},
    },
};

pub(super) fn plan(world: &World, pv: &Pv, copy: &VolumeCopy, plan: &mut Plan) {
    let pool = world.pool(&copy.spec.volume.pool);
    let governing = reclaim::governing_pools(world, &copy.name, &copy.spec.volume);
    let policy = reclaim::policy_of(&governing);
    // A change to Retain reaches the PV once.
    if policy == Some(ReclaimPolicy::Retain)
        && copy.spec.pool_reclaim_policy != policy
        && pv.reclaim_policy == ReclaimPolicy::Delete
    {
        return plan.push(Effect::retain(pv));
    }
    if !pv.meta.terminating && !pv.has_our_finalizer() {
        let finalizers = [pv.finalizers.as_slice(), &[names::FINALIZER.into()]].concat();
        let patch = json!({ "metadata": { "finalizers": finalizers } });
        return plan.push(Effect::Merge(pv.meta.unchanged(), Part::Object, patch));
    }

    let fate = reclaim::fate(world, pv, copy);
    let bound_to = world.claim_bound_to(pv).filter(|_| pv.phase == PvPhase::Bound);
    let growth =
        world.claim_bound_to(pv).and_then(|it| growth_policy(world, it, &copy.spec.volume));
    let threshold = growth.map(|growth| growth.threshold);
    let bound_to = bound_to.map(|claim| record_of(world, claim, copy));
    let Some(change) = transition::follow_pv(copy, pv, bound_to, pool, policy, threshold, fate)
    else {
        return let_pv_go(world, pv, copy, plan);
    };
    let starts_erasing =
        fate == Fate::Erase && !matches!(copy.stage(), Stage::Erasing | Stage::Erased);
    let of_class = governing.into_iter().filter(|it| it.meta.name() != copy.spec.volume.pool);
    for pool in pool.into_iter().chain(of_class).filter(|_| starts_erasing) {
        // A change to Retain or to trashRetention may be a step ahead of the cache.
        plan.confirm(Check::Present(pool.meta.unchanged()));
    }
    plan.push(change);
}

/// An ephemeral volume skips the trash, so its pod has to say that it is one. Anybody can make a pod
/// the owner of a claim. The pod goes first, so the record keeps its word.
fn record_of(world: &World, claim: &Claim, copy: &VolumeCopy) -> ClaimRecord {
    let (key, before) = (&claim.meta.key, &copy.spec.volume.claim);
    let is_confirmed = (before.ephemeral && before.uid == claim.meta.uid)
        || world.pods_naming(key).any(|pod| pod.ephemeral.contains(&key.name));
    ClaimRecord { ephemeral: claim.is_ephemeral && is_confirmed, ..claim.record() }
}

/// Deletes the PV or removes our finalizer, once the agent has done its part or never will.
fn let_pv_go(world: &World, pv: &Pv, copy: &VolumeCopy, plan: &mut Plan) {
    let place = || format!("{}:{}", copy.spec.node, copy.spec.volume.location());
    match copy.stage() {
        Stage::Retaining | Stage::Retained => remove_finalizer(pv, plan),
        Stage::Erased | Stage::Discarded if pv.meta.terminating => remove_finalizer(pv, plan),
        Stage::Erased | Stage::Discarded => plan.push(Effect::Delete(pv.meta.unchanged())),
        Stage::Erasing | Stage::Discarding => {
            let node = &copy.spec.node;
            let node_is_gone = world.node(node).is_none().then(|| {
                let message = "the node has been deleted; if it will not return, delete the PV, \
                    which erases nothing on its disk";
                Cause::new(Reason::NotDeleted, message)
            });
            let of_agent = copy.answer().and_then(|status| status.fault.as_ref());
            let of_agent = of_agent.filter(|fault| fault.reason != Reason::PartlyErased);
            let Some(fault) = node_is_gone.as_ref().or(of_agent) else { return };
            if !pv.meta.terminating || fault.reason != Reason::NotDeleted {
                let message = format!("{} is kept: {}", place(), fault.message);
                return plan.warn(world, &pv.meta, Cause::new(fault.reason, message));
            }
            if node_is_gone.is_some() {
                plan.confirm(Check::Absent(Target::named(Kind::Node, Key::global(node.as_str()))));
            }
            remove_finalizer(pv, plan);
        }
        // Kubernetes binds no PV that is being deleted. Once it has gone, it is written again.
        Stage::InService if pv.meta.terminating && is_awaited(world, pv) => {
            remove_finalizer(pv, plan)
        }
        stage
            if stage.is_in_service()
                && let Some(why) = still_in_use(world, pv, copy) =>
        {
            let message = format!("{} is kept: {why}", place());
            plan.warn(world, &pv.meta, Cause::new(Reason::DeleteFailed, message));
        }
        _ => {}
    }
}

/// Whether the PV's claim has yet to be bound to it.
fn is_awaited(world: &World, pv: &Pv) -> bool {
    pv.phase == PvPhase::Unbound && world.claim_bound_to(pv).is_some_and(|it| it.volume.is_none())
}

fn remove_finalizer(pv: &Pv, plan: &mut Plan) {
    if pv.has_our_finalizer() {
        let others: Vec<_> = pv.finalizers.iter().filter(|it| *it != names::FINALIZER).collect();
        let patch = json!({ "metadata": { "finalizers": others } });
        plan.push(Effect::Merge(pv.meta.unchanged(), Part::Object, patch));
    }
}
