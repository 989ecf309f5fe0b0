//! Writing a lost record anew, and finding data that has none.

use std::fs;

use localpool_disk::{Backend, Error, ImageFormat, NewCopy, State};

use crate::rig::*;

/// Also run for Quota, in the guest.
pub fn a_lost_record_is_rebuilt(rig: &Rig, backend: Backend) {
    let (store, size) = (rig.store(), backend.rounded(16 * MIB));
    let made = store.create(volume("a", backend, size)).unwrap();
    write_data(&rig.publish("a"));
    rig.unpublish("a");
    rig.sh(": >.localpool/volumes/a.json");

    let (recognized, _) = store.recognize("a", "a_shop_data").unwrap().unwrap();
    let rebuilt = store.rebuild(volume("a", backend, size)).unwrap();

    assert_eq!(recognized, backend);
    assert_eq!(rebuilt, localpool_disk::Record { used: true, ..made });
    store.grow("a", 2 * size).unwrap();
    assert_data(&rig.publish("a"));
    rig.unpublish("a");
    store.erase("a").unwrap();
    rig.assert_nothing_is_left();
}

#[test]
#[ignore = "needs root"]
fn a_lost_record_is_rebuilt_on_every_backend() {
    let rig = Rig::btrfs_with_quotas(1200);
    let images = [ImageFormat::Xfs, ImageFormat::Ext4, ImageFormat::Block].map(Backend::Image);
    for backend in [Backend::Directory, Backend::Btrfs].into_iter().chain(images) {
        a_lost_record_is_rebuilt(&rig, backend);
        rig.sh("sync -f .");
    }
}

#[test]
fn rebuilding_replaces_no_record_that_is_sound_or_newer() {
    let rig = Rig::plain();
    let (store, file) = (rig.store(), rig.at(".localpool/volumes/a.json"));
    let sound = store.create(directory_at("a", "a")).unwrap();
    rig.sh("mkdir other");

    assert_eq!(store.rebuild(directory_at("a", "other")).unwrap(), sound);

    fs::write(&file, r#"{"version": 3}"#).unwrap();
    assert!(matches!(store.rebuild(directory_at("a", "a")), Err(Error::Unreadable { .. })));
    assert_eq!(fs::read_to_string(&file).unwrap(), r#"{"version": 3}"#);
}

#[test]
fn a_damaged_record_that_was_set_aside_goes_with_its_copy() {
    let rig = Rig::plain();
    let store = rig.store();
    store.create(directory_at("a", "a")).unwrap();
    rig.sh(": >.localpool/volumes/a.json");
    store.set_record_aside("a").unwrap();
    store.rebuild(directory_at("a", "a")).unwrap();
    assert!(rig.at(".localpool/volumes/a.bad").exists());

    store.erase("a").unwrap();

    assert!(!rig.at(".localpool/volumes/a.bad").exists());
}

#[test]
fn trash_that_lost_its_record_is_listed_and_then_kept_until_it_is_restored() {
    let rig = Rig::plain();
    let store = rig.store();
    for (name, directory) in [("a", "a"), ("b", "shop/b"), ("c", "shop/c")] {
        store.create(directory_at(name, directory)).unwrap();
        write_data(&rig.at(directory));
    }
    store.trash("a", 1).unwrap();
    rig.sh("rm .localpool/volumes/[ab].json; mkdir empty");
    store.reindex(&[]).unwrap();

    assert_eq!(store.unrecorded(9).unwrap(), [".localpool/volumes/a.data", "shop/b"]);

    let rebuilt = store.rebuild(directory_at("a", "a")).unwrap();
    assert_eq!(rebuilt.state, State::Trashed { expires: u64::MAX });
    store.untrash("a", "back").unwrap();
    assert_data(&rig.at("back"));
    assert_eq!(store.unrecorded(9).unwrap(), ["shop/b"]);
}

#[test]
fn a_volume_whose_directory_is_gone_leaves_no_trash() {
    let rig = Rig::plain();
    rig.store().create(directory_at("a", "shop/a")).unwrap();
    rig.sh("rmdir shop/a");

    rig.store().trash("a", 1).unwrap();

    rig.assert_nothing_is_left();
}

#[test]
fn a_rebuilt_volume_takes_the_parents_that_were_made_for_it_along_and_no_others() {
    let rig = Rig::plain();
    rig.sh("mkdir -m 700 theirs");
    rig.store().create(directory_at("a", "theirs/shop/a")).unwrap();
    rig.sh("rm .localpool/volumes/a.json");

    rig.store().rebuild(directory_at("a", "theirs/shop/a")).unwrap();
    rig.store().erase("a").unwrap();

    assert_eq!(names_in(&rig.at("theirs")), [""; 0]);
}

#[test]
fn a_leftover_in_the_trash_never_stands_in_for_a_live_volume() {
    let rig = Rig::plain();
    let store = rig.store();
    store.create(directory_at("a", "a")).unwrap();
    store.set_manifest("a", serde_json::json!("bound")).unwrap();
    write_data(&rig.at("a"));
    rig.sh("mkdir .localpool/volumes/a.data; echo old >.localpool/volumes/a.data/data");
    store.reindex(&[]).unwrap();
    assert_eq!(store.unrecorded(9).unwrap(), [".localpool/volumes/a.data"]);

    store.trash("a", 1).unwrap();
    store.untrash("a", "a").unwrap();

    assert_data(&rig.at("a"));
    assert_eq!(store.unrecorded(9).unwrap(), [".localpool/volumes/a-leftover.data"]);
}

#[test]
fn data_is_found_by_its_name_in_the_path_and_the_trash_but_not_under_a_pattern() {
    let rig = Rig::plain();
    let store = rig.store();
    let patterned = NewCopy { directory: "db".into(), ..volume("ab", Backend::Directory, MIB) };
    store.create(patterned).unwrap();
    for name in ["abc", "trashed"] {
        store.create(volume(name, Backend::Directory, MIB)).unwrap();
        fs::write(rig.at(&format!("{name}_shop_data/table")), "row").unwrap();
    }
    store.trash("trashed", u64::MAX).unwrap();

    let is_found = ["abc", "trashed", "ab"].map(|name| store.has_data_named_after(name).unwrap());
    assert_eq!(is_found, [true, true, false]);
    let has_files = ["abc_shop_data", "db", "absent"].map(|it| store.has_files(it).unwrap());
    assert_eq!(has_files, [true, false, false]);
}
