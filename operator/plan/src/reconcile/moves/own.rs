//! Creates a VolumeMove for what is on a path with `evacuate`, and deletes localpool's own moves once
//! they are no longer wanted, or have long been finished.

use std::{collections::BTreeSet, time::Duration};

use localpool_api::{MovePhase, MoveStage, VolumeMoveSpec, names};

use crate::{
    effect::{Effect, Plan, objects},
    model::{Clock, Key, Kind, Move, Purpose, World, after},
    reconcile::snapshot::relocate,
    rules::moves::{
        drain::CLAIM_LIMIT,
        evacuation::{failed_evacuation, is_still_wanted, must_leave},
        group::split_into_moves,
    },
};

/// How long a finished move of localpool's own stays, for people to see.
const KEPT_FOR: Duration = Duration::from_secs(3600);

pub(crate) fn plan_own_moves(world: &World, clock: &Clock, plan: &mut Plan) {
    for own in world.volume_moves().filter(|it| it.purpose.is_some() && !it.meta.terminating) {
        if is_obsolete(world, own, clock) {
            plan.reports.push(Effect::Delete(own.meta.unchanged()));
        }
    }
    if !world.has_evacuation() {
        return;
    }
    relocate::evacuate(world, clock.now, plan);
    let leaving = world.claims().filter(|claim| must_leave(world, claim));
    let leaving: BTreeSet<Key> = leaving.map(|claim| claim.meta.key.clone()).collect();
    let has_move = |claim: &Key| {
        world.unfinished_move_of(claim).is_some()
            || failed_evacuation(world, claim).is_some()
            || world.claim(claim).is_some_and(|it| world.pool_move_of(&it.volume_name()).is_some())
    };
    for claims in split_into_moves(world, leaving) {
        if !claims.iter().any(has_move) {
            // Each is tried whatever becomes of the others, whose namespace may be going.
            plan.reports.extend(evacuate(world, &claims));
        }
    }
}

/// The name follows from the copies that are to leave, so nothing is asked for twice.
fn evacuate(world: &World, claims: &[Key]) -> Option<Effect> {
    let claims = &claims[..claims.len().min(CLAIM_LIMIT)];
    let copies = claims.iter().filter_map(|key| world.claim(key));
    let copies: String =
        copies.map(|it| world.active_copy_name(&it.volume_name()).to_string()).collect();
    let key = own_name("evacuate", claims.first()?, &copies);
    let spec = VolumeMoveSpec {
        claims: claims.iter().map(|key| key.name.clone()).collect(),
        leave_path: true,
        ..VolumeMoveSpec::default()
    };
    let object = objects::volume_move(&key, Purpose::Evacuate, spec);
    world.volume_move(&key).is_none().then(|| Effect::create(Kind::Move, &object))
}

/// The name of a move that localpool asks for, of which `occasion` tells one from the next.
pub(crate) fn own_name(verb: &str, claim: &Key, occasion: &str) -> Key {
    let digest: String = names::digest(occasion).chars().take(6).collect();
    claim.sibling(&format!("{verb}-{}-{digest}", names::shortened(&claim.name, 200)))
}

fn is_obsolete(world: &World, own: &Move, clock: &Clock) -> bool {
    let is_wanted = is_still_wanted(world, own);
    match (own.phase(), own.purpose) {
        // While it exists it is not tried again, which could restart its pods over and over.
        (MovePhase::Failed, Some(Purpose::Evacuate)) => !is_wanted,
        (MovePhase::Done | MovePhase::Failed, _) => {
            let changes = own.status.conditions.iter().map(|it| it.last_transition_time.0);
            clock.reached(after(changes.max().unwrap_or(own.created), KEPT_FOR))
        }
        // Once its pods are stopped, going on is quicker than going back.
        _ => {
            let record = world.pool_move(&own.pool_move_name());
            !is_wanted && record.is_none_or(|record| record.spec.stage == MoveStage::Copying)
        }
    }
}
