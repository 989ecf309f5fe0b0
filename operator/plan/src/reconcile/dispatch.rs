//! Hands a piece of work to its planner.

use std::time::Duration;

use super::{
    auto_release::plan_release,
    claim::planner::plan_claim,
    moves::{own::plan_own_moves, planner::plan_move, queue::plan_queue},
    node::plan_node,
    snapshot::{class::plan_snapshot_class, planner::plan_snapshot},
    stateful_set::plan_stateful_set,
    status::{config::plan_config, pool::plan_pool},
    volume::planner::plan_volume,
};
use crate::{
    effect::{Effect, Plan},
    model::{Clock, Timestamp, Work, World},
};

/// A watch that is interrupted never hears of an object that came and went meanwhile. So work that
/// has created an object is planned again after this long.
const RECHECK_AFTER_CREATE: Duration = Duration::from_secs(30);

/// Decides what `work` needs now.
pub fn plan(world: &World, work: &Work, now: Timestamp) -> Plan {
    let (mut plan, clock) = (Plan::default(), Clock::at(now));
    match work {
        Work::Claim(key) => plan_claim(world, key, &clock, &mut plan),
        Work::Volume(name) => plan_volume(world, name, &clock, &mut plan),
        Work::Node(name) => plan_node(world, name, &clock, &mut plan),
        Work::Pool(name) => plan_pool(world, name, &clock, &mut plan),
        Work::Config(name) => plan_config(world, name, &clock, &mut plan),
        Work::StatefulSet(key) => plan_stateful_set(world, key, &mut plan),
        Work::Move(name) => plan_move(world, name, &clock, &mut plan),
        Work::MoveQueue => plan_queue(world, &clock, &mut plan),
        Work::OwnMoves => plan_own_moves(world, &clock, &mut plan),
        Work::Release(workload) => plan_release(world, workload, &clock, &mut plan),
        Work::Snapshot(handle) => plan_snapshot(world, handle, &clock, &mut plan),
        Work::SnapshotClass => plan_snapshot_class(world, &mut plan),
    }
    plan.leave_undecodable_alone(world);
    if plan.effects.iter().chain(&plan.reports).any(|effect| matches!(effect, Effect::Create(..))) {
        clock.look_again_in(RECHECK_AFTER_CREATE);
    }
    Plan { wake_at: clock.next_deadline(), ..plan }
}
