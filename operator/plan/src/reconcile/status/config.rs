//! The status of a NodePathConfig.

use localpool_api::{Cause, ConfigStatus, Reason, WantedPath};

use super::{
    conditions::{Health, conditions},
    survey::Survey,
};
use crate::{
    effect::{Effect, Plan},
    model::{Clock, World, normal_path},
    rules::{configs::config_matches, moves::evacuation::remainder, offer},
};

pub(crate) fn plan_config(world: &World, name: &str, clock: &Clock, plan: &mut Plan) {
    let Some(config) = world.config(name) else { return };
    plan.warn_of_ignored(world, &config.meta, &config.our_annotations);
    let pool = &config.spec.pool;
    let named = |wanted: &WantedPath| {
        wanted.pool == *pool
            && config.spec.paths.iter().any(|own| normal_path(&own.path) == wanted.path)
    };
    let mut survey = Survey::default();
    for node in world.nodes().filter(|node| config_matches(config, node)) {
        survey.add(world, node, named, clock);
    }
    let no_nodes = match &config.spec.node_name {
        Some(node) => format!("there is no node named {node}; see kubectl get nodes"),
        None => "no node matches nodeSelector; see kubectl get nodes --show-labels".into(),
    };
    let pool_serves = || {
        let mut ledgers =
            world.nodes_of(pool).filter_map(|node| offer::live_ledger(world, node).ok());
        ledgers.any(|ledger| !ledger.places(pool, None).is_empty())
    };
    let health = if world.pool(pool).is_none() {
        let cause = Cause::new(
            Reason::UnknownPool,
            format!("there is no LocalStoragePool named {pool}; apply one"),
        );
        survey.problems.insert(0, cause.clone());
        Health::Reconciling(cause)
    } else if survey.serving == 0 && survey.away > 0 && pool_serves() {
        // One dead node must not block the sync of the repository that holds its config.
        Health::Ready(Cause::new(Reason::Serving, "its nodes are down, and others serve the pool"))
    } else {
        let health = survey.health(no_nodes.clone());
        survey.problems.extend((survey.nodes == 0).then(|| Cause::new(Reason::NoNodes, no_nodes)));
        health
    };
    let remainder = remainder(world, config);
    survey.problems.extend(remainder.iter().flat_map(|it| it.problems.clone()));
    let before = config.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let status = ConfigStatus {
        observed_generation: config.generation,
        conditions: conditions(&health, &survey.problems, config.generation, before, clock.now),
        nodes: survey.column(),
        volumes_left: remainder.and_then(|remainder| remainder.volumes),
    };
    if config.status.as_ref() != Some(&status) {
        plan.reports.push(Effect::set_status(&config.meta, config.status.as_ref(), &status));
    }
}
