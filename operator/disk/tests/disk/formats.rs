//! What a later release wrote is kept, or else its file is reported and left alone.

use std::{fs, path::Path};

use localpool_disk::{Backend, Error, NewCopy};
use serde_json::{Value, json};

use crate::rig::*;

type Damage<'a> = &'a dyn Fn(&str) -> String;

#[test]
fn a_newer_or_damaged_record_keeps_its_data_and_its_directory() {
    let newer = r#"{"version": 3, "directory": "a_shop_data", "state": {"snapshotting": 1}}"#;
    let escaping = |record: &str| record.replace("a_shop_data", "../..");
    let damages: [(Damage, _); 3] = [
        (&|_| newer.into(), "upgrade localpool"),
        (&|record| record[..40].into(), "corrupt"),
        (&escaping, "refused"),
    ];
    for (damage, says) in damages {
        let rig = Rig::plain();
        let (store, file) = (rig.store(), rig.at(".localpool/volumes/a.json"));
        let first = volume("a", Backend::Directory, MIB);
        store.create(first.clone()).unwrap();
        write_data(&rig.at("a_shop_data"));
        let damaged = damage(&fs::read_to_string(&file).unwrap());
        fs::write(&file, &damaged).unwrap();

        let (records, unreadable) = store.records().unwrap();
        assert!(records.is_empty() && unreadable[0].why.contains(says), "{unreadable:?}");
        assert_eq!(unreadable[0].is_damaged, damaged != newer);
        assert!(matches!(store.erase("a"), Err(Error::Unreadable { .. } | Error::Damaged { .. })));
        store.create(first.clone()).unwrap_err();
        store.create(NewCopy { name: "b".into(), ..first }).unwrap_err();

        assert_eq!(fs::read_to_string(&file).unwrap(), damaged);
        assert_data(&rig.at("a_shop_data"));
    }
}

fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

fn set_field(file: &Path, field: &str, value: &Value) {
    let mut json = read_json(file);
    json[field] = value.clone();
    fs::write(file, json.to_string()).unwrap();
}

#[test]
fn a_field_from_a_later_release_survives_every_rewrite_of_a_record() {
    let rig = Rig::plain();
    let (store, file) = (rig.store(), rig.at(".localpool/volumes/a.json"));
    let later = json!({"epoch": u64::MAX, "sources": [{"node": "n"}, null]});
    store.create(volume("a", Backend::Directory, MIB)).unwrap();
    set_field(&file, "later", &later);

    store.fence("a").unwrap();
    store.unfence("a").unwrap();
    store.grow("a", 2 * MIB).unwrap();
    store.set_manifest("a", json!("another")).unwrap();
    store.trash("a", 99).unwrap();
    store.untrash("a", "elsewhere").unwrap();
    rig.sh("mv elsewhere moved");
    store.rebuild(directory_at("a", "moved")).unwrap();

    let record = read_json(&file);
    assert_eq!((&record["directory"], &record["later"]), (&json!("moved"), &later));
}

#[test]
fn a_record_with_a_state_or_backend_from_a_later_release_is_never_replaced() {
    let later_values = [
        ("state", json!("superseded")),
        ("state", json!({"trashed": {"expires": 1, "successor": "b"}})),
        ("backend", json!("zfs")),
        ("backend", json!({"image": "f2fs"})),
    ];
    for (field, value) in later_values {
        let rig = Rig::plain();
        let (store, file) = (rig.store(), rig.at(".localpool/volumes/a.json"));
        let new = volume("a", Backend::Directory, MIB);
        store.create(new.clone()).unwrap();
        store.create(volume("b", Backend::Directory, MIB)).unwrap();
        set_field(&file, field, &value);
        let before = fs::read(&file).unwrap();

        let (records, unreadable) = store.records().unwrap();
        assert_eq!((records.len(), unreadable[0].is_damaged), (1, false), "{value}");
        assert!(unreadable[0].why.contains(&format!("{field} {value}")), "{unreadable:?}");
        assert!(matches!(store.rebuild(new), Err(Error::Unreadable { .. })));
        assert!(matches!(store.erase("a"), Err(Error::Unreadable { .. })));
        assert_eq!(fs::read(&file).unwrap(), before);
    }
}

#[test]
fn a_field_from_a_later_release_survives_a_new_identity_and_a_change_of_the_known_paths() {
    let rig = Rig::plain();
    let identity = rig.at(".localpool/identity.json");
    let paths = rig.host.local_path(format!("{KUBELET}/plugins/localpool.dev/paths.json")).unwrap();
    let later = json!({"keys": [1, 2]});
    set_field(&identity, "later", &later);
    set_field(&paths, "later", &later);

    let id = rig.host.replace_identity(PATH, None, false).unwrap();
    rig.host.remember("/mnt/other", &id).unwrap();
    rig.host.forget(PATH).unwrap();

    assert_eq!(read_json(&identity), json!({"version": 1, "id": id, "later": later}));
    assert_eq!(
        read_json(&paths),
        json!({"version": 1, "paths": {"/mnt/other": id}, "later": later})
    );
}
