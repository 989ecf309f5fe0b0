//! When a path is woken, probed, stamped, forgotten and measured.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use localpool_api::{Backend, Bytes, Reason};
use localpool_plan::agent::*;

use super::scene::*;
use crate::objects::PATH;

#[test]
fn only_a_list_or_a_new_spec_of_the_pool_node_calls_for_probes() {
    let mut pool_node = scene().inventory.pool_node.unwrap();
    pool_node.spec.slots = Some(8);
    let mut edited = pool_node.clone();
    edited.generation += 1;
    let key = pool_node.meta.key.clone();
    let mut inventory = Inventory::default();
    // In order: the event, whether the path is probed, and whether the watch has synced.
    let history = [
        (Event::Put(pool_node.clone()), true, false),
        (Event::Listed([key.clone()].into()), true, true),
        (Event::Put(pool_node), false, true),
        (Event::Put(edited), true, true),
        (Event::Removed(key), false, true),
    ];
    for (index, (event, probes, is_synced)) in history.into_iter().enumerate() {
        assert_eq!(inventory.note_pool_node(event).paths.contains(PATH), probes, "{index}");
        assert_eq!((inventory.synced.pool_node, inventory.synced.slots), (is_synced, Some(8)));
    }
    assert!(inventory.pool_node.is_none() && !inventory.is_synced());
}

#[test]
fn an_event_about_a_pool_volume_wakes_each_path_where_its_copy_is_was_or_is_to_be() {
    let copy = scene().copy;
    let (mut moved, mut elsewhere) = (copy.clone(), copy.clone());
    (moved.spec.volume.path, elsewhere.spec.node) = ("/mnt/other".into(), "node2".into());
    let table = [
        (Event::Put(copy.clone()), &[PATH][..], true),
        (Event::Put(moved), &[PATH, "/mnt/other"], true),
        (Event::Put(elsewhere), &[PATH], false),
        (Event::Removed(copy.name.key()), &[PATH], false),
        (Event::Listed([copy.name.key()].into()), &[PATH], true),
        (Event::Listed(BTreeSet::new()), &[PATH], false),
    ];
    for (event, paths, is_kept) in table {
        let mut inventory = scene().inventory;
        let wakes = inventory.note_pool_volume(&"node1".into(), event.clone());
        let expected = paths.iter().map(|path| CopyOnPath::new(path, &copy.name)).collect();
        assert_eq!(wakes.copies, expected, "{event:?}");
        assert_eq!(inventory.pool_volumes.contains_key(&copy.name), is_kept, "{event:?}");
    }
}

#[test]
fn a_probe_is_thorough_every_tenth_time_and_when_in_doubt_and_writes_every_second_time() {
    // The probes so far, whether the spec is new, whether the path has a fault; thorough; writes.
    let table = [
        (1, false, false, false, false),
        (2, false, false, false, true),
        (10, false, false, true, true),
        (1, true, false, true, true),
        (1, false, true, true, true),
    ];
    for (probes, is_new_spec, has_fault, is_thorough, writes) in table {
        let mut scene = scene();
        scene.path().probes = probes;
        scene.path().generation -= i64::from(is_new_spec);
        scene.path().fault = has_fault.then(|| cause(Reason::DiskMissing));
        let probe = scene.inventory.plan_probe(PATH, false);
        assert_eq!((probe.is_thorough, probe.writes), (is_thorough, writes), "{probes} {probe:?}");
        assert!(scene.inventory.plan_probe(PATH, true).is_thorough);
        assert!(scene.inventory.plan_probe("/mnt/new", false).is_thorough);
    }
}

#[test]
fn a_path_is_forgotten_only_if_nothing_names_it_and_it_holds_nothing_that_can_be_seen() {
    use AfterProbe::*;
    // Whether a config or a PV names it, whether the watches have synced, its records, its fault.
    let table = [
        (true, true, 0, None, Continue),
        (true, true, 1, Some(Reason::DiskMissing), ReconcileCopies),
        (false, true, 0, None, Forget),
        (false, false, 0, None, Continue),
        (false, true, 1, None, Continue),
        (false, true, 1, Some(Reason::DiskMissing), Forget),
        (false, true, 1, Some(Reason::IdentityDamaged), ReconcileCopies),
    ];
    for (is_named, is_synced, records, fault, expected) in table {
        let mut scene = scene();
        scene.path().probes = 1;
        scene.path().entries.retain(|_, _| records > 0);
        let inventory = &mut scene.inventory;
        inventory.synced.pool_volumes = is_synced;
        if !is_named {
            inventory.pool_node.as_mut().unwrap().spec = Default::default();
            inventory.pool_volumes.clear();
        }
        let probe = inventory.plan_probe(PATH, false);
        let after = inventory.finish_probe(PATH, &probe, Some("d".into()), fault.map(cause));
        assert_eq!(after, expected, "{is_named} {is_synced} {records} {fault:?}");
        assert_eq!(inventory.paths.contains_key(PATH), expected != Forget);
    }
}

#[test]
fn a_path_is_stamped_only_if_no_identity_can_ever_have_been_known() {
    use Identification::*;
    // The PVs' disks, the one found, whether it may be stamped, whether paths.json can be read.
    let table = [
        (&[][..], None, true, true, Stamp),
        (&[], None, false, true, Unknown),
        (&[], None, true, false, FailWithKnownPaths),
        (&[], Some("a"), true, false, Expect("a")),
        (&["a"], None, true, true, Expect("a")),
        (&["a"], Some("b"), true, true, Expect("a")),
        (&["a", "b"], Some("b"), false, true, Remember("b")),
        (&["a"], Some("a"), true, false, Expect("a")),
    ];
    for (of_pvs, found, may_stamp, can_read, expected) in table {
        assert_eq!(identify(of_pvs, found, may_stamp, can_read), expected, "{of_pvs:?} {found:?}");
    }
}

#[test]
fn of_two_names_for_one_disk_the_one_that_pvs_name_is_used() {
    let mut scene = scene();
    let (alias, disk) = (scene.path().clone(), scene.copy.spec.volume.disk.clone());
    scene.inventory.paths.insert("/alias".into(), alias);

    assert_eq!(scene.inventory.preferred_alias("/alias", &disk), Some(PATH));
    assert_eq!(scene.inventory.preferred_alias(PATH, &disk), None);
}

#[test]
fn a_directory_is_measured_again_once_it_has_rested_and_free_space_has_changed() {
    // The seconds that the walk took and that have passed since, whether space changed, and the result.
    let table = [
        (0, 9, true, false),
        (0, 10, true, true),
        (0, 99, false, false),
        (3, 59, true, false),
        (3, 60, true, true),
    ];
    for (took, passed, has_changed, is_due) in table {
        let (mut scene, now) = (scene(), Instant::now());
        let (at, available) = (scene.next_to_measure(now).unwrap(), scene.path().available);
        scene.inventory.note_walk(&at, available, Duration::from_secs(took), now);
        scene.path().available = available - Bytes(has_changed.into());

        let next = scene.next_to_measure(now + Duration::from_secs(passed));
        assert_eq!(next.is_some(), is_due, "{took} {passed} {has_changed}");
    }
}

#[test]
fn the_most_overdue_whole_directory_is_measured_first() {
    let (mut scene, now) = (scene(), Instant::now());
    scene.inventory.note_walk(&scene.at, Bytes::ZERO, Duration::ZERO, now);
    let mut image = scene.found.clone();
    image.manifest.volume.backend = Backend::Image;
    let table =
        [(scene.found.clone(), true), (scene.found_in(Stored::Erasing), false), (image, false)];
    for (found, comes_first) in table {
        let new = CopyOnPath::new(PATH, &"pvc-zz".into());
        scene.inventory.note_record(&new, Some(found), None);
        let next = scene.next_to_measure(now + MINUTE).unwrap();
        assert_eq!(&next, if comes_first { &new } else { &scene.at });
    }
}
