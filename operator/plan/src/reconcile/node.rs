//! Keeps a node's PoolNode in step with the configs.

use localpool_api::{NodeName, PoolNodeSpec};

use super::capacity::plan_capacity;
use crate::{
    effect::{Check, Effect, Plan},
    model::{Clock, Key, Kind, Target, World},
    rules::configs::wanted_spec,
};

pub(super) fn plan_node(world: &World, name: &NodeName, clock: &Clock, plan: &mut Plan) {
    let (node, pool_node) = (world.node(name), world.pool_node(name));
    plan_capacity(world, name, clock, plan);
    let mut commands =
        pool_node.map(|pool_node| pool_node.spec.commands.clone()).unwrap_or_default();
    commands.retain(|command| !clock.reached(command.expires.0));
    let mut repairs = pool_node.map(|pool_node| pool_node.spec.repairs.clone()).unwrap_or_default();
    repairs.retain(|repair| !clock.reached(repair.expires.0));
    match (
        node.map(|node| PoolNodeSpec { commands, repairs, ..wanted_spec(world, node) }),
        pool_node,
    ) {
        (Some(spec), None) => {
            plan.push(Effect::create(
                Kind::PoolNode,
                &localpool_api::PoolNode::new(name.as_str(), spec),
            ));
        }
        (Some(spec), Some(pool_node)) if spec != pool_node.spec => {
            plan.push(Effect::set_spec(&pool_node.meta, &pool_node.spec, &spec));
        }
        (None, Some(pool_node)) => {
            plan.confirm(Check::Absent(Target::named(Kind::Node, Key::global(name.as_str()))));
            plan.push(Effect::Delete(pool_node.meta.target()));
        }
        _ => {}
    }
}
