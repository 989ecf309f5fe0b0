//! Every node's answer to a pod and its claims, for a person who asks why they wait.

use localpool_api::{Cause, ClaimState, NodeName, Reason};

use super::{admissible::admissible, assess::explain};
use crate::{
    model::{Key, Node, Pod, Timestamp, World},
    rules::{fit, offer, request::Request},
};

/// Each node, with what rules it out. Messages follow the node's name. It is empty if no choice of
/// node would help, since a claim is missing, is being deleted, or cannot be served as written.
pub fn node_verdicts(
    world: &World,
    pod: Option<&Pod>,
    claims: &[Key],
    now: Timestamp,
) -> Vec<(NodeName, Option<Cause>)> {
    let keys = pod.map_or(claims.to_vec(), |pod| pod.claim_keys().collect());
    let (mut requests, mut faults) = (Vec::new(), Vec::new());
    for key in &keys {
        let Some(claim) = world.claim(key).filter(|it| !it.meta.terminating) else {
            return Vec::new();
        };
        let Some(verdict) = explain(world, claim, now) else { continue };
        let copy = world.active_copy(&claim.volume_name());
        if verdict.state == ClaimState::Pending && world.pv(&claim.volume_name()).is_none() {
            let Ok(request) = admissible(world, claim) else { return Vec::new() };
            requests.push((request, copy.map(|copy| &copy.spec.node)));
        }
        let is_obstacle =
            matches!(verdict.state, ClaimState::Pending | ClaimState::Stranded | ClaimState::Lost);
        if is_obstacle && verdict.cause.reason.is_fault() {
            let node = copy.map(|copy| copy.spec.node.clone()).or_else(|| claim.selected_node());
            faults.push((key, node, verdict.cause.reason));
        }
    }
    let obstacle = |node: &Node| {
        let name = &node.name;
        // What is reserved on this node is in its sums already.
        let unplaced = requests.iter().filter(|(_, on)| *on != Some(name));
        let unplaced: Vec<&Request> = unplaced.map(|(request, _)| request).collect();
        let refusal = || {
            let mut refusals =
                requests.iter().filter_map(|(it, _)| world.agent_refusal(&it.claim.meta.key));
            refusals.find(|refusal| refusal.node == *name).map(|refusal| refusal.cause.clone())
        };
        // The claim does not leave its node for such a fault, so no other node is a way out.
        let fault = || {
            let (key, on, reason) = faults.first()?;
            let message = match on.as_ref().filter(|on| *on != name) {
                Some(on) => format!("is not tried, since claim {key} waits on {on}"),
                None => format!("cannot serve claim {key} ({reason})"),
            };
            Some(Cause::new(*reason, message))
        };
        fit::distant_volume(world, keys.iter().cloned(), node)
            .or_else(|| on_another_node(pod?, name))
            .or_else(|| fit::obstacle(world, pod?, node))
            .or_else(refusal)
            .or_else(|| offer::places(world, node, &unplaced, now).err())
            .or_else(fault)
            .or_else(|| refused_by_scheduler(pod?))
    };
    world.nodes().map(|node| (node.name.clone(), obstacle(node))).collect()
}

fn on_another_node(pod: &Pod, node: &NodeName) -> Option<Cause> {
    let own = pod.node.as_ref().filter(|own| *own != node)?;
    Some(Cause::new(
        Reason::NodeAffinity,
        format!("is not the node of pod {}, which is on {own}", pod.meta.key),
    ))
}

/// The scheduler knows rules that [`fit`] does not, such as anti-affinity.
fn refused_by_scheduler(pod: &Pod) -> Option<Cause> {
    pod.unschedulable.as_ref().map(|_| {
        Cause::new(
            Reason::Unschedulable,
            "has room for the claims, but the scheduler has not taken it",
        )
    })
}
