//! Asks for a move of a stranded claim that holds data, under `recovery.stranded: Move`.

use std::time::Duration;

use localpool_api::{RestartPods, StrandedPolicy, VolumeMoveSpec, names};
use serde_json::json;

use crate::{
    effect::{Effect, Plan, objects},
    model::{Claim, Key, Kind, Purpose, Timestamp, after},
    reconcile::moves::own::own_name,
    rules::{
        claim::facts::ClaimFacts,
        moves::{evacuation::awaits_rescue, proposal::propose},
    },
};

const PAUSE_BETWEEN_MOVES: Duration = Duration::from_secs(3600);

/// Plans the move, unless one is under way. Fails with why the claim stays where it is.
pub(super) fn plan(facts: &ClaimFacts, plan: &mut Plan) -> Result<(), String> {
    let ClaimFacts { world, claim, clock, .. } = *facts;
    let key = &claim.meta.key;
    if world.unfinished_move_of(key).is_some() {
        return Ok(());
    }
    if !awaits_rescue(world, claim) {
        return Err("no volume is moved off a node that is cordoned or NotReady".into());
    }
    // No pod runs, so none has to be stopped. Should one start, the move is withdrawn.
    let spec = VolumeMoveSpec {
        claims: vec![key.name.clone()],
        restart_pods: RestartPods::Never,
        ..VolumeMoveSpec::default()
    };
    let proposal =
        propose(world, &key.namespace, &spec, clock.now).map_err(|it| it.cause.message)?;
    let mut claims = Vec::new();
    for volume in &proposal.volumes {
        let (record, key) = (&volume.source.volume, Key::of_claim(&volume.source.volume.claim));
        let policy = world.pool(&record.pool).map(|pool| pool.spec.recovery.stranded);
        if policy != Some(StrandedPolicy::Move) {
            return Err(format!(
                "claim {key} would have to come along, and its pool does not move claims"
            ));
        }
        let Some(other) = world.claim(&key) else { continue };
        if moved_at(other).is_some_and(|at| !clock.reached(after(at, PAUSE_BETWEEN_MOVES))) {
            return Err(format!("claim {key} was moved less than an hour ago"));
        }
        claims.push(other);
    }
    // The pod's other claims are stranded too, and the first by name asks for all.
    let is_first = |other: &&Claim| other.meta.key >= *key || world.pods_of(other).is_empty();
    if claims.iter().all(is_first) {
        let occasion =
            format!("{} {:?}", world.active_copy_name(&claim.volume_name()), moved_at(claim));
        let object = objects::volume_move(
            &own_name("rescue", key, &occasion),
            Purpose::Stranded,
            spec.clone(),
        );
        plan.push(Effect::Recreate(Kind::Move, json!(object)));
        let mark = json!({ names::MOVED_AT: clock.now.to_string() });
        plan.effects
            .extend(claims.iter().map(|it| Effect::annotate(it.meta.target(), mark.clone())));
    }
    Ok(())
}

fn moved_at(claim: &Claim) -> Option<Timestamp> {
    claim.annotation(names::MOVED_AT)?.parse().ok()
}
