//! Two copies of one volume on one path.

use localpool_disk::{Backend, Error, NewCopy, State, Store};

use crate::rig::*;

const COPIES: [&str; 2] = ["pvc-1", "pvc-1.localpool-copy-1"];

#[test]
fn trashing_or_erasing_one_copy_leaves_the_other() {
    let removals: [fn(&Store, &str); 3] = [
        |store, name| store.erase(name).unwrap(),
        |store, name| store.trash(name, 99).unwrap(),
        |store, name| store.trash(name, 99).and_then(|()| store.erase(name)).unwrap(),
    ];
    let [first, second] = COPIES;
    for remove in removals {
        for (removed, kept) in [(first, second), (second, first)] {
            let rig = Rig::plain();
            let store = rig.store();
            let directory = |name| rig.at(&format!("{name}_shop_data"));
            for name in COPIES {
                store.create(volume(name, Backend::Directory, MIB)).unwrap();
                write_data(&directory(name));
            }

            remove(&store, removed);

            assert!(!directory(removed).exists());
            assert_eq!(store.record(kept).unwrap().unwrap().state, State::Ready);
            assert_data(&directory(kept));
            assert_eq!(store.unrecorded(9).unwrap(), [""; 0]);
        }
    }
}

#[test]
fn a_second_copy_cannot_have_the_directory_of_the_first() {
    let rig = Rig::plain();
    let first = volume(COPIES[0], Backend::Directory, MIB);
    rig.store().create(first.clone()).unwrap();

    let outcome = rig.store().adopt(NewCopy { name: COPIES[1].into(), ..first });

    assert!(matches!(outcome, Err(Error::Conflict { .. })), "{outcome:?}");
}
