//! Tells the scheduler how much each node can take, in one CSIStorageCapacity for each class.

use std::collections::BTreeMap;

use localpool_api::{Bytes, NodeName, Phase};
use serde_json::json;

use crate::{
    effect::{Effect, Part, Plan, objects},
    model::{Clock, Key, Kind, Node, Timestamp, World},
    rules::{
        claim::admissible::unprovisioned,
        offer,
        request::{self, Request},
    },
};

pub(super) fn plan_capacity(world: &World, name: &NodeName, clock: &Clock, plan: &mut Plan) {
    let offers = world.node(name).map(|node| offers(world, node, clock));
    publish(world, name, offers.unwrap_or_default(), plan);
}

/// Free bytes and the largest volume, by class. A class that is absent is refused by the scheduler.
type Offers<'a> = BTreeMap<&'a str, (Bytes, Bytes)>;

fn offers<'a>(world: &'a World, node: &Node, clock: &Clock) -> Offers<'a> {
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
    for (claim, lowered) in world.lowered_capacities() {
        if !clock.reached(lowered.until)
            && let Some((class, ceiling)) = lowered_size(world, claim, node, clock.now)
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

/// The class of a claim, and the most that `node` may publish for it so that the scheduler
/// passes the node over. `None` if the node can take the claim with its siblings.
fn lowered_size<'a>(
    world: &'a World,
    claim: &Key,
    node: &Node,
    now: Timestamp,
) -> Option<(&'a str, Bytes)> {
    let claim = world.claim(claim)?;
    let requests = unprovisioned(world, world.pods_of(claim).first()?);
    let is_here = |request: &&Request| {
        let copy = world.active_copy(&request.claim.volume_name());
        copy.is_some_and(|copy| {
            copy.spec.node == node.name
                && (copy.in_phase(Phase::Ready) || copy.in_phase(Phase::Filling))
        })
    };
    let needed: Vec<&Request> = requests.iter().filter(|request| !is_here(request)).collect();
    offer::places(world, node, &needed, now).err()?;
    Some((&claim.class, claim.request - Bytes(1)))
}
