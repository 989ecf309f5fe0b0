//! Takes a pending claim one step towards its volume.

use localpool_api::{Bytes, Cause, PoolVolumeSpec, Reason, ReclaimPolicy};

use super::refusal::{self, clear_chosen_node};
use crate::{
    effect::{Check, Effect, Plan, copy_transition, objects, saved::Replacement, transition},
    model::{Claim, Key, Kind, Memo, Target, VolumeCopy},
    rules::{
        claim::{
            facts::ClaimFacts,
            placement::{Placement, Provisioning},
        },
        data_source,
        ledger::Place,
        request::Request,
    },
};

/// `cause` is the claim's verdict, which the events repeat.
pub(super) fn plan(facts: &ClaimFacts, next: &Provisioning, cause: &Cause, plan: &mut Plan) {
    let claim = facts.claim;
    match next {
        Provisioning::Wait => {}
        Provisioning::GiveUp => give_up_copy(facts, plan),
        Provisioning::InvalidChoice => {
            plan.push(clear_chosen_node(claim, None));
            plan.tell(&claim.meta, Reason::HandedBack, &cause.message);
            give_up_copy(facts, plan);
        }
        Provisioning::NodeIsGone(node) => {
            // The scheduler never clears its choice, even for a deleted node.
            if claim.selected_node().as_ref() == Some(node) {
                plan.confirm(Check::Absent(Target::named(Kind::Node, Key::global(node.as_str()))));
                plan.push(clear_chosen_node(claim, None));
                let message = format!("{}; asking the scheduler for another", cause.message);
                plan.tell(&claim.meta, Reason::HandedBack, message);
            }
            give_up_copy(facts, plan);
        }
        Provisioning::PodDoesNotFit(placement, count) => {
            refusal::hand_back(placement, &cause.message, Some(*count), plan);
        }
        Provisioning::NoPlace(placement, why) => {
            give_up_copy(facts, plan);
            refusal::send_elsewhere(facts, placement, why, plan);
        }
        Provisioning::Create(placement, places) => create_copies(facts, placement, places, plan),
        Provisioning::AgentRefused(placement, copy, why) => {
            refusal::note_agent_refusal(facts, placement, copy, why, plan);
            give_up_copy(facts, plan);
        }
        // A silent agent is waited for, unless another node will do.
        Provisioning::AgentIsSilent(placement, why) => {
            if placement.could_move(facts.world, facts.clock.now) {
                refusal::note_agent_silence(facts, placement, why, plan);
                give_up_copy(facts, plan);
            }
        }
        Provisioning::UpdateIncoming(copy, incoming) => {
            plan.effects.extend(copy_transition::update_incoming(copy, incoming.clone()));
        }
        Provisioning::RiseDenied(size) => {
            plan.retry_if_denied(facts.world, &dry_run_at(claim, *size), facts.clock);
        }
        Provisioning::WritePv(copy, policy) => create_pv(copy, *policy, plan),
        Provisioning::WritePvAgain(copy, policy) => {
            plan.confirm(Check::Present(claim.meta.unchanged()));
            create_pv(copy, *policy, plan);
        }
    }
}

fn create_copies(
    facts: &ClaimFacts,
    placement: &Placement,
    places: &[(Request, Place)],
    plan: &mut Plan,
) {
    if placement.pod.is_none() {
        // A pod that the cache does not show yet may have other claims that must go with this one.
        plan.confirm(Check::NoUnscheduledPod(facts.claim.meta.key.clone()));
    }
    plan.effects
        .extend(places.iter().filter_map(|(it, _)| Some(dry_run_at(it.claim, it.rises_to()?))));
    for (request, place) in places {
        let (name, node) = (request.claim.volume_name().first_copy(), &placement.node.name);
        let record = request.record_at(*place);
        plan.remember(Memo::Promise(name.clone(), node.clone(), Box::new(record.clone())));
        match request.source {
            Some(source) => {
                let (incoming, policy) = (
                    data_source::incoming(facts.world, source.copy),
                    request.pool.spec.reclaim_policy,
                );
                plan.push(copy_transition::create_filled(
                    &name,
                    node,
                    record,
                    incoming,
                    Some(policy),
                ));
            }
            None => plan.push(transition::create(&name, node.clone(), record, request)),
        }
    }
}

/// Asks whether the claim would have been admitted with this size.
fn dry_run_at(claim: &Claim, size: Bytes) -> Effect {
    Effect::DryRun(claim.meta.target(), Replacement::LargerClaim(size))
}

fn create_pv(copy: &VolumeCopy, policy: ReclaimPolicy, plan: &mut Plan) {
    let PoolVolumeSpec { node, volume: record, .. } = &copy.spec;
    let pv = objects::persistent_volume(&copy.name, node, record, policy);
    // The agent discards a new copy as soon as its PoolVolume is gone. Should that happen between
    // this check and the write, the agent knows that the copy was empty, and makes it again.
    plan.confirm(Check::Present(copy.meta.target()));
    plan.push(Effect::create(Kind::Pv, &pv));
}

/// Deletes the PoolVolume that was reserved for the claim, and the agent then discards the copy.
/// The copies of the pod's other claims are left to their own plans, which may be writing a PV now.
fn give_up_copy(facts: &ClaimFacts, plan: &mut Plan) {
    if let Some(copy) = facts.copy.filter(|copy| copy.is_new()) {
        plan.confirm(Check::Absent(copy.name.volume().target()));
        plan.push(transition::forget(copy));
    }
}
