//! Measuring a Directory volume.

use std::{
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use localpool_disk::{Backend, Pace};

use crate::rig::*;

#[test]
fn a_walk_keeps_to_its_pace_counts_a_hard_link_once_and_can_be_cancelled() {
    let rig = Rig::plain();
    rig.store().create(volume("a", Backend::Directory, MIB)).unwrap();
    rig.sh("cd a_shop_data; seq 499 | xargs touch; ln 1 again");
    let measure = |cancelled| {
        let pace = Pace { entries_per_second: 1000, cancel: &AtomicBool::new(cancelled) };
        rig.store().measure("a", pace).unwrap()
    };

    let begun = Instant::now();
    assert_eq!(measure(false).unwrap().inodes, 500);

    assert!(begun.elapsed() >= Duration::from_millis(450));
    assert_eq!(measure(true), None);
}
