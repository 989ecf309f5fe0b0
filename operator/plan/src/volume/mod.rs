//! Keeps a PoolVolume in step with its PV, from binding to the end.

mod misplaced;
mod reclaim;
mod recreate;

use std::time::Duration;

use localpool_api::{Intent, Phase, PoolVolumeSpec, ReclaimPolicy, names};
pub(crate) use reclaim::still_in_use;
use serde_json::json;

use crate::{
    Check, Effect, Kind, Part, Plan, Target, Timestamp, World, after, objects,
    view::{Binding, Claim, Pv, PvPhase, Volume},
};

pub(crate) fn plan(world: &World, name: &str, now: Timestamp, plan: &mut Plan) {
    let pv = world.pv(name).filter(|pv| pv.ours.is_some());
    let Some(volume) = world.volume(name) else {
        return pv.into_iter().for_each(|pv| rebuild(pv, plan));
    };
    if volume.spec.saved_claim.is_some() {
        return recreate::claim(world, volume, now, plan);
    }
    let misplaced = match pv {
        Some(pv) if !has_moved(pv, volume) => misplaced::pods(world, pv, volume, now, plan),
        _ => Vec::new(),
    };
    if !recreate::pods(world, volume, &misplaced, now, plan) {
        keep_in_step(world, pv, volume, now, plan);
    }
    // Last, so that a pod which cannot be deleted holds up nothing else.
    if let Some(pv) = pv.filter(|_| plan.effects.is_empty()) {
        misplaced::delete(pv, volume, &misplaced, plan);
    }
}

fn keep_in_step(world: &World, pv: Option<&Pv>, volume: &Volume, now: Timestamp, plan: &mut Plan) {
    let hold_is_over = volume.spec.hold_mounts_until.as_ref().is_some_and(|until| {
        plan.reached(until.0, now)
            || volume.status.as_ref().is_some_and(|status| status.growth.is_none())
    });
    if hold_is_over {
        return plan.effects.extend(volume.edit(|spec| spec.hold_mounts_until = None));
    }
    match pv {
        Some(pv) if has_moved(pv, volume) => {
            plan.confirm(Check::Present(pv.meta.unchanged()));
            plan.push(Effect::Delete(volume.meta.unchanged()));
        }
        Some(_) if is_being_bound(world, volume, now, plan) => {}
        Some(pv) => follow(world, pv, volume, plan),
        None => without_pv(world, volume, plan),
    }
}

/// The claim that the volume was made for or last bound to, if it still exists.
fn claim_of<'a>(world: &'a World, volume: &Volume) -> Option<&'a Claim> {
    world.claim(&volume.claim_key()).filter(|claim| claim.meta.uid == volume.spec.volume.claim.uid)
}

/// Recording the PV can wait a moment, and would compete with the binding that a pod is waiting for.
fn is_being_bound(world: &World, volume: &Volume, now: Timestamp, plan: &mut Plan) -> bool {
    volume.spec.intent == Intent::Create
        && claim_of(world, volume).is_some_and(|claim| claim.binding == Binding::Pending)
        && !plan.reached(after(volume.created, Duration::from_secs(2)), now)
}

/// A restored PV can put the same volume on a new node or path.
fn has_moved(pv: &Pv, volume: &Volume) -> bool {
    pv.ours
        .as_deref()
        .is_some_and(|(node, record)| *node != volume.spec.node || !volume.means(record))
}

/// The rebuilt PoolVolume vouches for no PV UID; the record on the disk knows that.
fn rebuild(pv: &Pv, plan: &mut Plan) {
    let Some((node, record)) = pv.ours.as_deref().cloned() else { return };
    if pv.meta.terminating && !pv.finalizers.iter().any(|held| held == names::FINALIZER) {
        return;
    }
    let intent = if pv.adopted { Intent::Adopt } else { Intent::Keep };
    let spec = PoolVolumeSpec { node, volume: record, intent, ..PoolVolumeSpec::default() };
    plan.confirm(Check::Present(pv.meta.target()));
    plan.push(Effect::create(Kind::PoolVolume, &objects::pool_volume(pv.meta.name(), spec)));
}

fn without_pv(world: &World, volume: &Volume, plan: &mut Plan) {
    let claim = claim_of(world, volume);
    let was_bound = claim.is_some_and(|claim| claim.volume.as_deref() == Some(volume.meta.name()));
    if was_bound && volume.spec.intent == Intent::Create {
        // Its PV went before that was recorded. It may hold data, so it must never count as refused.
        return plan.effects.extend(volume.edit(|spec| spec.intent = Intent::Keep));
    }
    let still_needed = match volume.spec.intent {
        Intent::Create => {
            claim.is_some_and(|c| !c.meta.terminating && c.volume_name() == volume.meta.name())
        }
        Intent::Release => !volume.answered(Phase::Done) && disk_is_expected(world, volume),
        // While its claim lives, it tells where the data is.
        _ => claim.is_some(),
    };
    if !still_needed {
        plan.confirm(Check::Absent(Target::named(Kind::Pv, volume.meta.key.clone())));
        plan.push(Effect::Delete(volume.meta.unchanged()));
    }
}

/// Nobody waits for a deleted node, or for a missing disk whose path has left the configs.
fn disk_is_expected(world: &World, volume: &Volume) -> bool {
    let (node, path) = (&volume.spec.node, &volume.spec.volume.path);
    let is_retired = world
        .site(node)
        .is_some_and(|site| site.spec.paths.iter().all(|wanted| wanted.path != *path));
    world.node(node).is_some() && !(is_retired && volume.answered(Phase::Unavailable))
}

fn follow(world: &World, pv: &Pv, volume: &Volume, plan: &mut Plan) {
    let pool = world.pool(&volume.spec.volume.pool);
    let pool_policy = pool.map(|pool| pool.spec.reclaim_policy);
    let in_pools_class = volume.spec.volume.storage_class == volume.spec.volume.pool;
    if in_pools_class
        && pool_policy == Some(ReclaimPolicy::Retain)
        && volume.spec.pool_reclaim_policy != pool_policy
        && pv.reclaim_policy == ReclaimPolicy::Delete
    {
        let patch = json!({ "spec": { "persistentVolumeReclaimPolicy": "Retain" } });
        return plan.push(Effect::Merge(pv.meta.target(), Part::Object, patch));
    }
    if !pv.meta.terminating && !pv.finalizers.iter().any(|held| held == names::FINALIZER) {
        let finalizers = [pv.finalizers.as_slice(), &[names::FINALIZER.into()]].concat();
        let patch = json!({ "metadata": { "finalizers": finalizers } });
        return plan.push(Effect::Merge(pv.meta.unchanged(), Part::Object, patch));
    }

    let intent = reclaim::intent(world, pv, volume);
    let bound_to = world
        .claim(&pv.claim_key())
        .filter(|c| c.meta.uid == pv.claim.uid && pv.phase == PvPhase::Bound);
    let edit = volume.edit(|spec| {
        let record = &mut spec.volume;
        if spec.intent == Intent::Create && pv.claim.uid == record.claim.uid {
            record.pv_uid = Some(pv.meta.uid.clone());
        } else if let Some(claim) = bound_to
            && (record.pv_uid.as_ref() != Some(&pv.meta.uid) || record.claim.uid != claim.meta.uid)
        {
            record.pv_uid = Some(pv.meta.uid.clone());
            record.claim = claim.record();
        }
        record.trash_retention =
            pool.map(|pool| pool.spec.trash_retention).or(record.trash_retention);
        spec.pool_reclaim_policy = pool_policy.or(spec.pool_reclaim_policy);
        spec.intent = intent;
    });
    let Some(edit) = edit else { return reclaim::finish(world, pv, volume, plan) };
    if intent == Intent::Erase && volume.spec.intent != intent {
        // A change to Retain or to trashRetention may be a step ahead of the cache.
        plan.effects
            .extend(pool.map(|pool| Effect::Confirm(Check::Present(pool.meta.unchanged()))));
    }
    plan.push(edit);
}
