//! Upgrades from an earlier release to the working tree, under pods that write.
//!
//! `cargo sandbox upgrade` runs each test on a new cluster that has the earlier release installed.

mod pools;
mod rollout;
mod strays;
mod volume;

use std::time::Instant;

use self::pools::{BTRFS, DIRECTORY, EXT4, PATTERN, Pools, XFS};
use self::rollout::{Component, Rollout};
use self::volume::{Filled, Volume};
use crate::harness::*;

/// Each is made by the earlier release, and has a pod throughout the upgrade.
const IN_USE: [Volume; 10] = [
    Volume::new("directory-csi", DIRECTORY),
    Volume::new("directory-local", DIRECTORY).of_type("local"),
    Volume::new("directory-hostpath", DIRECTORY).of_type("hostPath"),
    Volume::new("directory-pattern", PATTERN),
    Volume::new("btrfs-csi", BTRFS),
    Volume::new("btrfs-local", BTRFS).of_type("local"),
    Volume::new("btrfs-hostpath", BTRFS).of_type("hostPath"),
    Volume::new("image-xfs", XFS).of_mib(300),
    Volume::new("image-ext4", EXT4),
    Volume::new("image-block", XFS).block(),
];
/// The earlier release moves these to the trash.
const TRASHED: [Volume; 3] = [
    Volume::new("trashed-pattern", PATTERN),
    Volume::new("trashed-btrfs", BTRFS),
    Volume::new("trashed-image", EXT4),
];
const ORPHAN: Volume = Volume::new("orphan", DIRECTORY);
/// These are made while the controller and the agents are of different versions.
const MIXED: [Volume; 3] = [
    Volume::new("mixed-directory", DIRECTORY),
    Volume::new("mixed-btrfs", BTRFS),
    Volume::new("mixed-image", EXT4),
];

#[test]
#[ignore = "needs `cargo sandbox upgrade`"]
fn with_the_controller_first_no_pod_restarts_and_old_volumes_grow_restore_and_delete() {
    upgrade(Component::Controller);
}

#[test]
#[ignore = "needs `cargo sandbox upgrade`"]
fn with_the_agents_first_no_pod_restarts_and_old_volumes_grow_restore_and_delete() {
    upgrade(Component::Agents);
}

fn upgrade(first: Component) {
    let start = Instant::now();
    let tell = |step: &str| println!("{:>4}s {step}", start.elapsed().as_secs());
    let case = Case::exclusive("upgraded");
    let pools = Pools::serve(&case);
    let rollout = Rollout::from_installed(&case);

    tell("Making volumes, trash and an orphan with the earlier release");
    let mut in_use = volume::fill(&case, &IN_USE);
    assert_eq!(annotation(&case.bound("directory-pattern"), names::DIRECTORY), pools::PATTERNED);
    let trashed = strays::trash(&case, &TRASHED);
    let orphan = strays::orphan(&case, ORPHAN);

    tell(&format!("Upgrading: {first:?} first"));
    rollout.upgrade_only(first);
    in_use.extend(volume::fill(&case, &MIXED));
    in_use.iter().for_each(|filled| filled.assert_undisturbed(&case));

    tell("Upgrading the rest");
    rollout.finish();
    in_use.iter().for_each(|filled| filled.assert_undisturbed(&case));
    let faults = until("doctor to find one fault", || case.doctor(), |faults| faults.len() == 1);
    assert_eq!(faults[0]["kind"], "Orphan");
    assert_says(text(&faults[0]["message"]), &[name_of(&orphan.pv)]);

    tell("Growing and restoring");
    grow(&case, &in_use);
    let restored: Vec<Filled> = trashed.into_iter().chain([orphan]).collect();
    strays::restore(&case, &restored);

    tell("Mounting every volume again");
    let all: Vec<&Filled> = in_use.iter().chain(&restored).collect();
    volume::stop_pods(&case, &in_use);
    all.iter().for_each(|filled| filled.volume.start_pod(&case));
    for filled in &all {
        case.running(filled.volume.name);
        filled.assert_intact(&case);
    }
    in_use.iter().for_each(|filled| filled.volume.assert_has_grown(&case));
    until("doctor to find no fault", || case.doctor(), Vec::is_empty);

    tell("Deleting");
    delete(&case, &all);
    strays::purge_trash(&case, all.iter().filter(|it| pools::has_trash(it.volume.class)).copied());
    until("every directory, record, mount and loop device to go", || pools.leaks(), Vec::is_empty);
}

/// Under their pods, but for ext4, which the sandbox cannot grow while it is mounted.
fn grow(case: &Case, volumes: &[Filled]) {
    let (offline, online): (Vec<_>, Vec<_>) =
        volumes.iter().partition(|filled| filled.volume.class == EXT4);
    offline.iter().for_each(|filled| case.remove(POD, filled.volume.name));
    for Filled { volume, .. } in volumes {
        case.request(volume.name, &volume.grown_size());
    }
    for Filled { volume, .. } in volumes {
        case.has_capacity(volume.name, &volume.grown_size());
    }
    online.iter().for_each(|filled| filled.assert_undisturbed(case));
}

fn delete(case: &Case, volumes: &[&Filled]) {
    // A restored volume has the reclaim policy Retain.
    let policy = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    for filled in volumes {
        PV.all().patch(name_of(&filled.pv), policy.clone());
    }
    case.all(POD).delete_all();
    case.all(CLAIM).delete_all();
    volumes.iter().for_each(|filled| case.gone(PV, name_of(&filled.pv)));
}
