//! Seeded histories of use, mistakes and faults.
//!
//! `LOCALPOOL_HISTORIES=1000000` runs more of them, and `LOCALPOOL_SEED=N` replays one, printing
//! every write. With both, the histories begin at that seed.

use std::{collections::BTreeSet, panic::catch_unwind, sync::Mutex, thread};

use localpool_api::Reason;
use localpool_plan::rules::invariants::breach::Holds;
use serde_json::json;

use crate::model::Cluster;

const HISTORIES: u64 = 3000;

fn history(seed: u64, verbose: bool) -> BTreeSet<Reason> {
    let pool = if seed.is_multiple_of(3) {
        json!({"backend": "Image", "fsType": "ext4"})
    } else {
        json!({})
    };
    let (mut cluster, has_mistakes) = (Cluster::new(seed, pool), seed.is_multiple_of(2));
    cluster.api.verbose = verbose;
    for _ in 0..16 {
        if has_mistakes && cluster.rng.u8(..4) == 0 {
            cluster.mistake();
        } else {
            cluster.ordinary_use();
        }
        // Calm rounds take volumes far into their lives, so that faults meet them there too.
        for _ in 0..cluster.rng.u8(..3) {
            cluster.round(&|_| false);
            (0..cluster.rng.u8(..60)).for_each(|_| cluster.step());
            cluster.assert_holds(|kind| kind.holds() == Holds::Always);
        }
    }
    cluster.settle();
    cluster.assert_at_rest(has_mistakes);
    cluster.api.events.iter().map(|event| event.cause.reason).collect()
}

#[test]
fn no_history_loses_data_overfills_a_node_or_ends_stuck() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (start, count) = match (number("LOCALPOOL_SEED"), number("LOCALPOOL_HISTORIES")) {
        (Some(seed), None) => return drop(history(seed, true)),
        (seed, count) => (seed.unwrap_or(0), count.unwrap_or(HISTORIES)),
    };
    let threads = thread::available_parallelism().unwrap().get();
    let told = Mutex::new(BTreeSet::new());
    let fails = |seed: &u64| {
        let outcome = catch_unwind(|| history(*seed, false));
        let outcome = outcome.inspect_err(|_| println!("that was LOCALPOOL_SEED={seed}"));
        outcome.map(|reasons| told.lock().unwrap().extend(reasons)).is_err()
    };
    let failures = |first: usize| {
        let seeds = (start + first as u64..start + count).step_by(threads);
        seeds.filter(fails).take(5).collect()
    };
    let failed: Vec<Vec<u64>> = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|it| scope.spawn(move || failures(it))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failed.concat().is_empty(), "replay with LOCALPOOL_SEED= one of {:?}", failed.concat());
    let told = told.into_inner().unwrap();
    use Reason::*;
    for reason in
        [HandedBack, Replacing, NoRoom, NoSlot, Resized, PodEvicted, OrphanHoldsName, NotDeleted]
    {
        assert!(told.contains(&reason), "no history got as far as {reason}");
    }
}
