//! Begins to give up a stranded claim's never-used volume.
//!
//! Dry runs show that all of the pod's claims could be created again. The agent then fences each
//! copy, which proves that it was never mounted and keeps it so. Last, the claim is saved in the
//! PoolVolume; `volume::recreate` goes on from there.

use std::time::Duration;

use localpool_api::{Cause, ClaimState, Reason, StrandedPolicy};

use super::rescue;
use crate::{
    effect::{Check, Plan, transition},
    model::{Stage, VolumeCopy, World, admission_advice},
    procedure::rebind::{Rebind, RebindStage},
    rules::claim::{facts::ClaimFacts, replaceable},
};

pub(super) fn plan(facts: &ClaimFacts, state: ClaimState, plan: &mut Plan) {
    let ClaimFacts { world, claim, clock, .. } = *facts;
    let is_undecided = |copy: &&VolumeCopy| {
        copy.stage().is_in_service() || matches!(copy.stage(), Stage::Fencing | Stage::Fenced)
    };
    let Some(copy) = facts.copy.filter(is_undecided) else { return };
    let is_in_move =
        copy.spec.outgoing.is_some() || world.pool_move_of(&copy.name.volume()).is_some();
    if state != ClaimState::Stranded || is_in_move || !replaceable::is_due(facts) {
        return plan.effects.extend(transition::serve(copy));
    }
    let group = match checked_group(facts, copy, plan) {
        Ok(group) => group,
        Err(why) => {
            plan.effects.extend(transition::serve(copy));
            let policy = facts.pool().map(|pool| pool.spec.recovery.stranded);
            let outcome = match policy {
                Some(StrandedPolicy::Move) if !plan.effects.is_empty() => Ok(()),
                Some(StrandedPolicy::Move) => rescue::plan(facts, plan),
                _ => Err(why),
            };
            if let Err(why) = outcome {
                let message = format!("the claim stays on {}: {why}", copy.spec.node);
                plan.warn(world, &claim.meta, Cause::new(Reason::NotReplaced, message));
            }
            return;
        }
    };
    let is_fenced = |it: &&VolumeCopy| matches!(it.stage(), Stage::Fenced | Stage::ReplacingClaim);
    let dry_runs = unsaved(world, &group).map(|rebind| rebind.dry_run());
    if let Some(fence) = transition::fence(copy) {
        plan.effects.extend(dry_runs);
        plan.push(fence);
    } else if group.iter().all(is_fenced) {
        let own = Rebind::replaced_claim(world, copy);
        plan.effects.extend(dry_runs.filter(|dry_run| *dry_run != own.dry_run()));
        plan.effects.extend(own.next([Check::NoScheduledPod(claim.meta.key.clone())]));
    } else {
        // Nothing wakes the claim when the room on the other node is taken.
        clock.look_again_in(Duration::from_secs(5));
    }
}

/// The copies that have to go together, if all of their claims could be created again; else why not.
fn checked_group<'a>(
    facts: &ClaimFacts<'a>,
    copy: &VolumeCopy,
    plan: &mut Plan,
) -> Result<Vec<&'a VolumeCopy>, String> {
    let group = replaceable::replaced_together(facts, copy)?;
    for rebind in unsaved(facts.world, &group) {
        if let Some(refusal) = plan.retry_if_denied(facts.world, &rebind.dry_run(), facts.clock) {
            let (key, advice) = (&rebind.original().key, admission_advice(refusal));
            return Err(format!("{key} could not be created again; {advice}"));
        }
    }
    Ok(group)
}

/// The rebinds of the group's claims that have not begun.
fn unsaved<'a>(world: &'a World, group: &[&'a VolumeCopy]) -> impl Iterator<Item = Rebind<'a>> {
    let rebinds = group.iter().map(|copy| Rebind::replaced_claim(world, copy));
    rebinds.filter(|rebind| rebind.stage() == RebindStage::Unsaved)
}
