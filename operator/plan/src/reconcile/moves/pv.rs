//! Points a volume's PV at its target, or back at its source, and has its claim bound again.

use std::time::Duration;

use k8s_openapi::api::core::v1::PersistentVolume;
use localpool_api::{Cause, MovedCopy, MovedVolume, Reason, ReclaimPolicy, names};
use serde_json::{Value, json};

use super::facts::{MoveFacts, Volume};
use crate::{
    effect::{Check, Effect, Plan, move_transition, objects, saved::Replacement},
    model::{Binding, Claim, Clock, Kind, Pv, PvPhase, Uncommitted, World, admission_advice},
    procedure::rebind::Rebind,
};

/// Fails if one of the dry runs was refused, and has that one asked again in time.
pub(super) fn check_not_refused(
    world: &World,
    dry_runs: &[Effect],
    clock: &Clock,
    plan: &mut Plan,
) -> Result<(), Cause> {
    for dry_run in dry_runs {
        if let Some(refusal) = plan.retry_if_denied(world, dry_run, clock) {
            let message =
                format!("a PV or a pod could not be created again; {}", admission_advice(refusal));
            return Err(Cause::new(Reason::WriteRefused, message));
        }
    }
    Ok(())
}

/// The PV that names the copy. Where it replaces another, that one's policy and size are kept.
pub(super) fn naming(copy: &MovedCopy) -> PersistentVolume {
    let name = copy.name.as_str().into();
    objects::persistent_volume(&name, &copy.node, &copy.volume, ReclaimPolicy::Retain)
}

/// A PV that names the target, is marked as uncommitted, and says which copy is still the volume.
pub(super) fn to_target(pool_move: &str, volume: &MovedVolume) -> Replacement {
    let mark = Uncommitted { pool_move: pool_move.into(), source: volume.source.clone() };
    let mut new = naming(&volume.target);
    let annotations = new.metadata.annotations.get_or_insert_default();
    annotations.insert(names::UNCOMMITTED.into(), json!(mark).to_string());
    Replacement::MovedPv(Box::new(new))
}

/// Takes the next step towards PVs that name the targets. Returns whether they all do.
pub(super) fn point_at_targets(facts: &MoveFacts, plan: &mut Plan) -> bool {
    facts.volumes.iter().all(|volume| {
        let replacement = to_target(facts.name(), volume.moved);
        replace(facts, volume, replacement, |pv| facts.has_marked(pv), plan)
    })
}

/// The same for the sources. A PV that this move has not touched is left as it is, whatever it names.
pub(super) fn point_at_sources(facts: &MoveFacts, plan: &mut Plan) -> bool {
    facts.volumes.iter().all(|volume| {
        let replacement = Replacement::MovedPv(Box::new(naming(&volume.moved.source)));
        replace(facts, volume, replacement, |pv| !facts.has_marked(pv), plan)
    })
}

/// Each step writes the PoolMove, so only one volume takes one at a time.
fn replace(
    facts: &MoveFacts,
    volume: &Volume,
    replacement: Replacement,
    is_wanted: impl Fn(&Pv) -> bool,
    plan: &mut Plan,
) -> bool {
    let rebind = Rebind::moved_pv(facts.world, facts.record, &volume.name, replacement.clone());
    match (volume.pv, rebind.saved()) {
        // Somebody else has removed it, and `restore` brings it back.
        (None, None) => return true,
        (Some(pv), None) if is_wanted(pv) => return true,
        (None, Some(saved)) => {
            let new = replacement.build(&saved);
            plan.confirm(Check::Absent(volume.name.target()));
            // If the move has turned round, that is saved first. The new PV then differs from one
            // that was never replaced, and its copy learns its UID.
            plan.push(match is_marked(&new) == is_marked(&saved) {
                true => Effect::Recreate(Kind::Pv, new),
                false => move_transition::save_pv(facts.record, &volume.name, &new),
            });
        }
        (Some(pv), Some(saved)) if is_wanted(pv) && !pv.meta.terminating => {
            let is_replaced = is_marked(&saved) == pv.uncommitted.is_some();
            if is_replaced {
                plan.confirm(Check::Present(pv.meta.target()));
                let named = [volume.source, volume.target]
                    .into_iter()
                    .flatten()
                    .find(|it| it.is_named_by(pv));
                plan.effects.extend(named.and_then(|copy| move_transition::record_pv(copy, pv)));
            } else {
                // Its deletion may still be on its way. Any write makes that fail.
                let nudge = json!({ names::NUDGE: pv.meta.version });
                plan.push(Effect::annotate(pv.meta.unchanged(), nudge));
                plan.push(Effect::annotate(pv.meta.target(), json!({ names::NUDGE: null })));
            }
            // What was saved would undo later changes, to Retain above all, if it were used again.
            plan.push(move_transition::forget_pv(facts.record, pv));
        }
        (Some(_), _) => plan.effects.extend(rebind.next([])),
    }
    false
}

fn is_marked(pv: &Value) -> bool {
    !pv["metadata"]["annotations"][names::UNCOMMITTED].is_null()
}

/// Returns whether every claim that has a PV is bound to it. Kubernetes looks at a Lost claim only
/// every 15 s, or when it is written to, so each such claim is written to once a second.
pub(super) fn bind_claims(facts: &MoveFacts, plan: &mut Plan) -> bool {
    let mut are_bound = true;
    let pairs = facts.volumes.iter().filter_map(|volume| volume.claim.zip(volume.pv));
    // `restore` may have given the PV to another claim, and this one would never be bound.
    let is_own = |(claim, pv): &(&Claim, &Pv)| {
        pv.claim_key() == claim.meta.key && ["", &claim.meta.uid].contains(&pv.claim.uid.as_str())
    };
    for (claim, pv) in pairs.filter(is_own) {
        let nudge = (claim.binding != Binding::Bound).then(|| {
            facts.clock.look_again_in(Duration::from_secs(1));
            format!(
                "{}-{}",
                pv.meta.version.as_deref().unwrap_or_default(),
                facts.clock.now.as_second()
            )
        });
        if claim.annotation(names::NUDGE) != nudge.as_deref() {
            plan.reports
                .push(Effect::annotate(claim.meta.target(), json!({ names::NUDGE: nudge })));
        }
        are_bound &= claim.binding == Binding::Bound && pv.phase == PvPhase::Bound;
    }
    are_bound
}
