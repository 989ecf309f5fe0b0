//! Every node's answer to a pod and its claims, for a person who asks why they wait.

use localpool_api::{Cause, NodeName};

use super::admissible::admissible;
use crate::{
    model::{Key, Node, Pod, Timestamp, World},
    rules::{fit, offer, request::Request},
};

/// Each node, with what rules it out. Messages follow the node's name.
pub fn node_verdicts(
    world: &World,
    pod: Option<&Pod>,
    claims: &[Key],
    now: Timestamp,
) -> Vec<(NodeName, Option<Cause>)> {
    let keys = pod.map_or(claims.to_vec(), |pod| pod.claim_keys().collect());
    let unplaced = (keys.iter().filter_map(|key| world.claim(key)))
        .filter(|claim| world.active_copy(&claim.volume_name()).is_none());
    let requests: Vec<Request> =
        unplaced.filter_map(|claim| admissible(world, claim).ok()).collect();
    let requests: Vec<&Request> = requests.iter().collect();
    let obstacle = |node: &Node| {
        fit::distant_volume(world, keys.iter().cloned(), node)
            .or_else(|| fit::obstacle(world, pod?, node))
            .or_else(|| offer::places(world, node, &requests, now).err())
    };
    world.nodes().map(|node| (node.name.clone(), obstacle(node))).collect()
}
