//! What the agent asks a disk about a copy, and what it concludes.

use localpool_api::{Bytes, Intent, Phase, Reason, VolumeType};
use localpool_plan::{agent::*, model::VolumeCopy};

use super::scene::*;
use crate::objects::PATH;

/// Looks a copy up on a disk that answers yes to the questions in `yes`. Returns those that were asked.
fn look_up(
    scene: &Scene,
    copy: &VolumeCopy,
    found: Option<&Found>,
    yes: &[Question],
) -> (Lookup, Vec<Question>) {
    let (mut answers, mut asked) = (Answers::default(), Vec::new());
    loop {
        let question = match scene.inventory.look_up(copy, found, &answers) {
            Looking::Known(lookup) => return (lookup, asked),
            Looking::Ask(question) => question,
        };
        assert!(!asked.contains(&question));
        asked.push(question);
        let yes = yes.contains(&question);
        match question {
            Question::HasData => answers.has_data = Some(yes),
            Question::HasUnclaimedData => answers.has_unclaimed_data = Some(yes),
            Question::IsDirectoryUnclaimed => answers.is_directory_unclaimed = Some(yes),
            Question::HasFiles => answers.has_files = Some(yes),
            Question::RecordNames => {
                let damaged_and_unlocated = Vec::from_iter(yes.then(|| "damaged".into()));
                let readable = ["sound".into()].into();
                answers.record_names = Some(RecordNames { readable, damaged_and_unlocated });
            }
            Question::RecordedOwner => answers.recorded_owner = Some(yes.then(|| "other".into())),
            Question::Marker => answers.marker = Some(yes.then(|| scene.copy.spec.volume.clone())),
        }
    }
}

#[test]
fn a_lookup_tells_missing_data_from_a_missing_record_and_from_a_discarded_copy() {
    use Question::*;
    let scene = scene();
    let rebuilt = VolumeCopy { status: None, ..scene.copy.clone() };
    let (ready, trashed) = (&scene.found, &scene.found_in(Stored::Trashed { expires: scene.now }));
    let (creating, fenced) = (&scene.reserved(Stored::Creating), &scene.reserved(Stored::Fenced));
    let fenced_with_pv = &scene.found_in(Stored::Fenced);
    let found = |found: &Found| Lookup::Found(Box::new(found.clone()));
    let missing = |found: &Found| Lookup::DataMissing(Box::new(found.clone()));
    let discarded = Lookup::Discarded(scene.copy.spec.volume.access);
    let table = [
        (Some(ready), &[HasData, Marker][..], found(ready)),
        (Some(ready), &[Marker], missing(ready)),
        (Some(ready), &[HasUnclaimedData], Lookup::Unrecorded),
        (Some(trashed), &[HasData], found(trashed)),
        (Some(trashed), &[HasData, IsDirectoryUnclaimed], Lookup::InTrashAndInPlace),
        (Some(creating), &[], found(creating)),
        (Some(creating), &[Marker], discarded.clone()),
        (Some(fenced), &[], missing(fenced)),
        (Some(fenced), &[Marker], Lookup::HalfDiscarded),
        (Some(fenced_with_pv), &[Marker], missing(fenced_with_pv)),
        (None, &[], Lookup::Absent),
        (None, &[Marker], discarded),
        (None, &[Marker, HasUnclaimedData], Lookup::Unrecorded),
        (None, &[Marker, RecordedOwner], Lookup::RecordedFor("other".into())),
    ];
    for (record, yes, expected) in table {
        assert_eq!(look_up(&scene, &rebuilt, record, yes).0, expected, "{yes:?}");
    }
    let discard = next(&rebuilt, &Lookup::HalfDiscarded, &Findings::default(), scene.now);
    assert_eq!(discard, Next::Do(Step::Discard));
}

#[test]
fn a_marker_counts_only_for_a_pool_volume_that_asks_to_keep_that_very_copy() {
    let scene = scene();
    let changes: [fn(&mut VolumeCopy); 6] = [
        |copy| copy.spec.volume.directory = "other".into(),
        |copy| copy.spec.volume.disk = "other".into(),
        |copy| copy.spec.intent = Intent::Adopt,
        |copy| copy.spec.intent = Intent::Fence,
        |copy| copy.spec.intent = Intent::Erase,
        |copy| copy.status.get_or_insert_default().size = Bytes::gib(1),
    ];
    for change in changes {
        let mut copy = VolumeCopy { status: None, ..scene.copy.clone() };
        change(&mut copy);
        assert_eq!(look_up(&scene, &copy, None, &[Question::Marker]).0, Lookup::Absent, "{copy:?}");
    }
}

#[test]
fn a_damaged_record_without_a_pool_volume_contests_only_files_in_a_patterns_directory() {
    use Question::*;
    let mut scene = scene();
    scene.inventory.pool_volumes.clear();
    let name = "pvc-0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f";
    let contested = Lookup::Contested(Rival::DamagedRecord("damaged".into()));
    let in_place = [HasUnclaimedData, IsDirectoryUnclaimed, RecordNames];
    let table = [
        ("db".to_owned(), &in_place[..], contested.clone()),
        (name.replace("0a1b", "ffff") + "_shop_db", &in_place, contested),
        (format!("{name}_shop_db"), &in_place, Lookup::Unrecorded),
        ("db".into(), &[HasUnclaimedData, IsDirectoryUnclaimed], Lookup::Unrecorded),
        ("db".into(), &[HasUnclaimedData, RecordNames], Lookup::Unrecorded),
        ("db".into(), &[RecordNames], Lookup::Absent),
    ];
    for (directory, yes, expected) in table {
        let mut copy = VolumeCopy { name: name.into(), ..scene.copy.clone() };
        copy.spec.volume.directory = directory.clone();
        assert_eq!(look_up(&scene, &copy, None, yes).0, expected, "{directory} {yes:?}");
    }
}

#[test]
fn a_pool_volume_contests_a_directory_that_it_has_had_unless_it_has_a_record() {
    use Question::*;
    // The other PoolVolume's name, intent, phase and directory, and whether it was ever served.
    let table = [
        ("other", Intent::Keep, Phase::Unavailable, "shop/db", false, true),
        ("other", Intent::Keep, Phase::Unavailable, "shop", false, true),
        ("other", Intent::Adopt, Phase::Unavailable, "shop/db", true, true),
        ("other", Intent::Create, Phase::Refused, "shop/db", true, true),
        ("other", Intent::Create, Phase::Refused, "shop/db", false, false),
        ("other", Intent::Erase, Phase::Done, "shop/db", true, false),
        ("other", Intent::Keep, Phase::Unavailable, "shop/db2", true, false),
        ("sound", Intent::Keep, Phase::Ready, "shop/db", true, false),
    ];
    for (name, intent, phase, directory, was_served, is_rival) in table {
        let mut scene = scene();
        scene.copy.spec.volume.directory = "shop/db".into();
        let mut other = VolumeCopy { name: name.into(), ..scene.copy.clone() };
        (other.spec.intent, other.spec.volume.directory) = (intent, directory.into());
        let status = other.status.as_mut().unwrap();
        (status.phase, status.size) = (phase, if was_served { status.size } else { Bytes::ZERO });
        scene.inventory.pool_volumes.insert(name.into(), other);

        // The gate may or may not know the directory as the other's.
        for yes in [&[HasFiles][..], &[HasUnclaimedData, IsDirectoryUnclaimed]] {
            let lookup = look_up(&scene, &scene.copy, None, yes).0;
            let is_contested = lookup == Lookup::Contested(Rival::PoolVolume(name.into()));
            assert_eq!(is_contested, is_rival, "{name} {intent:?} {directory} {yes:?}");
        }
    }
}

#[test]
fn a_damaged_record_stays_a_rival_while_its_restore_has_not_been_served() {
    use Question::*;
    let mut scene = scene();
    scene.copy.spec.volume.directory = "db".into();
    let contested = Lookup::Contested(Rival::DamagedRecord("damaged".into()));
    let served = scene.copy.status.clone();
    for (status, expected) in [(None, contested), (served, Lookup::Unrecorded)] {
        let mut other = VolumeCopy { name: "damaged".into(), status, ..scene.copy.clone() };
        (other.spec.intent, other.spec.volume.directory) = (Intent::Adopt, "elsewhere".into());
        scene.inventory.pool_volumes.insert(other.name.clone(), other);

        let yes = [HasUnclaimedData, IsDirectoryUnclaimed, RecordNames];
        assert_eq!(look_up(&scene, &scene.copy, None, &yes).0, expected);
    }
}

#[test]
fn a_request_to_create_a_copy_that_kubelet_has_filled_is_refused_as_late() {
    use Question::*;
    let scene = scene();
    for volume_type in [VolumeType::Local, VolumeType::HostPath] {
        let mut copy = VolumeCopy { status: None, ..scene.copy.clone() };
        (copy.spec.intent, copy.spec.volume.pv_uid) = (Intent::Create, None);
        copy.spec.volume.volume_type = volume_type;
        let mut found = scene.reserved(Stored::Ready);
        found.manifest.volume.volume_type = volume_type;
        for (yes, phase) in [(&[HasData][..], Phase::Ready), (&[HasData, HasFiles], Phase::Refused)]
        {
            let lookup = look_up(&scene, &copy, Some(&found), yes).0;
            let next = next(&copy, &lookup, &Findings::default(), scene.now);
            assert!(matches!(&next, Next::Report(it) if it.phase == phase), "{yes:?} {next:?}");
        }
    }
}

#[test]
fn the_usual_lookups_ask_the_disk_one_question() {
    let scene = scene();
    let mut new = VolumeCopy { status: None, ..scene.copy.clone() };
    new.spec.intent = Intent::Create;

    assert_eq!(look_up(&scene, &new, None, &[]).1, [Question::HasUnclaimedData]);
    let asked = look_up(&scene, &scene.copy, Some(&scene.found), &[Question::HasData]).1;
    assert_eq!(asked, [Question::HasData]);
}

#[test]
fn nothing_is_looked_up_on_a_path_that_does_not_hold_the_copys_disk() {
    let (missing, damaged) = (cause(Reason::DiskMissing), cause(Reason::IdentityDamaged));
    // The disk that the path is expected to hold, the probe's fault, and how opening it went.
    let table = [
        ("disk-of-node1", None, Ok(()), Ok(())),
        ("accepted", None, Ok(()), Err(Lookup::Replaced)),
        ("accepted", None, Err(missing.clone()), Err(Lookup::Fault(missing.clone()))),
        ("disk-of-node1", Some(damaged.clone()), Err(missing), Err(Lookup::Fault(damaged))),
    ];
    for (disk, fault, opened, expected) in table {
        let mut scene = scene();
        (scene.path().disk, scene.path().fault) = (Some(disk.into()), fault);
        let probed = scene.inventory.probed_path(PATH).unwrap();
        assert_eq!(probed.check_opened(&scene.copy, opened), expected);
    }
}
