//! How many moves run at a time.

use localpool_api::{Cause, Reason};

use super::{pods::workloads, proposal::Proposal};
use crate::model::World;

/// A move counts for its source's node and for its target's.
const MOVES_PER_NODE: usize = 2;

/// Fails while one of the move's nodes is busy, or one of its workloads has another move.
pub fn check_turn(world: &World, proposal: &Proposal) -> Result<(), Cause> {
    let waiting = |message| Err(Cause::new(Reason::WaitingForTurn, message));
    let own = workloads(&proposal.pods);
    let mut others = world.pool_moves();
    if let Some(other) = others.find(|it| it.spec.workloads.iter().any(|uid| own.contains(uid))) {
        let name = &other.spec.volume_move;
        return waiting(format!("VolumeMove {name} of the same workload goes first"));
    }
    let mut nodes = proposal.volumes.iter().flat_map(|it| [&it.source.node, &it.target.node]);
    // One that has copied all it can and waits for a budget or a person must not hold others up.
    let is_busy = |node: &&_| {
        let at_work = world.pool_moves().filter(|it| it.is_on(node)).filter(|it| {
            let reason = world.move_behind(it).and_then(|it| it.status.reason);
            !reason.is_some_and(|reason| PARKED.contains(&reason))
        });
        at_work.count() >= MOVES_PER_NODE
    };
    match nodes.find(is_busy) {
        Some(node) => waiting(format!("{node} has {MOVES_PER_NODE} moves under way")),
        None => Ok(()),
    }
}

const PARKED: [Reason; 3] =
    [Reason::DisruptionBudget, Reason::WaitingForPods, Reason::RestartNotAllowed];
