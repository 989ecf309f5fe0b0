//! Begins the steps of automatic growth. From there on, each goes as any other resize does.

use localpool_api::{Bytes, Reason, VolumeRecord};

use super::growth;
use crate::{
    effect::{Effect, Plan, transition},
    model::Memo,
    rules::{
        admission::growth::StorageUse,
        claim::{auto_growth::NextGrowth, facts::ClaimFacts, growth::Growth},
    },
};

/// Returns whether it has planned a change of the volume's size, so that no other may follow.
pub(super) fn plan(facts: &ClaimFacts, next: &NextGrowth, plan: &mut Plan) -> bool {
    let (claim, Some(copy)) = (facts.claim, facts.copy) else { return false };
    match *next {
        NextGrowth::Nothing => false,
        NextGrowth::Stopped { denied, .. } => {
            if let Some(size) = denied {
                plan.retry_if_denied(facts.world, &dry_run(facts, size), facts.clock);
            }
            false
        }
        NextGrowth::Withdraw => {
            plan.effects.extend(transition::withdraw_growth(copy));
            true
        }
        NextGrowth::Step { size, percent, policy } => {
            let grown = VolumeRecord { size, ..copy.spec.volume.clone() };
            plan.remember(Memo::Promise(
                copy.name.clone(),
                copy.spec.node.clone(),
                Box::new(grown),
            ));
            plan.push(dry_run(facts, size));
            // First, so that quotas count the room before it is taken.
            growth::report(facts, &Growth::Unasked(size), plan);
            plan.effects.extend(transition::grow_automatically(copy, size));
            let message = format!(
                "the volume is {percent}% full, so it grows from {} to {size}; its limit is {}",
                claim.capacity, policy.limit
            );
            plan.tell(&claim.meta, Reason::GrowingAutomatically, message);
            true
        }
    }
}

fn dry_run(facts: &ClaimFacts, size: Bytes) -> Effect {
    let storage = StorageUse::of(facts.world, facts.claim, size);
    Effect::DryRunGrowth(facts.claim.meta.target(), size, storage)
}
