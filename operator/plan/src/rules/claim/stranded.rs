//! Whether a claim's node is what keeps its pods from running, and the ways out.

use std::time::Duration;

use localpool_api::{Cause, Reason};

use super::{admissible::unprovisioned_on, facts::ClaimFacts};
use crate::{
    model::{Node, Pod, World, after, move_command},
    rules::{fit, offer},
};

/// Longer than a reboot, so that one strands nothing.
const LONG_NOT_READY: Duration = Duration::from_secs(120);

/// What is wrong with the node, and what a person can do about it.
type Obstacle = (Cause, &'static str);

/// Why the claim is stranded, if it is.
pub(super) fn cause(facts: &ClaimFacts) -> Option<Cause> {
    let node = facts.world.node(&facts.copy?.spec.node)?;
    let long_gone = (node.not_ready_since).is_some_and(|since| {
        node.is_out_of_service() || facts.clock.reached(after(since, LONG_NOT_READY))
    });
    let (Cause { reason, message }, way_out) = if long_gone {
        with_way_out(Cause::new(Reason::NodeNotReady, "is NotReady"))
    } else {
        // One pod that has a node, or could get one, and the claim is not stranded.
        let obstacles = facts.pods.iter().map(|pod| obstacle(facts, pod, node));
        obstacles.collect::<Option<Vec<Obstacle>>>()?.into_iter().next()?
    };
    let (key, node) = (&facts.claim.meta.key, &node.name);
    let way_out = match reason {
        Reason::NodeCordoned => {
            format!("when its maintenance is over, run `kubectl uncordon {node}`")
        }
        _ => way_out.into(),
    };
    let advice = match facts.world.unfinished_move_of(key) {
        Some(it) => format!("VolumeMove {} is moving it", it.meta.name()),
        // Only the node's own agent can read the data.
        None if reason == Reason::NodeNotReady => format!(
            "{way_out}. If it is dead, `kubectl localpool release {node}` starts its workloads on \
             empty volumes, without their data"
        ),
        None => format!(
            "{way_out}, or move the volume with {}. Its data is safe; do not delete the claim",
            move_command(key)
        ),
    };
    let message = format!("the volume is on {node}, which {message}; {advice}");
    Some(Cause::new(reason, message))
}

fn obstacle(facts: &ClaimFacts, pod: &Pod, node: &Node) -> Option<Obstacle> {
    let world = facts.world;
    if pod.node.is_some() {
        return None;
    }
    if let Some(cause) = no_place_for_siblings(facts, pod, node) {
        return Some(with_way_out(cause));
    }
    // The scheduler has the last word: it may yet preempt, or be waiting for another claim.
    let refusal = pod.unschedulable.as_ref()?;
    if let Some(cause) = fit::distant_volume(world, pod.claim_keys(), node) {
        return Some((cause, "bring its claims together on one node"));
    }
    refused_by_scheduler(world, pod, node, refusal).map(with_way_out)
}

fn no_place_for_siblings(facts: &ClaimFacts, pod: &Pod, node: &Node) -> Option<Cause> {
    let world = facts.world;
    let unplaced = unprovisioned_on(world, pod, &node.name);
    let unplaced: Vec<_> = (unplaced.iter())
        .filter(|request| world.active_copy(&request.claim.volume_name()).is_none())
        .collect();
    if unplaced.is_empty() {
        return None;
    }
    for refusal in unplaced.iter().filter_map(|it| world.agent_refusal(&it.claim.meta.key)) {
        facts.clock.look_again_at(refusal.until);
    }
    let Cause { reason, message } = offer::places(world, node, &unplaced, facts.clock.now).err()?;
    matches!(reason, Reason::NoRoom | Reason::NoSlot | Reason::NoPath).then(|| {
        let pod = &pod.meta.key;
        Cause::new(reason, format!("{message}, too little for the other claims of pod {pod}"))
    })
}

fn refused_by_scheduler(world: &World, pod: &Pod, node: &Node, refusal: &str) -> Option<Cause> {
    fit::obstacle(world, pod, node).or_else(|| {
        let for_this_node = ["affinity rules", "topology spread", "free ports", "volume count"];
        for_this_node.iter().any(|words| refusal.contains(words)).then(|| {
            let message = format!("the scheduler refuses for pod {} ({refusal})", pod.meta.key);
            Cause::new(Reason::Unschedulable, message)
        })
    })
}

fn with_way_out(cause: Cause) -> Obstacle {
    let way_out = match cause.reason {
        Reason::NodeNotReady => "bring the node back",
        Reason::NodeTainted => "remove the taint or tolerate it",
        Reason::NodeAffinity => "change the node's labels or the pod's affinity",
        Reason::InsufficientResources => {
            "lower the pod's requests, move other pods away, or raise its priority"
        }
        _ => "remove what keeps the pod off that node",
    };
    (cause, way_out)
}
