//! Which records `mend` sets aside or writes anew.

use localpool_api::{
    Backend, Bytes, Intent, Phase, PoolVolumeStatus, Reason, Repair, VolumeRecord,
};
use localpool_plan::{agent::*, model::origin};

use super::scene::*;
use crate::objects::PATH;

const NAME: &str = "pvc-0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f";

fn repair(namespace: Option<&str>, directories: &[&str]) -> Repair {
    Repair {
        namespace: namespace.map(Into::into),
        directories: directories.iter().map(|it| it.to_string()).collect(),
        ..Repair::default()
    }
}

#[test]
fn a_repair_for_one_namespace_covers_neither_another_nor_an_unknown_one() {
    let table = [
        (None, None, true),
        (None, Some("a"), true),
        (Some("a"), Some("a"), true),
        (Some("a"), Some("b"), false),
        (Some("a"), None, false),
    ];
    for (asked, namespace, expected) in table {
        assert_eq!(
            covers_namespace(&repair(asked, &[]), namespace),
            expected,
            "{asked:?} {namespace:?}"
        );
    }
}

#[test]
fn a_record_of_this_disk_yields_only_to_a_volume_that_has_a_record_or_is_named() {
    use SetAside::*;
    let volume = scene().copy.spec.volume;
    let judge = |repair: &Repair, disk: &str, later: &str, has_record: bool| {
        let expected = [("pvc-later".to_owned(), later.to_owned())];
        let has_record = |name: &str| has_record && name == "pvc-later";
        when_to_set_aside(repair, disk, &volume, "shop/db", &expected, has_record)
    };
    // The later volume's directory, whether it has a record, and what the person has named.
    let table = [
        ("shop/db", true, &[][..], IfOverlapping),
        ("shop/db", false, &[], Never),
        ("shop/db", false, &["shop/db"], IfOverlapping),
        ("shop/db/inner", true, &[], Never),
        ("shop/db/inner", false, &["shop/db/inner"], IfOverlapping),
        ("shop/db2", true, &["shop/db2"], Never),
    ];
    for (later, has_record, named, expected) in table {
        let when = judge(&repair(None, named), &volume.disk, later, has_record);
        assert_eq!(when, expected, "{later} {has_record} {named:?}");
    }
    assert_eq!(judge(&repair(None, &[]), "other", "far", false), IfOverlappingOrWithoutData);
    assert_eq!(judge(&repair(Some("elsewhere"), &[]), "other", "shop/db", true), Never);
}

#[test]
fn a_record_is_written_anew_only_if_the_disk_leaves_no_doubt_or_the_person_names_the_directory() {
    let Scene { copy, found, .. } = scene();
    let unreadable = Lookup::Fault(cause(Reason::RecordUnreadable));
    // What the disk has, whether that is both in the trash and in place, and what is done without
    // and with the directory named.
    let table = [
        (Lookup::Unrecorded, false, "Rebuild", "Rebuild"),
        (Lookup::Unrecorded, true, "Refuse", "Rebuild"),
        (unreadable.clone(), false, "Rebuild", "Rebuild"),
        (unreadable, true, "Refuse", "Rebuild"),
        (Lookup::Fault(cause(Reason::DiskMissing)), false, "Leave", "Leave"),
        (Lookup::InTrashAndInPlace, true, "Leave", "Replace"),
        (Lookup::Absent, false, "Leave", "Refuse"),
        (Lookup::RecordedFor("other".into()), false, "Leave", "Refuse"),
        (Lookup::Contested(Rival::PoolVolume("other".into())), false, "Refuse", "Refuse"),
        (Lookup::Contested(Rival::DamagedRecord("other".into())), false, "Refuse", "Rebuild"),
        (Lookup::DataMissing(Box::new(found.clone())), false, "Leave", "Leave"),
        (Lookup::Found(Box::new(found)), true, "Leave", "Leave"),
    ];
    for (lookup, is_in_both, unnamed, named) in table {
        let decide = |it| match mend_record(&repair(None, &[it]), &copy, &lookup, is_in_both) {
            RecordMend::Refuse(_) => "Refuse".to_owned(),
            other => format!("{other:?}"),
        };
        let decided = [decide("other"), decide(&copy.spec.volume.directory)];
        assert_eq!(decided, [unnamed, named], "{lookup:?} {is_in_both}");
    }
}

#[test]
fn files_that_may_be_another_volumes_are_neither_adopted_nor_recorded_for_erasing() {
    let Scene { mut copy, now, .. } = scene();
    let lookup = Lookup::Contested(Rival::DamagedRecord("other".into()));
    copy.spec.volume.pv_uid = None;
    for (intent, reason) in [
        (Intent::Keep, Reason::RecordMissing),
        (Intent::Adopt, Reason::RecordMissing),
        (Intent::Erase, Reason::NotDeleted),
    ] {
        copy.spec.intent = intent;
        let Next::Report(status) = next(&copy, &lookup, &Findings::default(), now) else {
            panic!("{intent:?} takes a step");
        };
        assert_eq!((status.phase, status.fault.unwrap().reason), (Phase::Unavailable, reason));
    }

    let named = repair(None, &[&copy.spec.volume.directory]);
    assert!(matches!(mend_record(&named, &copy, &lookup, false), RecordMend::Refuse(_)));
}

#[test]
fn a_partly_erased_copy_stays_so_without_its_record_and_is_recorded_only_to_be_erased() {
    for lookup in [Lookup::Unrecorded, Lookup::Fault(cause(Reason::RecordUnreadable))] {
        let Scene { mut copy, now, .. } = scene();
        copy.status.as_mut().unwrap().fault = Some(cause(Reason::PartlyErased));
        let named = repair(None, &[&copy.spec.volume.directory]);

        let Next::Report(status) = next(&copy, &lookup, &Findings::default(), now) else {
            panic!("{lookup:?} leads to a step");
        };
        assert_eq!(status.fault.unwrap().reason, Reason::PartlyErased);
        assert!(matches!(mend_record(&named, &copy, &lookup, false), RecordMend::Refuse(_)));

        copy.spec.intent = Intent::Erase;
        assert_eq!(mend_record(&named, &copy, &lookup, false), RecordMend::Rebuild);
    }
}

#[test]
fn a_new_copy_is_confirmed_by_its_pv_or_by_the_agent_having_held_it() {
    let Scene { mut copy, pv, .. } = scene();
    let mut elsewhere = pv.clone();
    elsewhere.ours.as_mut().unwrap().record.directory = "elsewhere".into();
    // The PoolVolume's intent and phase, whether it was ever served, the live PV, and the answer.
    let table = [
        (Intent::Create, Phase::Refused, true, Some(&pv), true),
        (Intent::Create, Phase::Refused, true, Some(&elsewhere), false),
        (Intent::Create, Phase::Refused, true, None, false),
        (Intent::Adopt, Phase::Unavailable, false, Some(&pv), true),
        (Intent::Adopt, Phase::Unavailable, false, None, false),
        (Intent::Adopt, Phase::Unavailable, true, None, true),
        (Intent::Erase, Phase::Done, true, Some(&pv), false),
    ];
    for (intent, phase, was_served, pv, expected) in table {
        let size = if was_served { copy.spec.volume.size } else { Bytes::ZERO };
        copy.spec.intent = intent;
        copy.status = Some(PoolVolumeStatus { phase, size, ..PoolVolumeStatus::default() });
        assert_eq!(is_confirmed(&copy, pv), expected, "{intent:?} {phase:?} {was_served}");
    }
}

#[test]
fn mend_fails_for_an_unconfirmed_copy_whose_record_is_damaged_or_reported_missing() {
    let Scene { mut copy, found, .. } = scene();
    let table = [
        (Lookup::Fault(cause(Reason::RecordUnreadable)), None, true),
        (Lookup::Unrecorded, Some(Reason::RecordMissing), true),
        (Lookup::Unrecorded, None, false),
        (Lookup::Found(Box::new(found)), Some(Reason::RecordMissing), false),
    ];
    for (lookup, reported, expected) in table {
        copy.status.as_mut().unwrap().fault = reported.map(cause);
        assert_eq!(refusal_if_unconfirmed(&copy, &lookup).is_some(), expected, "{lookup:?}");
    }
}

#[test]
fn a_name_is_made_up_for_a_patterns_directory_and_for_a_copy_of_a_recorded_one() {
    let original = format!("{NAME}_shop_db");
    let recorded = |name: &str| (name == NAME).then(|| original.clone());
    let backup = format!("{original}.bak");

    assert_eq!(made_up_name("disk", &original, recorded), None);
    assert_eq!(made_up_name("disk", &backup, |_| None), None);
    assert_eq!(made_up_name("disk", &format!(".localpool/volumes/{NAME}.data"), recorded), None);
    let names = [("disk", backup.as_str()), ("disk", "shop/db"), ("other", "shop/db")]
        .map(|(disk, directory)| made_up_name(disk, directory, recorded).unwrap());
    assert_eq!(std::collections::BTreeSet::from(names).len(), 3);
}

#[test]
fn unrecorded_data_goes_to_the_pool_with_its_backend_at_a_size_that_holds_it() {
    let mut inventory = scene().inventory;
    let paths = &mut inventory.pool_node.as_mut().unwrap().spec.paths;
    let (mut images, first_pool) = (paths[0].clone(), paths[0].pool.clone());
    (images.pool, images.backend) = ("images".into(), Backend::Image);
    paths.push(images);
    let directory = format!("{NAME}_shop_db");
    let record = |path, backend, size| -> Option<VolumeRecord> {
        inventory.orphan_record(UnrecordedData {
            path,
            disk: "disk",
            directory: &directory,
            origin: origin(&directory).unwrap(),
            backend,
            fs_type: None,
            size: Bytes(size),
            is_snapshot: false,
        })
    };

    let image = record(PATH, Backend::Image, (1 << 20) + 1).unwrap();
    assert_eq!((image.pool.as_str(), image.size), ("images", Bytes::mib(2)));
    assert_eq!((image.claim.namespace.as_str(), image.claim.name.as_str()), ("shop", "db"));
    assert_eq!(image.pv_uid, None);
    let subvolume = record(PATH, Backend::Btrfs, 0).unwrap();
    assert_eq!((subvolume.pool, subvolume.size), (first_pool, Bytes::mib(1)));
    assert_eq!(record("/mnt/other", Backend::Directory, 0), None);
}
