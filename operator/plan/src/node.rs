//! What is asked of a node, and what the scheduler is told about it.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{Bytes, KnownDisk, NodeName, PoolNode, PoolNodeSpec, WantedPath};
use serde_json::json;

use crate::{
    Check, Effect, Kind, Part, Plan, Target, Timestamp, World,
    claim::steer_ceiling,
    effect::to_json,
    objects, offer, request, selector,
    view::{Config, Key, Node},
};

pub(crate) fn plan(world: &World, name: &NodeName, now: Timestamp, plan: &mut Plan) {
    let (node, site) = (world.node(name), world.site(name));
    publish(world, name, node.map(|node| offers(world, node, now, plan)).unwrap_or_default(), plan);
    let mut commands = site.map(|site| site.spec.commands.clone()).unwrap_or_default();
    commands.retain(|command| !plan.reached(command.expires.0, now));
    let mut repairs = site.map(|site| site.spec.repairs.clone()).unwrap_or_default();
    repairs.retain(|repair| !plan.reached(repair.expires.0, now));
    match (node.map(|node| PoolNodeSpec { commands, repairs, ..wanted(world, node) }), site) {
        (Some(spec), None) => {
            plan.push(Effect::create(Kind::PoolNode, &PoolNode::new(name.as_str(), spec)));
        }
        (Some(spec), Some(site)) if spec != site.spec => {
            plan.push(Effect::SetSpec(site.meta.unchanged(), to_json(&spec)));
        }
        (None, Some(site)) => {
            plan.confirm(Check::Absent(Target::named(Kind::Node, Key::global(name.as_str()))));
            plan.push(Effect::Delete(site.meta.target()));
        }
        _ => {}
    }
}

pub(crate) fn config_matches(config: &Config, node: &Node) -> bool {
    config.spec.node_name.as_ref().is_none_or(|name| *name == node.name)
        && (config.spec.node_selector.as_ref())
            .is_none_or(|s| selector::matches_labels(s, &node.labels))
}

/// A configured path as the agent gets it, so that `/mnt/a/` and `/mnt/a` are one path.
pub(crate) fn normal_path(path: &str) -> &str {
    path.trim_end_matches('/')
}

fn wanted(world: &World, node: &Node) -> PoolNodeSpec {
    let mut configs: Vec<&Config> = world.configs().filter(|c| config_matches(c, node)).collect();
    // Stable, so that among equals the first by name wins.
    configs.sort_by_key(|config| config.spec.node_name.is_none());
    let mut paths = BTreeMap::new();
    for config in &configs {
        let Some(pool) = world.pool(&config.spec.pool) else { continue };
        for entry in &config.spec.paths {
            let path = normal_path(&entry.path);
            paths.entry((path, &config.spec.pool)).or_insert_with(|| WantedPath {
                path: path.into(),
                pool: config.spec.pool.clone(),
                config: config.meta.name().into(),
                backend: pool.spec.backend,
                overcommit_percent: pool.spec.overcommit_percent,
                require_mount_point: entry.require_mount_point,
                cordon: entry.cordon,
                reserved: entry.reserved,
                capacity: entry.capacity,
            });
        }
    }
    // From the PVs, which outlive a reinstall, so that no path is stamped before they are picked up.
    let records = world.pvs_on(&node.name).filter_map(|pv| pv.ours.as_deref());
    let disks: BTreeSet<_> = records.map(|(_, record)| (&record.path, &record.disk)).collect();
    PoolNodeSpec {
        paths: paths.into_values().collect(),
        slots: configs.iter().filter_map(|c| c.spec.volume_limit).map(|limit| limit.slots()).min(),
        known_disks: (disks.into_iter())
            .map(|(path, disk)| KnownDisk { path: path.clone(), disk: disk.clone() })
            .collect(),
        ..PoolNodeSpec::default()
    }
}

/// Free bytes and the largest volume, by class. A class that is absent is refused by the scheduler.
type Offers<'a> = BTreeMap<&'a str, (Bytes, Bytes)>;

fn offers<'a>(world: &'a World, node: &Node, now: Timestamp, plan: &mut Plan) -> Offers<'a> {
    let Ok(ledger) = offer::live_ledger(world, node) else { return Offers::new() };
    let mut offers = Offers::new();
    for class in world.classes().filter(|class| class.is_ours()) {
        let Ok(pool) = request::pool_of(world, class).map(|pool| pool.meta.name()) else {
            continue;
        };
        let path = class.node_path();
        if !ledger.places(pool, path).is_empty() {
            let free = if ledger.has_slots(1) { ledger.free(pool, path) } else { Bytes::ZERO };
            offers.insert(class.meta.name(), (free, ledger.largest(pool, path)));
        }
    }
    for (claim, steer) in world.steers() {
        if !plan.reached(steer.until, now)
            && let Some((class, ceiling)) = steer_ceiling(world, claim, node, now)
            && let Some((_, largest)) = offers.get_mut(class)
        {
            *largest = ceiling.min(*largest);
        }
    }
    offers
}

fn publish(world: &World, node: &NodeName, mut offers: Offers, plan: &mut Plan) {
    for published in world.capacities_of(node) {
        match offers.remove(published.class.as_str()) {
            None => plan.reports.push(Effect::Delete(published.meta.target())),
            Some((free, largest)) if (free, largest) != (published.free, published.largest) => {
                let patch = json!({ "capacity": free, "maximumVolumeSize": largest });
                plan.reports.push(Effect::Merge(published.meta.target(), Part::Object, patch));
            }
            Some(_) => {}
        }
    }
    for (class, (free, largest)) in offers {
        let capacity = objects::capacity(&world.install.namespace, node, class, free, largest);
        plan.reports.push(Effect::create(Kind::Capacity, &capacity));
    }
}
