//! When a volume is reported as over its growth threshold, and how often it is read.

use std::time::{Duration, Instant};

use localpool_api::{Backend, Bytes, Threshold};
use localpool_plan::agent::{Fullness, Health, Level, Reading};
use proptest::prelude::*;

use super::{
    health::{level, reading, report, with_backend},
    scene::Scene,
};

const MIB: u64 = 1 << 20;
const THRESHOLD: Threshold = Threshold(80);

fn watched(backend: Backend) -> Scene {
    let mut scene = with_backend(backend);
    scene.copy.spec.growth_threshold = Some(THRESHOLD);
    scene
}

fn percent_full(percent: u64) -> Level {
    level(1000 * MIB, (100 - percent) * 10 * MIB)
}

#[test]
fn only_a_reading_at_the_present_size_counts() {
    let outdated = Fullness { bytes: percent_full(90), inodes: None, size: Bytes::mib(800) };
    let table = [
        ("at the threshold", reading(percent_full(80), None), None),
        ("above it", reading(percent_full(81), None), Some(81)),
        ("too many files", reading(percent_full(10), Some(level(1000, 150))), Some(85)),
        ("no count of inodes", reading(percent_full(10), Some(Level::default())), None),
        ("no reading", Health::default(), None),
        ("from before a growth", Health { fullness: Some(outdated), ..Health::default() }, None),
    ];
    for (case, health, expected) in table {
        let mut scene = watched(Backend::Image);
        report(&mut scene, health, Bytes::ZERO);
        assert_eq!(scene.copy.over_threshold(), expected, "{case}");
    }
}

#[test]
fn a_directory_counts_by_a_walk_at_its_present_size() {
    let table = [(Some(Bytes::gib(1)), Some(300)), (Some(Bytes::mib(800)), None), (None, None)];
    for (measured_at_size, expected) in table {
        let mut scene = watched(Backend::Directory);
        report(&mut scene, Health { measured_at_size, ..Health::default() }, Bytes::gib(3));
        assert_eq!(scene.copy.over_threshold(), expected, "{measured_at_size:?}");
    }
}

#[test]
fn a_directory_that_has_grown_is_walked_again_though_its_disk_is_idle() {
    for (threshold, is_due) in [(Some(THRESHOLD), true), (None, false)] {
        let (mut scene, now) = (with_backend(Backend::Directory), Instant::now());
        scene.copy.spec.growth_threshold = threshold;
        scene.inventory.pool_volumes.insert(scene.copy.name.clone(), scene.copy.clone());
        let (at, available) = (scene.next_to_measure(now).unwrap(), scene.path().available);
        scene.inventory.note_walk(&at, available, Duration::ZERO, now);
        scene.inventory.note_usage(&at, Bytes::mib(800), Bytes::mib(790), 1);
        assert_eq!(scene.next_to_measure(now + Duration::from_secs(10)).is_some(), is_due);
    }
}

#[test]
fn hovering_at_the_threshold_costs_one_write_and_a_raised_threshold_still_counts() {
    let mut scene = watched(Backend::Quota);
    let writes = |scene: &mut Scene, percents: &[u64]| {
        percents
            .iter()
            .filter(|it| report(scene, reading(percent_full(**it), None), Bytes::ZERO))
            .count()
    };
    writes(&mut scene, &[50]);
    assert_eq!(writes(&mut scene, &[79, 81, 79, 82, 80, 88]), 1);
    scene.copy.spec.growth_threshold = Some(Threshold(85));
    writes(&mut scene, &[88]);
    assert_eq!(scene.copy.over_threshold(), Some(88));
    writes(&mut scene, &[70]);
    assert_eq!(scene.copy.over_threshold(), None);
}

fn reading_at(taken: Instant, total: u64, used: u64) -> Reading {
    let fullness = Fullness { bytes: level(total, total - used), inodes: None, size: Bytes(total) };
    Reading { fullness, threshold: THRESHOLD, taken }
}

#[test]
fn readings_come_sooner_near_the_threshold_and_rarely_when_idle() {
    // The size, what was used a second ago and is now, all in MiB, and the pause in milliseconds.
    let table = [
        (10_000, 5000, 5000, 60_000),
        (300, 0, 0, 9375),
        (300, 236, 236, 2000),
        (16, 1, 1, 1000),
        (300, 93, 100, 6250),
        (300, 219, 226, 1000),
        (300, 232, 239, 200),
        (10_000, 1000, 2000, 3000),
    ];
    for (total, before, now, pause) in table {
        let start = Instant::now();
        let before = reading_at(start, total * MIB, before * MIB);
        let now = reading_at(start + Duration::from_secs(1), total * MIB, now * MIB);
        assert_eq!(now.pause(Some(&before)).as_millis(), pause, "{now:?}");
    }
}

proptest! {
    #[test]
    fn a_writer_of_7_mb_a_second_is_noticed_with_three_seconds_left(
        total in 236 * MIB..4096 * MIB,
        idle_percent in 0..=80u64,
        idle_for in 0..120_000u64,
    ) {
        const BYTES_PER_MILLISECOND: u64 = 7000;
        let start = Instant::now();
        let used_at = |time: u64| total / 100 * idle_percent + time.saturating_sub(idle_for) * BYTES_PER_MILLISECOND;
        let (mut time, mut before) = (0, None);
        loop {
            prop_assert!(used_at(time + 3000) < total, "{} of {total} are used", used_at(time));
            let reading = reading_at(start + Duration::from_millis(time), total, used_at(time));
            if reading.is_over() {
                break;
            }
            time += u64::try_from(reading.pause(before.as_ref()).as_millis()).unwrap();
            before = Some(reading);
        }
    }
}
