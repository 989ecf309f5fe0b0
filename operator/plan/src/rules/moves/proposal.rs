//! Chooses where a move goes. The controller acts on the result, and the plugin prints it.

use std::{cmp::Reverse, collections::BTreeSet};

use localpool_api::{
    Bytes, Cause, MovedCopy, MovedVolume, NodeName, Reason, VolumeMoveSpec, VolumeRecord,
};

use super::{
    group::{Member, check_node, pods_of, with_companions},
    obstacle::Obstacle,
    pods,
    target::Wanted,
};
use crate::{
    model::{Key, Memo, Node, Pod, Timestamp, World, first_few},
    rules::{claim::admissible::unprovisioned, fit, ledger::Need, offer, selector},
};

/// A move that could begin now.
#[derive(Clone, Debug)]
pub struct Proposal<'a> {
    /// Empty if the claims are already as the move asks.
    pub volumes: Vec<MovedVolume>,
    /// The unfinished pods of those volumes.
    pub pods: Vec<&'a Pod>,
}

impl Proposal<'_> {
    /// The room that the targets take. A world that has begun these plans further moves around it.
    pub fn promises(&self) -> Vec<Memo> {
        let promise = |MovedVolume { target, .. }: &MovedVolume| {
            let record = Box::new(target.volume.clone());
            Memo::Promise(target.name.as_str().into(), target.node.clone(), record)
        };
        self.volumes.iter().map(promise).collect()
    }
}

/// Decides what a VolumeMove with this spec would do now, or says what is in its way.
pub fn propose<'a>(
    world: &'a World,
    namespace: &str,
    spec: &'a VolumeMoveSpec,
    now: Timestamp,
) -> Result<Proposal<'a>, Obstacle> {
    let keys: BTreeSet<Key> = spec.claims.iter().map(|name| Key::new(namespace, name)).collect();
    let mut named = Vec::new();
    for key in &keys {
        let member = Member::of(world, key)?;
        member.check(world)?;
        named.push(Wanted::of(world, member, Some(spec))?);
    }
    let homes: BTreeSet<&NodeName> = named.iter().map(|it| it.member.node()).collect();
    let may_stay = spec.leave_path
        || spec.snapshot.is_some()
        || spec.path.is_some()
        || spec.pool.is_some()
        || spec.volume_type.is_some();
    let is_there = |it: &Wanted| spec.node.as_ref().map_or(may_stay, |to| to == it.member.node());
    if named.iter().all(|it| is_there(it) && it.is_met(spec)) {
        return Ok(Proposal { volumes: Vec::new(), pods: Vec::new() });
    }

    let search = Search { world, spec, keys, named, now };
    let mut refusals = Vec::new();
    for node in candidates(&search, &homes, may_stay)? {
        match search.on(node) {
            Ok(proposal) => return Ok(proposal),
            Err(Refusal::OfNode(cause)) => refusals.push((&node.name, cause)),
            Err(Refusal::OfMove(obstacle)) => return Err(obstacle),
        }
    }
    Err(explain(&search, refusals))
}

/// The nodes to try, the best first: the claims' own if they may stay, and then the roomiest.
fn candidates<'a>(
    search: &Search<'a>,
    homes: &BTreeSet<&NodeName>,
    may_stay: bool,
) -> Result<Vec<&'a Node>, Obstacle> {
    let world = search.world;
    if let Some(name) = &search.spec.node {
        let message = format!("there is no node named {name}; see kubectl get nodes");
        let node = world.node(name).ok_or(Obstacle::passing(Reason::NodeDeleted, message))?;
        return Ok(vec![node]);
    }
    let Some(pool) = search.named.first().map(|it| it.need().pool) else { return Ok(Vec::new()) };
    let mut nodes: Vec<&Node> =
        world.nodes_of(pool).filter(|node| may_stay || !homes.contains(&node.name)).collect();
    nodes.sort_by_cached_key(|node| {
        let free = offer::ledger(world, &node.name).map(|ledger| ledger.free(pool, None));
        (!homes.contains(&node.name), Reverse(free))
    });
    Ok(nodes)
}

enum Refusal {
    /// Another node may do. The message follows this one's name.
    OfNode(Cause),
    /// No later node would do either.
    OfMove(Obstacle),
}

struct Search<'a> {
    world: &'a World,
    spec: &'a VolumeMoveSpec,
    keys: BTreeSet<Key>,
    named: Vec<Wanted<'a>>,
    now: Timestamp,
}

impl<'a> Search<'a> {
    fn on(&self, node: &'a Node) -> Result<Proposal<'a>, Refusal> {
        let world = self.world;
        let companions = self.companions_for(node).map_err(Refusal::OfMove)?;
        let must_move = |it: &&Wanted| *it.member.node() != node.name || !it.is_met(self.spec);
        let moving: Vec<&Wanted> = self.named.iter().filter(must_move).chain(&companions).collect();
        let pods = pods_of(world, moving.iter().map(|it| it.member.claim.meta.key.clone()));
        let of_move = |cause: Cause| Refusal::OfMove(cause.into());
        moving.iter().try_for_each(|it| it.check_fits()).map_err(Refusal::OfMove)?;
        pods::check_replaceable(world, &pods, self.spec.restart_pods, &node.name)
            .map_err(of_move)?;
        self.check_suits(node, &moving, &pods).map_err(Refusal::OfNode)?;
        let volumes = self.place(node, &moving, &pods).map_err(Refusal::OfNode)?;
        Ok(Proposal { volumes, pods })
    }

    /// The claims that have to come along to `node`.
    fn companions_for(&self, node: &Node) -> Result<Vec<Wanted<'a>>, Obstacle> {
        if self.named.iter().all(|it| *it.member.node() == node.name) {
            return Ok(Vec::new());
        }
        let mut companions = Vec::new();
        for key in with_companions(self.world, self.keys.iter().cloned()).difference(&self.keys) {
            let member = Member::of(self.world, key)?;
            if *member.node() != node.name {
                // What is impossible for a companion may pass: its pods may stop sharing it.
                member.check(self.world).map_err(|obstacle| Obstacle::from(obstacle.cause))?;
                companions.push(Wanted::of(self.world, member, None)?);
            }
        }
        Ok(companions)
    }

    /// Fails unless the node can be given data, and the claims' pods could run there.
    fn check_suits(&self, node: &Node, moving: &[&Wanted], pods: &[&Pod]) -> Result<(), Cause> {
        let world = self.world;
        check_node(world, &node.name)?;
        for Wanted { member, .. } in moving {
            let class = world.class(&member.claim.class);
            if class.is_some_and(|class| !selector::within_topologies(class, node)) {
                let message =
                    format!("is outside the allowedTopologies of class {}", member.claim.class);
                return Err(Cause::new(Reason::NodeAffinity, message));
            }
        }
        let stays = |pod: &Pod, key: &Key| {
            !pod.ephemeral.contains(&key.name)
                && moving.iter().all(|it| it.member.claim.meta.key != *key)
        };
        let obstacle = (pods.iter())
            .find_map(|pod| {
                fit::distant_volume(world, pod.claim_keys().filter(|key| stays(pod, key)), node)
            })
            .or_else(|| pods::obstacle_on(world, pods, node))
            .or_else(|| self.obstacle_for_later_pods(node, moving).filter(|_| pods.is_empty()));
        obstacle.map_or(Ok(()), Err)
    }

    /// What would probably keep the next pod of an idle claim off a node that nobody has asked for.
    fn obstacle_for_later_pods(&self, node: &Node, moving: &[&Wanted]) -> Option<Cause> {
        let home = self.world.node(moving.first()?.member.node())?;
        if self.spec.node.is_some() || home.name == node.name {
            return None;
        }
        if node.cordoned {
            return Some(Cause::new(Reason::NodeCordoned, "is cordoned"));
        }
        let taint =
            node.taints.iter().find(|it| home.taints.iter().all(|own| own.key != it.key))?;
        let message = format!(
            "has the taint {}, and there is no pod to show whether the workload tolerates it",
            taint.key
        );
        Some(Cause::new(Reason::NodeTainted, message))
    }

    fn place(
        &self,
        node: &Node,
        moving: &[&Wanted],
        pods: &[&Pod],
    ) -> Result<Vec<MovedVolume>, Cause> {
        let world = self.world;
        let left: Vec<String> = (self.named.iter())
            .filter(|it| self.spec.leave_path && *it.member.node() == node.name)
            .map(|it| it.member.copy.spec.volume.path.clone())
            .collect();
        // A stranded pod may have other claims that have yet to get their volumes. So may the pods
        // that other moves are bringing to the node.
        let arriving = (world.pool_moves())
            .filter(|it| it.spec.volumes.iter().any(|volume| volume.target.node == node.name))
            .flat_map(|it| pods_of(world, it.claim_keys()))
            .filter(|other| pods.iter().all(|own| own.meta.key != other.meta.key));
        let all_pods = pods.iter().copied().chain(arriving);
        let requests: Vec<_> = all_pods.flat_map(|pod| unprovisioned(world, pod)).collect();
        let later = (requests.iter()).map(|it| Need {
            pool: it.pool.meta.name(),
            size: it.room,
            path: it.class.node_path(),
        });
        let needs: Vec<Need> = moving.iter().map(|it| it.need()).chain(later).collect();
        let places = offer::live_ledger(world, node)?.leaving(&left).place_all(&needs)?;
        let volumes = moving.iter().zip(places).map(|(wanted, place)| {
            let copy = wanted.member.copy;
            let volume = VolumeRecord { pv_uid: None, ..copy.spec.volume.clone() };
            MovedVolume {
                source: MovedCopy {
                    name: copy.name.to_string(),
                    node: copy.spec.node.clone(),
                    volume,
                },
                target: wanted.at(world, &node.name, place, self.now),
                snapshot: wanted.snapshot.clone(),
            }
        });
        Ok(volumes.collect())
    }
}

/// One message with what the claims need, and what each node lacks.
fn explain(search: &Search, mut refusals: Vec<(&NodeName, Cause)>) -> Obstacle {
    let size: Bytes = search.named.iter().map(|it| it.need().size).sum();
    let claims = search.spec.claims.join(", ");
    // Nodes that are merely full say more than those that were never meant to serve.
    refusals.sort_by_key(|(_, cause)| !matches!(cause.reason, Reason::NoRoom | Reason::NoSlot));
    let Some((_, first)) = refusals.first() else {
        let pool = search.named.first().map(|it| it.need().pool).unwrap_or_default();
        let message = format!(
            "no other node has a path in pool {pool}, so {claims} cannot move; add one with a NodePathConfig"
        );
        return Obstacle::passing(Reason::NoPath, message);
    };
    let nodes = first_few(refusals.iter().map(|(node, cause)| format!("{node} {}", cause.message)));
    let all = with_companions(search.world, search.keys.iter().cloned());
    let others = first_few(all.difference(&search.keys).map(|key| key.name.clone()));
    let together = if others.is_empty() { others } else { format!(" together with {others}") };
    let message = format!("no node can take {claims} ({size}){together}: {nodes}");
    Obstacle::passing(first.reason, message)
}

/// The node and the paths of some copies, as a VolumeMove's status shows them.
pub fn describe_places<'a>(copies: impl IntoIterator<Item = &'a MovedCopy>) -> String {
    let places: BTreeSet<String> =
        copies.into_iter().map(|copy| format!("{}:{}", copy.node, copy.volume.path)).collect();
    Vec::from_iter(places).join(",")
}
