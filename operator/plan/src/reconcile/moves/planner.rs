//! Hands a move that is under way to the planner of its stage, and shows the outcome.

use localpool_api::MoveStage;

use super::{cancelling, committed, copying, facts::MoveFacts, pods, stand_in, status, switching};
use crate::{
    effect::{Check, Effect, Plan},
    model::{Clock, World},
};

pub(crate) fn plan_move(world: &World, name: &str, clock: &Clock, plan: &mut Plan) {
    let Some(record) = world.pool_move(name) else { return };
    let facts = MoveFacts::gather(world, record, clock);
    let copies = facts.volumes.iter().flat_map(|it| [it.source_name(), it.target_name()]);
    let mut objects = copies.map(|copy| copy.target()).chain([record.meta.target()]);
    if objects.any(|object| world.decoding_error(&object).is_some()) {
        return;
    }

    let report = match record.spec.stage {
        _ if stand_in::note(&facts, plan) => None,
        MoveStage::Copying => copying::plan(&facts, plan),
        MoveStage::Switching => switching::plan(&facts, plan),
        MoveStage::Committed => committed::plan(&facts, plan),
        _ => cancelling::plan(&facts, plan),
    };
    // After the stage's own step, so that a pod which cannot be created holds up nothing else.
    if plan.effects.is_empty() {
        pods::bring_back_saved(&facts, plan);
    }
    // Every step rests on the stage, so none is taken on the word of the cache alone.
    if !plan.effects.is_empty() {
        plan.effects.insert(0, Effect::Confirm(Check::Present(record.meta.unchanged())));
    }
    if let Some(report) = report {
        status::show_under_way(&facts, report, plan);
    }
}
