//! When a copy is degraded, and how few writes that costs.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use localpool_api::{Backend, Bytes, Reason, Reason::*};
use localpool_plan::agent::{
    Findings, Fullness, Health, ImageDamage, LastMount, Level, Lookup, Next, changed_status, next,
};
use proptest::prelude::*;

use super::scene::{Scene, scene};
use crate::objects::PATH;

const MIB: u64 = 1 << 20;

pub fn with_backend(backend: Backend) -> Scene {
    let mut scene = scene();
    scene.copy.spec.volume.backend = backend;
    scene
}

/// Reconciles once, and returns whether that has written the status.
pub fn report(scene: &mut Scene, health: Health, occupied: Bytes) -> bool {
    let findings = Findings { health, occupied, ..Findings::default() };
    let lookup = Lookup::Found(Box::new(scene.found.clone()));
    let Next::Report(status) = next(&scene.copy, &lookup, &findings, scene.now) else {
        panic!("a copy in service needs no step");
    };
    let changed = changed_status(&scene.copy, status);
    changed.map(|status| scene.copy.status = Some(status)).is_some()
}

fn reason_after(scene: &mut Scene, health: Health) -> Option<Reason> {
    report(scene, health, Bytes::ZERO);
    scene.copy.degradation().map(|cause| cause.reason)
}

pub fn level(total: u64, free: u64) -> Level {
    Level { used: total - free, free }
}

pub fn reading(bytes: Level, inodes: Option<Level>) -> Health {
    Health { fullness: Some(Fullness { bytes, inodes, size: Bytes::gib(1) }), ..Health::default() }
}

#[test]
fn full_is_a_share_of_a_small_volume_and_an_amount_of_a_large_one() {
    let roomy = level(236 * MIB, 200 * MIB);
    let table = [
        (level(236 * MIB, 0), None, Some(VolumeFull)),
        (level(236 * MIB, 16 * MIB), None, Some(VolumeFull)),
        (level(236 * MIB, 17 * MIB), None, None),
        (level(1 << 40, 63 * MIB), None, Some(VolumeFull)),
        (level(1 << 40, 64 * MIB), None, None),
        (Level { used: u64::MAX, free: u64::MAX }, None, None),
        (roomy, Some(level(1024, 70)), Some(OutOfInodes)),
        (roomy, Some(level(1024, 72)), None),
        (roomy, Some(level(1_000_000, 1000)), None),
        (roomy, Some(level(0, 0)), None),
    ];
    for (bytes, inodes, expected) in table {
        let reason = reason_after(&mut with_backend(Backend::Image), reading(bytes, inodes));
        assert_eq!(reason, expected, "{bytes:?} {inodes:?}");
    }
}

#[test]
fn a_full_disk_degrades_every_backend_but_image() {
    for backend in [Backend::Directory, Backend::Quota, Backend::Btrfs, Backend::Image] {
        let health = Health { disk: Some(level(1 << 40, MIB)), ..Health::default() };
        let expected = (backend != Backend::Image).then_some(DiskFull);
        assert_eq!(reason_after(&mut with_backend(backend), health), expected);
    }
}

#[test]
fn what_an_agent_cannot_see_after_a_restart_stands_until_it_can() {
    let mut scene = with_backend(Backend::Image);
    reason_after(&mut scene, reading(level(236 * MIB, 0), None));
    assert!(!report(&mut scene, Health::default(), Bytes::ZERO));
    scene.found.usable = Bytes::gib(2);
    assert_eq!(reason_after(&mut scene, reading(level(236 * MIB, 0), None)), None);

    let last_mount = LastMount::Failed { options: Vec::new(), error: "bad log".into() };
    assert_eq!(
        reason_after(&mut scene, Health { last_mount, ..Health::default() }),
        Some(MountFailed)
    );
    assert!(!report(&mut scene, Health::default(), Bytes::ZERO));
    assert_eq!(
        reason_after(&mut scene, Health { last_mount: LastMount::Fine, ..Health::default() }),
        None
    );

    let mut scene = with_backend(Backend::Directory);
    assert!(report(
        &mut scene,
        Health { measured_at_size: Some(Bytes::gib(1)), ..Health::default() },
        Bytes::gib(2)
    ));
    assert!(!report(&mut scene, Health::default(), Bytes::ZERO));
}

#[test]
fn damage_comes_before_fullness_and_a_refused_option_stays_text_in_its_command() {
    let mut scene = with_backend(Backend::Image);
    let health = Health { damage: Some(ImageDamage::Stopped), ..reading(level(MIB, 0), None) };
    assert_eq!(reason_after(&mut scene, health), Some(FilesystemDamaged));

    let refused_options = Some(("xfs refuses option x".into(), vec!["a='b'".into()]));
    reason_after(&mut scene, Health { refused_options, ..Health::default() });
    let message = &scene.copy.degradation().unwrap().message;
    assert!(message.contains(r#"-p '{"spec":{"mountOptions":["a='\''b'\''"]}}'`"#), "{message}");
}

#[test]
fn a_slow_walk_is_repeated_early_only_if_the_volume_may_have_crossed_its_size() {
    for (written, is_due) in [(Bytes::mib(100), false), (Bytes::mib(600), true)] {
        let (mut scene, now) = (scene(), Instant::now());
        let available = scene.path().available;
        scene.inventory.note_walk(&scene.at, available, Duration::from_secs(60), now);
        scene.inventory.note_usage(&scene.at, Bytes::gib(1), Bytes::mib(500), 1);
        scene.path().available = available - written;
        let next = scene.next_to_measure(now + Duration::from_secs(11));
        assert_eq!(next.is_some(), is_due);
    }
}

#[test]
fn a_directory_volume_is_checked_only_when_its_disk_has_filled_up() {
    let mut scene = scene();
    assert_eq!(scene.inventory.copies_to_check(PATH, &BTreeMap::new()), []);
    scene.path().available = Bytes::mib(1);
    assert_eq!(scene.inventory.copies_to_check(PATH, &BTreeMap::new()), [scene.at]);
}

#[test]
fn a_volume_with_a_quota_is_checked_unless_the_kernel_counts_what_it_did_before() {
    // Its project or qgroup, what the kernel counts for ID 7, and the disk's free MiB.
    let table = [
        (Some(7), Some(MIB), 5000, false),
        (Some(7), Some(MIB + 4096), 5000, true),
        (Some(7), Some(0), 5000, true),
        (Some(7), None, 5000, true),
        (Some(8), Some(MIB), 5000, true),
        (None, Some(MIB), 5000, true),
        (Some(7), Some(MIB), 1, true),
    ];
    for backend in [Backend::Quota, Backend::Btrfs] {
        for (quota_id, counted, free, is_checked) in table {
            let mut scene = with_backend(backend);
            scene.inventory.pool_volumes.insert(scene.at.name.clone(), scene.copy.clone());
            scene.path().available = Bytes::mib(free);
            let health = Health { quota_id, ..reading(level(100 * MIB, 99 * MIB), None) };
            scene.inventory.note_health(&scene.at, |it| *it = health);
            assert_eq!(scene.inventory.quota_ids(PATH), Vec::from_iter(quota_id));

            let usage = counted.map(|bytes| (7, bytes)).into_iter().collect();
            let checked = scene.inventory.copies_to_check(PATH, &usage);
            assert_eq!(checked.contains(&scene.at), is_checked, "{quota_id:?} {counted:?} {free}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn a_volume_that_hovers_around_a_limit_is_reported_once(
        free in prop::collection::vec(60 * MIB..95 * MIB, 1..200),
        held in prop::collection::vec(1025_u64..1200, 1..200),
    ) {
        let mut scene = with_backend(Backend::Image);
        let fullness = |free| reading(level(100 << 30, free), None);
        prop_assert!(free.into_iter().filter(|it| report(&mut scene, fullness(*it), Bytes::ZERO)).count() <= 1);
        prop_assert_eq!(reason_after(&mut scene, fullness(96 * MIB)), None);

        let mut scene = with_backend(Backend::Directory);
        let measured = || Health { measured_at_size: Some(Bytes::gib(1)), ..Health::default() };
        prop_assert!(held.into_iter().filter(|it| report(&mut scene, measured(), Bytes::mib(*it))).count() <= 1);
        report(&mut scene, measured(), Bytes::gib(1));
        prop_assert_eq!(scene.copy.status.unwrap().over_size, None);
    }
}
