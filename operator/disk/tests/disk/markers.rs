//! The marker that an abandoned copy leaves must never vouch for a copy that may have held data.

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
};

use localpool_disk::{Backend, Error, NewCopy, Store, step};

use crate::rig::*;

fn new() -> NewCopy {
    volume("pvc-1", Backend::Directory, MIB)
}

fn with_abandoned_copy() -> (Rig, Store) {
    let rig = Rig::plain();
    let store = rig.store();
    store.create(new()).unwrap();
    store.discard_abandoned("pvc-1").unwrap();
    (rig, store)
}

fn has_marker(store: &Store) -> bool {
    store.discarded("pvc-1").unwrap().is_some()
}

#[test]
fn a_marker_names_the_directory_and_is_no_trace_of_a_volume() {
    let (rig, store) = with_abandoned_copy();

    let marker = store.discarded("pvc-1").unwrap().unwrap();

    assert_eq!((marker.directory, marker.manifest), (new().directory, new().manifest));
    assert_eq!(store.discarded("pvc-2").unwrap(), None);
    rig.assert_nothing_is_left();
    assert_eq!(rig.sh("find . -name '*pvc-*'"), "");
    assert_eq!(store.unrecorded(9).unwrap(), [""; 0]);
}

#[test]
fn every_way_to_a_copy_that_can_hold_data_removes_the_marker() {
    let ways: [fn(&Rig, &Store); 3] = [
        |_, store| drop(store.create(NewCopy { directory: "other".into(), ..new() }).unwrap()),
        |rig, store| {
            rig.sh("mkdir pvc-1_shop_data");
            store.adopt(new()).unwrap();
        },
        |rig, store| {
            rig.sh("mkdir .localpool/volumes/pvc-1.data");
            store.rebuild(new()).unwrap();
        },
    ];
    for way in ways {
        let (rig, store) = with_abandoned_copy();
        way(&rig, &store);
        assert_eq!(names_in(&rig.at(".localpool/discarded")), [""; 0]);
    }
}

#[test]
fn a_marker_from_a_discard_that_was_cut_short_goes_when_the_copy_is_kept_or_erased() {
    let ways: [fn(&Store); 4] = [
        |store| store.unfence("pvc-1").unwrap(),
        |store| store.trash("pvc-1", 0).unwrap(),
        |store| store.erase("pvc-1").unwrap(),
        |store| assert!(matches!(store.discard_abandoned("pvc-1"), Err(Error::Used { .. }))),
    ];
    for way in ways {
        let (rig, store) = with_abandoned_copy();
        rig.sh(
            "cp .localpool/discarded/*.json .localpool/volumes/pvc-1.json; mkdir pvc-1_shop_data",
        );
        write_data(&rig.at("pvc-1_shop_data"));
        way(&store);
        assert!(!has_marker(&store));
    }
}

#[test]
fn a_write_just_before_the_rmdir_keeps_the_copy_and_leaves_no_marker() {
    thread_local!(static PATH: RefCell<PathBuf> = RefCell::default());
    let rig = Rig::plain();
    let store = rig.store();
    store.create(new()).unwrap();
    PATH.set(rig.at("pvc-1_shop_data"));
    step::observe(Some(|effect| {
        if effect == "retire" {
            PATH.with_borrow(|directory| write_data(directory));
        }
    }));

    let outcome = store.discard_abandoned("pvc-1");

    step::observe(None);
    assert!(matches!(outcome, Err(Error::Used { .. })) && !has_marker(&store), "{outcome:?}");
    assert_data(&rig.at("pvc-1_shop_data"));
}

#[test]
fn no_marker_is_left_for_missing_data_nor_by_a_discard_that_was_asked_for() {
    let rig = Rig::plain();
    let store = rig.store();
    store.create(new()).unwrap();
    store.discard("pvc-1").unwrap();
    assert!(!has_marker(&store));

    store.create(new()).unwrap();
    rig.sh("rmdir pvc-1_shop_data");
    store.discard_abandoned("pvc-1").unwrap();
    assert!(!has_marker(&store));
}

#[test]
fn a_marker_counts_for_ten_minutes_and_is_then_removed() {
    for (written, counts) in
        [("9 minutes ago", true), ("11 minutes ago", false), ("tomorrow", false)]
    {
        let (rig, store) = with_abandoned_copy();
        rig.sh(&format!("touch -d '{written}' .localpool/discarded/*"));

        assert_eq!(has_marker(&store), counts, "{written}");
        store.remove_expired_markers().unwrap();
        assert_eq!(names_in(&rig.at(".localpool/discarded")).len(), usize::from(counts));
    }
}

#[test]
fn a_marker_that_cannot_be_written_holds_up_neither_discarding_nor_creating() {
    let rig = Rig::plain();
    let store = rig.store();
    rig.sh("touch .localpool/discarded");
    store.create(new()).unwrap();

    store.discard_abandoned("pvc-1").unwrap();

    rig.assert_nothing_is_left();
    assert!(!has_marker(&store));
}

#[test]
fn the_markers_of_other_copies_cost_a_creation_no_step() {
    thread_local!(static STEPS: Cell<usize> = const { Cell::new(0) });
    let steps_to_create = |store: Store| {
        step::observe(Some(|_| STEPS.set(STEPS.get() + 1)));
        store.create(volume("pvc-2", Backend::Directory, MIB)).unwrap();
        step::observe(None);
        STEPS.take()
    };
    let (without, (_with, store)) = (Rig::plain(), with_abandoned_copy());

    assert_eq!(steps_to_create(store), steps_to_create(without.store()));
}

#[test]
#[ignore = "needs root"]
fn an_abandoned_copy_is_discarded_on_a_full_disk() {
    let rig = Rig::on(EXT4, 32);
    rig.store().create(new()).unwrap();
    fill(&rig.at(""), "big");

    rig.store().discard_abandoned("pvc-1").unwrap();

    rig.sh("rm big");
    rig.assert_nothing_is_left();
}
