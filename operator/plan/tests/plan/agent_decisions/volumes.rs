//! Which copies are admitted, kept, erased and mounted.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Bytes, Intent, Reason, VolumeRecord, VolumeType};
use localpool_plan::{
    agent::*,
    model::{Pv, PvPhase, VolumeCopy, after},
};

use super::scene::*;
use crate::objects::PATH;

#[test]
fn admission_counts_records_and_reservations_and_guards_names_and_directories() {
    let new = |scene: &Scene, directory: &str, gib| {
        let (directory, size) = (directory.into(), Bytes::gib(gib));
        VolumeRecord { directory, size, ..scene.copy.spec.volume.clone() }
    };
    type Change = fn(&mut Scene);
    let lose_local_volume: Change = |it| {
        let record = &mut it.inventory.pool_volumes.get_mut(&it.copy.name).unwrap().spec.volume;
        (record.volume_type, record.directory) = (VolumeType::Local, "new/inner".into());
        it.path().entries.clear();
    };
    let table: [(Change, _, _); 6] = [
        (|_| {}, 9, None),
        (|_| {}, 10, Some(Reason::NoRoom)),
        (
            |it| it.inventory.pool_node.as_mut().unwrap().spec.slots = Some(1),
            1,
            Some(Reason::NoSlot),
        ),
        (|it| it.inventory.pool_volumes.clear(), 1, Some(Reason::OrphanHoldsName)),
        (|it| it.path().write_failure = Some(cause(Reason::DiskReadOnly)), 1, Some(Reason::NoPath)),
        (lose_local_volume, 1, Some(Reason::ProvisioningFailed)),
    ];
    for (change, gib, refusal) in table {
        let mut scene = scene();
        change(&mut scene);
        let record = new(&scene, "new", gib);
        assert_eq!(
            scene.inventory.admit(&"new".into(), &record).err().map(|it| it.reason),
            refusal
        );
    }

    let mut lost = scene();
    lose_local_volume(&mut lost);
    let refusal = lost.inventory.admit(&"new".into(), &new(&lost, "new", 1)).unwrap_err();
    let release = format!("`kubectl localpool release {}:{PATH}`", lost.copy.spec.node);
    assert!(refusal.message.contains(&release), "{refusal:?}");

    let mut scene = scene();
    let (first, second) = (new(&scene, "first", 5), new(&scene, "second", 5));
    scene.inventory.admit(&"first".into(), &first).unwrap();
    assert_eq!(
        scene.inventory.admit(&"second".into(), &second).unwrap_err().reason,
        Reason::NoRoom
    );
    scene.inventory.end_reservation(&CopyOnPath::new(PATH, &"first".into()));
    scene.inventory.admit(&"second".into(), &second).unwrap();
}

#[test]
fn a_stray_goes_by_itself_only_if_it_was_never_used_or_was_deleted_and_the_api_server_agrees() {
    use SweepStep::*;
    let scene = scene();
    let trashed = |expires| scene.found_in(Stored::Trashed { expires });
    let mounted = Found { mounted_once: true, ..scene.reserved(Stored::Ready) };
    let with_pv = |change: fn(&mut Pv)| {
        let mut pv = scene.pv.clone();
        change(&mut pv);
        Some(LiveObjects { pool_volume: None, pv: Some(pv), successor: None })
    };
    let nothing = || Some(LiveObjects::default());
    let pool_volume =
        Some(LiveObjects { pool_volume: Some(scene.copy.clone()), pv: None, successor: None });
    let table = [
        (scene.found.clone(), nothing(), Leave),
        (mounted, nothing(), Leave),
        (scene.reserved(Stored::Ready), None, ReadObjects),
        (scene.reserved(Stored::Ready), nothing(), Discard),
        (scene.reserved(Stored::Ready), pool_volume, Leave),
        (scene.reserved(Stored::Ready), with_pv(|_| {}), Leave),
        (scene.reserved(Stored::Ready), with_pv(|pv| pv.ours = None), Leave),
        (
            scene.reserved(Stored::Ready),
            with_pv(|pv| pv.ours.as_mut().unwrap().node = "node2".into()),
            ListAsOrphan,
        ),
        (trashed(after(scene.now, MINUTE)), None, Wait(MINUTE)),
        (trashed(scene.now), None, ReadObjects),
        (trashed(scene.now), nothing(), Erase),
        (trashed(scene.now), with_pv(|_| {}), Leave),
        (scene.found_in(Stored::Erasing), nothing(), Erase),
    ];
    for (index, (found, live, expected)) in table.into_iter().enumerate() {
        let (node, entry) = (&scene.copy.spec.node, Entry::new(found));
        let step = next_sweep_step(node, &scene.copy.name, &entry, live.as_ref(), scene.now);
        assert_eq!(step, expected, "row {index}");
    }
}

#[test]
fn a_pv_keeps_and_erases_only_the_copy_that_it_names() {
    let scene = scene();
    let (name, mut found) = (scene.second_name(), scene.found.clone());
    let live = LiveObjects { pool_volume: None, pv: Some(scene.pv.clone()), successor: None };
    let purge = |found: &Found| check_purge(&scene.copy.spec.node, &name, found, &live);
    assert!(
        matches!(purge(&found), Err(CommandRefusal::NotAStray { .. })),
        "it has the PV's directory"
    );
    found.manifest.volume.directory = "second".into();
    assert_eq!(purge(&found), Ok(()));

    let mut order = VolumeCopy { name, ..scene.copy.clone() };
    order.spec.intent = Intent::Erase;
    let pv = Some(Some(Pv { phase: PvPhase::Released, ..scene.pv.clone() }));
    let findings = Findings { pv, ..Findings::default() };
    let next = next(&order, &Lookup::Found(Box::new(found)), &findings, scene.now);
    assert!(matches!(next, Next::Report(_)), "{next:?}");
}

#[test]
fn a_volumes_name_means_the_one_copy_that_a_pv_was_recorded_for() {
    // For the first and the second copy: whether it exists, and whether a PV was recorded for it.
    // Then the copy that is mounted if there are PoolVolumes, and if there are only records.
    let table = [
        ([Some(true), None], Some(0), Some(0)),
        ([Some(false), None], Some(0), None),
        ([Some(true), Some(false)], Some(0), Some(0)),
        ([Some(false), Some(true)], Some(1), Some(1)),
        ([None, Some(false)], None, None),
        ([Some(true), Some(true)], None, None),
    ];
    for (copies, by_pool_volumes, by_records) in table {
        let mut scene = scene();
        let (names, volume) =
            ([scene.copy.name.clone(), scene.second_name()], scene.pv.name.clone());
        scene.inventory.pool_volumes.clear();
        scene.path().entries.clear();
        let other_volume = (format!("{volume}-other").into(), Some(true));
        for (name, has_pv) in names.clone().into_iter().zip(copies).chain([other_volume]) {
            let Some(has_pv) = has_pv else { continue };
            let (mut copy, mut found) =
                (VolumeCopy { name, ..scene.copy.clone() }, scene.found.clone());
            copy.spec.volume.pv_uid = has_pv.then(|| "uid".into());
            found.manifest.volume = copy.spec.volume.clone();
            scene.inventory.note_record(&CopyOnPath::of(&copy), Some(found), None);
            scene.inventory.pool_volumes.insert(copy.name.clone(), copy);
        }
        for expected in [by_pool_volumes, by_records] {
            let located = scene.inventory.locate(&volume).map(|(name, _)| name);
            assert_eq!(located, expected.map(|index: usize| &names[index]), "{copies:?}");
            scene.inventory.pool_volumes.clear();
        }
    }
}

#[test]
fn a_mount_grows_the_filesystem_first_and_waits_only_while_mounts_are_held() {
    use GrowthAttempt::*;
    let mut scene = scene();
    let (name, until) = (scene.copy.name.clone(), after(scene.now, MINUTE));
    scene.inventory.pool_volumes.get_mut(&name).unwrap().spec.hold_mounts_until = Some(Time(until));
    // The GiB that the filesystem has of 2, what came of growing, and the time.
    let table = [
        (2, None, scene.now, MountStep::Mount),
        (1, None, scene.now, MountStep::Grow),
        (1, Some(Grown), scene.now, MountStep::Mount),
        (1, Some(Failed), scene.now, MountStep::Mount),
        (1, Some(NeedsUnmount), scene.now, MountStep::Refuse(MountRefusal::HeldOff(name.volume()))),
        (1, Some(NeedsUnmount), until, MountStep::Mount),
    ];
    for (usable, attempt, now, expected) in table {
        let sizes = (Bytes::gib(usable), Bytes::gib(2));
        assert_eq!(scene.inventory.next_mount_step(&name, sizes, attempt, now), expected);
    }
    let mode = |wants_block| check_volume_mode(&name, &scene.copy.spec.volume, wants_block);
    assert_eq!(mode(false), Ok(()));
    assert_eq!(mode(true), Err(MountRefusal::OtherMode(name.volume(), "a block device")));
}
