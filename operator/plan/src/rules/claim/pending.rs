//! Why a claim of ours is pending, and the next step towards its volume.
//!
//! The scheduler chooses the node, going by the capacity that each node publishes. [`chosen_node`]
//! reads that choice, and `placement` then chooses the paths on that node.

use localpool_api::{Cause, NodeName, Reason, names};

use super::{
    admissible::{admissible, unprovisioned, unprovisioned_on},
    facts::ClaimFacts,
    filling,
    placement::{Placement, Provisioning, explain_refusal},
};
use crate::{
    model::{AdmissionRequest, Key, Node, Pod, admission_advice},
    rules::{fit, offer, request::Request},
};

pub(super) fn assess<'a>(facts: &ClaimFacts<'a>) -> (Cause, Provisioning<'a>) {
    let ClaimFacts { world, claim, clock, .. } = *facts;
    let name = claim.volume_name();
    let provisioning = |message: String| Cause::new(Reason::Provisioning, message);
    if facts.pv.is_some_and(|pv| !pv.claim.uid.is_empty() && pv.claim.uid != claim.meta.uid) {
        let message = format!(
            "PV {name} belongs to an earlier claim of this name; `kubectl localpool restore {name}` binds it to this one"
        );
        return (Cause::new(Reason::WaitingForVolume, message), Provisioning::Wait);
    }
    if facts.pv.is_some() {
        return (provisioning(format!("PV {name} waits to be bound")), Provisioning::Wait);
    }
    let request = match admissible(world, claim) {
        Ok(request) => request,
        Err(cause) => return (cause, Provisioning::GiveUp),
    };
    if let Some(copy) = facts.copy.filter(|copy| copy.stage().is_in_service()) {
        // It has had a PV, so it stays on its node whatever the scheduler has chosen since.
        let next = Provisioning::WritePvAgain(copy, request.reclaim_policy());
        return (
            provisioning(format!(
                "PV {name} was deleted before it was bound, and is written again"
            )),
            next,
        );
    }
    if let Some(size) = request.rises_to().filter(|_| facts.copy.is_none())
        && let Some(denial) = world.denial(&claim.meta.uid, AdmissionRequest::Recreate)
    {
        let origin = match request.source {
            Some(_) => "its data source".into(),
            None => format!("its annotation {}", names::GROWN_TO),
        };
        let message = format!(
            "the claim has to grow to the {size} of {origin}; {}",
            admission_advice(&denial.message)
        );
        return (Cause::new(Reason::WriteRefused, message), Provisioning::RiseDenied(size));
    }
    if let Some(refusal) = world.agent_refusal(&claim.meta.key) {
        clock.look_again_at(refusal.until);
    }
    let choice = claim.annotation(names::SELECTED_NODE);
    if let Some(text) = choice.filter(|text| !Key::global(*text).is_valid()) {
        // The scheduler takes any text for a choice, even an empty one, and then finds no node.
        let message = format!(
            "the annotation {} is \"{text:.64}\", which is no node's name; asking the scheduler for a node",
            names::SELECTED_NODE
        );
        return (Cause::new(Reason::WaitingForScheduler, message), Provisioning::InvalidChoice);
    }
    let pod = facts.pods.iter().copied().max_by_key(|pod| pod.node.is_some());
    let Some(chosen) = chosen_node(facts, pod) else {
        return (why_no_node_is_chosen(facts, pod), Provisioning::GiveUp);
    };
    let Some(node) = world.node(&chosen) else {
        let message = format!("the chosen node {chosen} does not exist");
        return (Cause::new(Reason::NodeDeleted, message), Provisioning::NodeIsGone(chosen));
    };
    if facts.copy.is_some_and(|copy| copy.spec.node != chosen) {
        return (provisioning(format!("moving to {chosen}")), Provisioning::GiveUp);
    }

    if let Some(assessed) = filling::assess(facts, &request) {
        return assessed;
    }
    let mut requests = pod.map(|pod| unprovisioned_on(world, pod, &chosen)).unwrap_or_default();
    if !requests.iter().any(|member| member.claim.meta.key == claim.meta.key) {
        requests.push(request.clone());
    }
    Placement { pod, node, requests }.assess(facts, request.reclaim_policy())
}

/// The pod's own node, else the one that the scheduler chose for this claim or another of the pod's.
fn chosen_node(facts: &ClaimFacts, pod: Option<&Pod>) -> Option<NodeName> {
    let world = facts.world;
    let by_sibling = |pod: &Pod| {
        pod.claim_keys().filter_map(|key| world.claim(&key)).find_map(|sibling| {
            match world.pv(&sibling.volume_name()) {
                // A claim that names a PV keeps its old choice, which no longer says anything.
                None if sibling.meta.terminating || sibling.volume.is_some() => None,
                None => sibling.selected_node(),
                // What was reserved together with it stays reserved.
                Some(pv) => (pv.ours.as_ref().map(|ours| ours.node.clone()))
                    .filter(|node| facts.copy.is_some_and(|own| own.spec.node == *node)),
            }
        })
    };
    (pod.and_then(|pod| pod.node.clone()))
        .or_else(|| facts.claim.selected_node())
        .or_else(|| by_sibling(pod?))
}

fn why_no_node_is_chosen(facts: &ClaimFacts, pod: Option<&Pod>) -> Cause {
    let (world, now) = (facts.world, facts.clock.now);
    let Some(pod) = pod else {
        return Cause::new(
            Reason::WaitingForConsumer,
            "the volume is made when a pod uses the claim",
        );
    };
    let waiting = format!("the scheduler has not chosen a node for pod {}", pod.meta.key);
    let requests = unprovisioned(world, pod);
    let requests: Vec<&Request> = requests.iter().collect();
    let mut refusals = Vec::new();
    let is_open = |node: &&Node| {
        fit::permanent_obstacle(pod, node).is_none()
            && fit::distant_volume(world, pod.claim_keys(), node).is_none()
    };
    for node in world.nodes().filter(is_open) {
        match offer::places(world, node, &requests, now) {
            Ok(_) => return Cause::new(Reason::WaitingForScheduler, waiting),
            Err(cause) => refusals.push((node, cause)),
        }
    }
    // Nodes that are merely full say more than those that were never meant to serve.
    refusals.sort_by_key(|(_, cause)| !matches!(cause.reason, Reason::NoRoom | Reason::NoSlot));
    match refusals.first() {
        None => Cause::new(Reason::WaitingForScheduler, waiting),
        Some((_, first)) => {
            let refusals: Vec<_> =
                refusals.iter().map(|(node, cause)| (&node.name, cause)).collect();
            explain_refusal(world, &requests, first.reason, &refusals)
        }
    }
}
