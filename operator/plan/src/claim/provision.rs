//! Finds out whether a pending claim can be served, on which node, and together with which others.

use localpool_api::{Bytes, Cause, Intent, NodeName, Phase, Reason, names};
use serde_json::json;

use super::{
    Subject, earlier_data,
    placement::{Placement, create_pv},
    refuse, released,
};
use crate::{
    Check, Effect, Kind, Plan, Target, Timestamp, World, first_few, fit, offer,
    request::Request,
    view::{Claim, Key, Node, Pod, Source},
};

pub(super) fn plan(subject: &Subject, plan: &mut Plan) -> Cause {
    let Subject { world, claim, now, .. } = *subject;
    let name = claim.volume_name();
    if subject.pv.is_some() {
        return Cause::new(Reason::Provisioning, format!("PV {name} waits to be bound"));
    }
    let request = match admissible(world, claim) {
        Ok(request) => request,
        Err(cause) => return give_up(subject, cause, plan),
    };
    if let Some(volume) = subject.volume.filter(|volume| volume.spec.intent == Intent::Keep) {
        // It has had a PV, so it stays on its node whatever the scheduler has chosen since.
        plan.confirm(Check::Present(claim.meta.unchanged()));
        create_pv(volume, &request, plan);
        return Cause::new(Reason::Provisioning, format!("PV {name} went before it was bound"));
    }
    if let Some(refusal) = world.refusal(&claim.meta.key) {
        plan.reached(refusal.until, now);
    }
    let choice = claim.annotation(names::SELECTED_NODE);
    if let Some(text) = choice.filter(|text| !Key::global(*text).is_valid()) {
        return no_node_name(subject, text, plan);
    }
    let pod = subject.pods.iter().copied().max_by_key(|pod| pod.node.is_some());
    let Some(chosen) = chosen_node(subject, pod) else {
        return give_up(subject, unchosen(subject, pod), plan);
    };
    let Some(node) = world.node(&chosen) else { return node_gone(subject, &chosen, plan) };
    if subject.volume.is_some_and(|volume| volume.spec.node != chosen) {
        return give_up(
            subject,
            Cause::new(Reason::Provisioning, format!("moving to {chosen}")),
            plan,
        );
    }

    let mut set = pod.map(|pod| pending_set(world, pod, &chosen)).unwrap_or_default();
    if !set.iter().any(|member| member.claim.meta.key == claim.meta.key) {
        set.push(request.clone());
    }
    let placement = Placement { subject, pod, node, set };
    placement.reserve(plan).unwrap_or_else(|| placement.publish(&request, plan))
}

/// The claim's request, if it is ours to serve and nothing forbids it.
pub(super) fn admissible<'a>(world: &'a World, claim: &'a Claim) -> Result<Request<'a>, Cause> {
    let waiting = |message| Cause::new(Reason::WaitingForVolume, message);
    if let Some(name) = &claim.volume {
        return Err(waiting(format!("the claim names PV {name}, and waits to be bound to it")));
    }
    let class = world.class(&claim.class).filter(|class| class.is_ours()).ok_or_else(|| {
        Cause::new(Reason::InvalidClass, format!("class {} is not one of localpool's", claim.class))
    })?;
    if let Some(cause) = released::stale_source(world, claim) {
        return Err(cause);
    }
    let request = Request::of(world, claim, class)?;
    if claim.source == Some(Source::Populator) {
        return Err(waiting("the claim is left to the populator of its dataSourceRef".into()));
    }
    earlier_data::holds_name(world, &claim.meta.key).map_or(Ok(request), Err)
}

/// The pod's claims that still need a PV on `node`. The scheduler annotates them one at a time, so
/// one without a choice counts as chosen.
pub(crate) fn pending_set<'a>(world: &'a World, pod: &Pod, node: &NodeName) -> Vec<Request<'a>> {
    (pod.claim_keys().filter_map(|key| world.claim(&key)))
        .filter(|claim| !claim.meta.terminating && world.pv(&claim.volume_name()).is_none())
        .filter(|claim| pod.node.is_some() || claim.selected_node().is_none_or(|n| n == *node))
        .filter_map(|claim| admissible(world, claim).ok())
        .collect()
}

/// All of the pod's claims that still need a PV, whatever has been chosen for them.
fn unprovisioned<'a>(world: &'a World, pod: &Pod) -> Vec<Request<'a>> {
    (pod.claim_keys().filter_map(|key| world.claim(&key)))
        .filter(|claim| world.pv(&claim.volume_name()).is_none())
        .filter_map(|claim| admissible(world, claim).ok())
        .collect()
}

/// The class of a steered claim, and the most that `node` may publish for it so that the scheduler
/// passes the node over. `None` if the node can take the claim with its siblings.
pub(crate) fn steer_ceiling<'a>(
    world: &'a World,
    claim: &Key,
    node: &Node,
    now: Timestamp,
) -> Option<(&'a str, Bytes)> {
    let claim = world.claim(claim)?;
    let set = unprovisioned(world, world.pods_of(claim).first()?);
    let is_here = |request: &&Request| {
        let volume = world.volume(&request.claim.volume_name());
        volume.is_some_and(|volume| volume.spec.node == node.name && volume.in_phase(Phase::Ready))
    };
    let needed: Vec<&Request> = set.iter().filter(|request| !is_here(request)).collect();
    offer::places(world, node, &needed, now).err()?;
    Some((&claim.class, claim.request - Bytes(1)))
}

fn chosen_node(subject: &Subject, pod: Option<&Pod>) -> Option<NodeName> {
    let world = subject.world;
    let by_sibling = |pod: &Pod| {
        pod.claim_keys().filter_map(|key| world.claim(&key)).find_map(|sibling| {
            match world.pv(&sibling.volume_name()) {
                None => sibling.selected_node().filter(|_| !sibling.meta.terminating),
                // What was reserved together with it stays reserved.
                Some(pv) => (pv.ours.as_ref().map(|ours| ours.0.clone()))
                    .filter(|node| subject.volume.is_some_and(|own| own.spec.node == *node)),
            }
        })
    };
    (pod.and_then(|pod| pod.node.clone()))
        .or_else(|| subject.claim.selected_node())
        .or_else(|| by_sibling(pod?))
}

/// Why no node is chosen.
fn unchosen(subject: &Subject, pod: Option<&Pod>) -> Cause {
    let Subject { world, now, .. } = *subject;
    let Some(pod) = pod else {
        return Cause::new(
            Reason::WaitingForConsumer,
            "the volume is made when a pod uses the claim",
        );
    };
    let waiting = format!("the scheduler has not chosen a node for pod {}", pod.meta.key);
    let set = unprovisioned(world, pod);
    let set: Vec<&Request> = set.iter().collect();
    let mut refusals = Vec::new();
    let is_open = |node: &&Node| {
        fit::barrier(pod, node).is_none()
            && fit::distant_volume(world, pod.claim_keys(), node).is_none()
    };
    for node in world.nodes().filter(is_open) {
        match offer::places(world, node, &set, now) {
            Ok(_) => return Cause::new(Reason::WaitingForScheduler, waiting),
            Err(cause) => refusals.push((node, cause)),
        }
    }
    // Nodes that are merely full say more than those that were never meant to serve.
    refusals.sort_by_key(|(_, cause)| !matches!(cause.reason, Reason::NoRoom | Reason::NoSlot));
    match refusals.first() {
        None => Cause::new(Reason::WaitingForScheduler, waiting),
        Some((_, first)) => {
            let nodes =
                refusals.iter().map(|(node, cause)| format!("{} {}", node.name, cause.message));
            refuse::explain(&set, first.reason, &first_few(nodes))
        }
    }
}

fn give_up(subject: &Subject, cause: Cause, plan: &mut Plan) -> Cause {
    abandon(subject, plan);
    cause
}

/// Drops what was reserved for the claim, and the agent then removes it. A sibling's volume is left
/// to the sibling, whose plan may be writing its PV at this moment.
pub(super) fn abandon(subject: &Subject, plan: &mut Plan) {
    if let Some(volume) = subject.volume.filter(|volume| volume.spec.intent == Intent::Create) {
        plan.confirm(Check::Absent(Target::named(Kind::Pv, volume.meta.key.clone())));
        plan.push(Effect::Delete(volume.meta.unchanged()));
    }
}

/// The scheduler takes any text for a choice, even an empty one, and then finds no node.
fn no_node_name(subject: &Subject, text: &str, plan: &mut Plan) -> Cause {
    let claim = subject.claim;
    let message = format!(
        "the annotation {} is \"{text:.64}\", which is no node's name; asking the scheduler for a node",
        names::SELECTED_NODE
    );
    plan.push(Effect::annotate(claim.meta.unchanged(), json!({ names::SELECTED_NODE: null })));
    plan.tell(&claim.meta, Reason::HandedBack, &message);
    give_up(subject, Cause::new(Reason::WaitingForScheduler, message), plan)
}

/// The scheduler never clears its choice, even for a deleted node.
fn node_gone(subject: &Subject, node: &NodeName, plan: &mut Plan) -> Cause {
    let claim = subject.claim;
    if claim.selected_node().as_ref() == Some(node) {
        plan.confirm(Check::Absent(Target::named(Kind::Node, Key::global(node.as_str()))));
        plan.push(Effect::annotate(claim.meta.unchanged(), json!({ names::SELECTED_NODE: null })));
        let message =
            format!("the chosen node {node} does not exist; asking the scheduler for another");
        plan.tell(&claim.meta, Reason::HandedBack, message);
    }
    give_up(
        subject,
        Cause::new(Reason::NodeDeleted, format!("the chosen node {node} does not exist")),
        plan,
    )
}
