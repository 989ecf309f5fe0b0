//! What a node offers to a pod's claims, as the controller sees it.

use localpool_api::{Bytes, Cause, NodeName, Phase, Reason, VolumeRecord};

use crate::{
    Timestamp, World, fit,
    ledger::{Ledger, Need, Place, Promise},
    request::Request,
    selector,
    view::{Key, Node, Pod, Volume},
};

/// The node's ledger, once its agent has reported. It includes promises still on their way.
pub fn ledger<'a>(world: &'a World, node: &NodeName) -> Option<Ledger<'a>> {
    let site = world.site(node)?;
    let status = site.status.as_ref()?;
    let on_present_disk = |record: &VolumeRecord| {
        let disk = status.path(&record.path).and_then(|found| found.disk.as_ref());
        disk.is_none_or(|disk| *disk == record.disk)
    };
    let volumes = (world.volumes_on(node))
        .filter(|volume| !world.promises().contains_key(volume.meta.name()))
        .filter(|volume| !volume.in_phase(Phase::Refused) && on_present_disk(&volume.spec.volume))
        .map(|volume| Promise {
            size: volume.promised(),
            ..Promise::of(&volume.spec.volume, true)
        });
    let underway = (world.promises().values().filter(|(on, _)| on == node))
        .map(|(_, record)| Promise::of(record, true));
    let strays = world.strays_at(site).map(|stray| Promise::of(&stray.volume, false));
    Some(Ledger::new(&site.spec, status, volumes.chain(underway).chain(strays)))
}

/// The ledger of a node that can make volumes now. Messages follow the node's name.
pub fn live_ledger<'a>(world: &'a World, node: &Node) -> Result<Ledger<'a>, Cause> {
    if node.not_ready_since.is_some() {
        return Err(Cause::new(Reason::NodeNotReady, "is NotReady"));
    }
    if world.agent_is_down(&node.name) {
        return Err(Cause::new(
            Reason::AgentUnavailable,
            "has a localpool agent that is not Ready",
        ));
    }
    ledger(world, &node.name)
        .ok_or_else(|| Cause::new(Reason::WaitingForAgents, "has no report from a localpool agent"))
}

/// A pool's room, over all of its nodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolRoom {
    pub allocated: Bytes,
    /// On the nodes that can make volumes now.
    pub free: Bytes,
    pub largest: Bytes,
}

impl PoolRoom {
    pub fn of(world: &World, pool: &str) -> Self {
        let volumes = world.volumes().filter(|volume| volume.spec.volume.pool == pool);
        let mut room = Self { allocated: volumes.map(Volume::promised).sum(), ..Self::default() };
        for ledger in world.nodes_of(pool).filter_map(|node| live_ledger(world, node).ok()) {
            room.free += ledger.free(pool, None);
            room.largest = room.largest.max(ledger.largest(pool, None));
        }
        room
    }
}

/// A place on the node for each request, or why not for all. Messages follow the node's name.
pub fn places<'a>(
    world: &'a World,
    node: &Node,
    requests: &[&Request],
    now: Timestamp,
) -> Result<Vec<Place<'a>>, Cause> {
    let mut failed_paths: &[String] = &[];
    for request in requests {
        if !selector::within_topologies(request.class, node) {
            let message =
                format!("is outside the allowedTopologies of class {}", request.claim.class);
            return Err(Cause::new(Reason::NodeAffinity, message));
        }
        let refusal = world.refusal(&request.claim.meta.key);
        if let Some(refusal) = refusal.filter(|refusal| refusal.node == node.name) {
            if now < refusal.until {
                return Err(refusal.cause.clone());
            }
            failed_paths = &refusal.failed_paths;
        }
    }
    let needs: Vec<Need> = requests
        .iter()
        .map(|r| Need { pool: r.pool.meta.name(), size: r.room, path: r.class.node_path() })
        .collect();
    live_ledger(world, node)?.avoiding(failed_paths).place_all(&needs)
}

/// Whether a node other than `except` could take the pod and the requests.
pub fn elsewhere(
    world: &World,
    pod: &Pod,
    requests: &[&Request],
    except: &NodeName,
    now: Timestamp,
) -> bool {
    let Some(first) = requests.first() else { return false };
    let stays = |key: &Key| requests.iter().all(|request| request.claim.meta.key != *key);
    world.nodes_of(first.pool.meta.name()).any(|node| {
        node.name != *except
            && fit::distant_volume(world, pod.claim_keys().filter(stays), node).is_none()
            && fit::obstacle(world, pod, node).is_none()
            && places(world, node, requests, now).is_ok()
    })
}
