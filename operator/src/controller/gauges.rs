//! The cluster's state as metrics. Only the leader has it, so sums count nothing twice.

use std::{collections::BTreeMap, fmt::Display};

use localpool_api::{ClaimState, Reason};
use localpool_plan::{
    model::{Class, Key, Timestamp, World},
    rules::{claim::warnings::growth_stop, offer::PoolRoom},
};

use crate::metrics::{Gauges, Page};

pub fn page(world: Option<&World>) -> Page {
    let mut page = Page::new("controller").with_events();
    page.gauge("leader", "Whether this replica leads and has read the cluster")
        .add(&[], world.is_some());
    if let Some(world) = world {
        add_pools(&mut page, world);
        add_claims(&mut page, world);
        add_moves(&mut page, world);
    }
    page
}

fn add_pools(page: &mut Page, world: &World) {
    let conditions = page.gauge("pool_condition", "Whether a condition of the pool is true");
    let allocated = page.gauge("pool_allocated_bytes", "Bytes promised to the pool's volumes");
    let free = page.gauge("pool_free_bytes", "Bytes that the pool can still promise");
    let largest = page.gauge("pool_largest_bytes", "The biggest claim that fits");
    for pool in world.pools() {
        let label: (_, &dyn Display) = ("pool", &pool.meta.name());
        for condition in pool.status.iter().flat_map(|status| &status.conditions) {
            conditions.add(&[label, ("condition", &condition.type_)], condition.status == "True");
        }
        let room = PoolRoom::of(world, pool.meta.name());
        allocated.add(&[label], room.allocated.0);
        free.add(&[label], room.free.0);
        largest.add(&[label], room.largest.0);
    }
}

fn add_claims(page: &mut Page, world: &World) {
    let degraded = page.gauge("claim_degraded", "1 for each claim that is not fit for use");
    let stopped =
        page.gauge("claim_growth_stopped", "1 for each claim that can no longer grow by itself");
    let mut counts = BTreeMap::<_, u64>::new();
    for claim in world.claims() {
        let Some((state, reason)) = claim.mark() else { continue };
        let of_volume =
            world.active_copy(&claim.volume_name()).map(|it| it.spec.volume.pool.as_str());
        let pool = of_volume.or(world.class(&claim.class).and_then(Class::pool));
        let pool = pool.unwrap_or_default();
        *counts.entry((pool, state, reason)).or_default() += 1;
        let Key { namespace, name } = &claim.meta.key;
        let flag = |gauge: &Gauges, reason: Reason| {
            let labels: [(_, &dyn Display); 4] = [
                ("pool", &pool),
                ("claim_namespace", namespace),
                ("claim", name),
                ("reason", &reason),
            ];
            gauge.add(&labels, true);
        };
        if state == ClaimState::Degraded {
            flag(&degraded, reason);
        }
        if let Some(cause) = growth_stop(world, claim, Timestamp::now()) {
            flag(&stopped, cause.reason);
        }
    }
    let claims = page.gauge("claims", "Claims by state and reason");
    for ((pool, state, reason), count) in counts {
        let fault = reason.is_fault();
        claims.add(
            &[("pool", &pool), ("state", &state), ("reason", &reason), ("fault", &fault)],
            count,
        );
    }
}

fn add_moves(page: &mut Page, world: &World) {
    let mut counts = BTreeMap::<_, u64>::new();
    for volume_move in world.volume_moves() {
        let Some(reason) = volume_move.status.reason else { continue };
        *counts.entry((volume_move.phase(), reason)).or_default() += 1;
    }
    let moves = page.gauge("moves", "VolumeMoves by phase and reason");
    for ((phase, reason), count) in counts {
        moves.add(&[("phase", &phase), ("reason", &reason), ("fault", &reason.is_fault())], count);
    }
    let copied = page.gauge("move_copied_bytes", "Bytes that an unfinished move has on its target");
    let total = page.gauge("move_total_bytes", "Bytes that an unfinished move has to copy");
    for volume_move in world.unfinished_moves() {
        let (key, status) = (&volume_move.meta.key, &volume_move.status);
        let labels: [(_, &dyn Display); 3] = [
            ("move_namespace", &key.namespace),
            ("move", &key.name),
            ("phase", &volume_move.phase()),
        ];
        copied.add(&labels, status.copied.unwrap_or_default().0);
        total.add(&labels, status.total.unwrap_or_default().0);
    }
}
