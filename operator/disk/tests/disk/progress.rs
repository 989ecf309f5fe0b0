//! The calls that can take minutes: following them, cancelling them and going on.

use std::{
    cell::RefCell,
    rc::Rc,
    time::{Duration, Instant},
};

use localpool_disk::{Backend, Ending, Error, Progress, State, step};

use crate::rig::*;

#[test]
fn measuring_keeps_to_its_pace_counts_a_hard_link_once_and_starts_again_after_a_cancel() {
    let rig = Rig::plain();
    rig.store().create(volume("a", Backend::Directory, MIB)).unwrap();
    rig.sh("cd a_shop_data; seq 499 | xargs touch; ln 1 again");

    let cancelled = Progress::cancelled_after(Duration::from_millis(200));
    assert_eq!(rig.store().measure("a", 1000, &cancelled).unwrap(), Ending::Cancelled);
    assert!(cancelled.entries() < 500, "{cancelled:?}");

    let (whole, begun) = (Progress::default(), Instant::now());
    assert_eq!(rig.store().measure("a", 1000, &whole).unwrap(), Ending::Finished);
    assert_eq!(whole.entries(), 500);
    assert!(begun.elapsed() >= Duration::from_millis(450));
}

/// Runs `call` with a progress that is cancelled once it has counted ten entries.
fn cancel_after_ten(call: impl FnOnce(&Progress) -> Ending) -> Rc<Progress> {
    thread_local!(static PROGRESS: RefCell<Rc<Progress>> = RefCell::default());
    let progress = Rc::<Progress>::default();
    PROGRESS.set(progress.clone());
    step::observe(Some(|_| {
        PROGRESS.with_borrow(|progress| {
            if progress.entries() == 10 {
                progress.cancel();
            }
        })
    }));
    assert_eq!(call(&progress), Ending::Cancelled);
    step::observe(None);
    progress
}

#[test]
fn erasing_stops_between_entries_and_goes_on_where_it_stopped() {
    let rig = Rig::plain();
    let store = rig.store();
    store.create(volume("a", Backend::Directory, MIB)).unwrap();
    rig.sh("mkdir a_shop_data/d; for n in $(seq 30); do head -c 8192 /dev/urandom >a_shop_data/d/$n; done");
    let files_left = || names_in(&rig.at("a_shop_data/d")).len();

    let first = cancel_after_ten(|progress| store.erase_until_cancelled("a", progress).unwrap());
    assert_eq!((first.entries(), files_left()), (10, 20));
    assert!(first.bytes() >= 10 * 8192, "{first:?}");
    assert_eq!(store.record("a").unwrap().unwrap().state, State::Erasing);

    cancel_after_ten(|progress| store.empty("a", progress).unwrap());
    assert_eq!(files_left(), 10);

    let last = Progress::default();
    assert_eq!(store.empty("a", &last).unwrap(), Ending::Finished);
    assert_eq!((last.entries(), names_in(&rig.at("a_shop_data")).len()), (11, 0));
    store.erase("a").unwrap();
    rig.assert_nothing_is_left();
}

#[test]
fn only_a_copy_that_is_being_erased_is_emptied() {
    let rig = Rig::plain();
    let store = rig.store();
    store.create(volume("a", Backend::Directory, MIB)).unwrap();
    write_data(&rig.at("a_shop_data"));
    let is_refused =
        || matches!(store.empty("a", &Progress::default()), Err(Error::WrongState { .. }));

    assert!(is_refused());
    store.trash("a", 0).unwrap();
    assert!(is_refused());

    store.untrash("a", "a_shop_data").unwrap();
    assert_data(&rig.at("a_shop_data"));
}
