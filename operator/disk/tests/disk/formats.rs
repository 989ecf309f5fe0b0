//! Records that this version cannot read are reported and left alone.

use std::fs;

use localpool_disk::{Backend, Error, NewVolume};

use crate::rig::*;

type Damage<'a> = &'a dyn Fn(&str) -> String;

#[test]
fn a_newer_or_damaged_record_keeps_its_data_and_its_directory() {
    let newer = r#"{"version": 2, "directory": "a_shop_data", "state": {"snapshotting": 1}}"#;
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
        store.create(NewVolume { name: "b".into(), ..first }).unwrap_err();

        assert_eq!(fs::read_to_string(&file).unwrap(), damaged);
        assert_data(&rig.at("a_shop_data"));
    }
}
