//! What an agent passes over when nothing changes, and what it must not.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use localpool_api::{Backend, Bytes, Intent, Reason, Threshold, WantedPath};
use localpool_plan::{
    agent::*,
    model::VolumeCopy,
    rules::ledger::{Ledger, Promise, weight},
};
use proptest::prelude::*;

use super::scene::*;
use crate::objects::PATH;

type Change = fn(&mut Scene);

fn pool_volume(scene: &mut Scene) -> &mut VolumeCopy {
    scene.inventory.pool_volumes.get_mut(&scene.at.name).unwrap()
}

fn is_passed_over(scene: &Scene, fingerprint: Option<u64>) -> bool {
    let of_disk: BTreeMap<String, u64> =
        fingerprint.map(|it| (scene.at.name.to_string(), it)).into_iter().collect();
    scene.inventory.unchanged_copies(PATH, &of_disk).contains(scene.at.name.as_str())
}

#[test]
fn only_a_copy_that_is_in_order_and_has_its_last_fingerprint_is_passed_over() {
    let table: [(&str, Change, Option<u64>, bool); 12] = [
        ("nothing", |_| {}, Some(1), true),
        (
            "read again",
            |it| it.inventory.note_record(&it.at, Some(it.found.clone()), None),
            Some(1),
            true,
        ),
        ("another fingerprint", |_| {}, Some(2), false),
        ("no fingerprint", |_| {}, None, false),
        ("no PoolVolume", |it| it.inventory.pool_volumes.clear(), Some(1), false),
        ("no status", |it| pool_volume(it).status = None, Some(1), false),
        ("to be erased", |it| pool_volume(it).spec.intent = Intent::Erase, Some(1), false),
        ("another directory", |it| pool_volume(it).spec.volume.directory += "x", Some(1), false),
        (
            "a fault",
            |it| pool_volume(it).status.as_mut().unwrap().fault = Some(cause(Reason::DiskReadOnly)),
            Some(1),
            false,
        ),
        (
            "an image with holes",
            |it| {
                it.inventory.entry_mut(&it.at).unwrap().found.manifest.volume.backend =
                    Backend::Image
            },
            Some(1),
            false,
        ),
        (
            "the agent has changed the record, and somebody has put the old one back",
            |it| {
                let grown = Found { usable: Bytes::gib(2), ..it.found.clone() };
                it.inventory.note_record(&it.at, Some(grown), None);
            },
            Some(1),
            false,
        ),
        (
            "the probe has read another record than the inventory has",
            |it| it.inventory.note_fingerprint(&it.at, &it.found_in(Stored::Fenced), Some(1)),
            Some(1),
            false,
        ),
    ];
    for (what, change, fingerprint, expected) in table {
        let mut scene = scene();
        scene.inventory.note_record(&scene.at, Some(scene.found.clone()), None);
        assert!(!is_passed_over(&scene, Some(1)), "it was never checked");
        scene.inventory.note_fingerprint(&scene.at, &scene.found, Some(1));
        change(&mut scene);
        assert_eq!(is_passed_over(&scene, fingerprint), expected, "{what}");
    }
}

#[test]
fn a_thorough_probe_passes_nothing_over_unless_it_is_only_due() {
    let table: [(Change, bool); 4] = [
        (|_| {}, true),
        (|it| it.path().probes = 0, false),
        (|it| it.path().generation -= 1, false),
        (|it| it.path().fault = Some(cause(Reason::DiskMissing)), false),
    ];
    for (change, is_routine) in table {
        let mut scene = scene();
        scene.path().probes = 10;
        change(&mut scene);
        assert!(!scene.inventory.plan_probe(PATH, true).is_routine);
        let probe = scene.inventory.plan_probe(PATH, false);
        assert_eq!((probe.is_thorough, probe.is_routine), (true, is_routine));
        let after = scene.inventory.finish_probe(PATH, &probe, Some("d".into()), None);
        assert_eq!(after == AfterProbe::ReconcileCopies, !is_routine);
    }
}

#[test]
fn among_many_an_idle_directory_rests_longer_unless_it_may_have_crossed_a_line() {
    let grows_by_itself: Change = |it| pool_volume(it).spec.growth_threshold = Some(Threshold(80));
    // The copies on the path, the MiB that two walks have found, the MiB that the disk has lost
    // since, and the seconds of rest.
    let table: [(usize, [u64; 2], u64, Change, u64); 6] = [
        (10, [500, 500], 1, |_| {}, 10),
        (500, [500, 500], 1, |_| {}, 100),
        (500, [499, 500], 1, |_| {}, 10),
        (500, [500, 500], 600, |_| {}, 10),
        (500, [2000, 2000], 1, |_| {}, 10),
        (500, [500, 500], 1, grows_by_itself, 10),
    ];
    for (copies, found, lost, change, rest) in table {
        let (mut scene, now) = (scene(), Instant::now());
        for number in 1..copies {
            let other = CopyOnPath::new(PATH, &format!("other-{number}").into());
            scene.inventory.note_record(&other, Some(scene.found_in(Stored::Erasing)), None);
        }
        let available = scene.path().available;
        for mib in found {
            scene.inventory.note_walk(&scene.at, available, Duration::ZERO, now);
            scene.inventory.note_usage(&scene.at, Bytes::gib(1), Bytes::mib(mib), 1);
        }
        scene.path().available = available - Bytes::mib(lost);
        change(&mut scene);

        let is_due = |seconds| scene.next_to_measure(now + Duration::from_secs(seconds)).is_some();
        assert_eq!([is_due(rest - 1), is_due(rest)], [false, true], "{copies} {found:?} {lost}");
    }
}

#[test]
fn exactly_the_copies_without_a_pool_volume_are_strays_however_the_names_interleave() {
    let names = ["a", "b", "c", "d"];
    let subset = |bits: u8| (0..4).filter(move |it| bits >> it & 1 == 1).map(|it| names[it]);
    let mut scene = scene();
    for (on_disk, in_cluster) in (0..16).flat_map(|a| (0..16).map(move |b| (a, b))) {
        scene.path().entries.clear();
        for name in subset(on_disk) {
            let at = CopyOnPath::new(PATH, &name.into());
            scene.inventory.note_record(&at, Some(scene.found.clone()), None);
        }
        scene.inventory.pool_volumes =
            subset(in_cluster).map(|name| (name.into(), scene.copy.clone())).collect();

        let strays: Vec<String> = scene.inventory.strays().map(|it| it.name).collect();
        assert_eq!(strays, subset(on_disk & !in_cluster).collect::<Vec<_>>());
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    /// Each volume is a pool, the MiB of its size, and the MiB that it has written.
    #[test]
    fn the_agents_short_sums_are_those_of_its_volumes_one_by_one(
        volumes in prop::collection::vec((0_usize..3, 1_u64..400, 0_u64..500), 0..20),
    ) {
        let (mut scene, pools) = (scene(), ["plain", "doubled", "retired"]);
        let spec = &mut scene.inventory.pool_node.as_mut().unwrap().spec;
        spec.paths = [(pools[0], 100), (pools[1], 200)]
            .map(|(pool, overcommit_percent)| {
                WantedPath { pool: pool.into(), overcommit_percent, ..spec.paths[0].clone() }
            })
            .into();
        scene.path().entries.clear();
        for (number, (pool, size, written)) in volumes.iter().enumerate() {
            let mut found = scene.found.clone();
            let record = &mut found.manifest.volume;
            (record.pool, record.size) = (pools[*pool].into(), Bytes::mib(*size));
            let at = CopyOnPath::new(PATH, &format!("v{number}").into());
            scene.inventory.note_record(&at, Some(found), Some(Bytes::mib(*written)));
        }
        let (total, available) = (Bytes::gib(100), Bytes::gib(10));
        let space = Space { id: "fs".into(), total, available, holds_kubelet: false, zpool: None };
        scene.inventory.note_space(PATH, space);

        let (inventory, status) = (&scene.inventory, scene.inventory.report());
        let records = || inventory.entries().map(|(_, it)| (&it.found.manifest.volume, it.occupied));
        let written = records().map(|(it, used)| used.min(weight(inventory.spec(), &it.pool, it.size)));
        prop_assert_eq!(status.filesystems[0].usable, available + written.sum());
        let each = records().map(|(it, _)| Promise::of(it, false));
        let one_by_one = Ledger::new(inventory.spec(), &status, each);
        for pool in pools {
            prop_assert_eq!(inventory.ledger(&status).room(pool, PATH), one_by_one.room(pool, PATH));
        }
    }
}
