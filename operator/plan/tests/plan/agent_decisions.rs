//! The agent's decisions about watches, probes, lookups, room, strays, mounts and commands, by table.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{
    Backend, Bytes, Cause, CommandAnswer, Intent, NodeAction, NodeCommand, Reason, VolumeRecord,
    VolumeType,
};
use localpool_plan::{
    agent::*,
    model::{CopyName, Pv, PvPhase, Timestamp, VolumeCopy, after},
};

use crate::{agent::with_data, model::Cluster, objects::PATH};

const MINUTE: Duration = Duration::from_secs(60);

/// A node with one volume of 1Gi that holds data.
struct Scene {
    inventory: Inventory,
    copy: VolumeCopy,
    found: Found,
    pv: Pv,
    at: CopyOnPath,
    now: Timestamp,
}

fn scene() -> Scene {
    let Cluster { api, mut nodes, .. } = with_data();
    let (node, copy) = (nodes.swap_remove(0), api.volume_of("a0").unwrap().clone());
    Scene {
        found: node.disk[&copy.name].found.clone(),
        pv: api.truth.pv(&copy.name.volume()).unwrap().clone(),
        at: CopyOnPath::of(&copy),
        inventory: node.inventory,
        copy,
        now: api.now,
    }
}

impl Scene {
    fn path(&mut self) -> &mut PathState {
        self.inventory.paths.get_mut(PATH).unwrap()
    }

    fn found_in(&self, state: Stored) -> Found {
        let holds_directory = !matches!(state, Stored::Trashed { .. });
        Found { state, holds_directory, ..self.found.clone() }
    }

    /// The copy as it was before it had a PV.
    fn reserved(&self, state: Stored) -> Found {
        let mut found = Found { mounted_once: false, ..self.found_in(state) };
        found.manifest.volume.pv_uid = None;
        found
    }

    fn second_name(&self) -> CopyName {
        format!("{}.localpool-copy-1", self.copy.name).into()
    }

    fn command(&self, disk: &str) -> NodeCommand {
        NodeCommand {
            id: "c1".into(),
            expires: Time(after(self.now, MINUTE)),
            action: NodeAction::Accept,
            path: PATH.into(),
            disk: disk.into(),
            volume: None,
        }
    }
}

fn cause(reason: Reason) -> Cause {
    Cause::new(reason, "as a test says")
}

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
        let (at, available) = scene.inventory.next_to_measure(PATH, now).unwrap();
        scene.inventory.note_walk(&at, available, Duration::from_secs(took), now);
        scene.path().available = available - Bytes(has_changed.into());

        let next = scene.inventory.next_to_measure(PATH, now + Duration::from_secs(passed));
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
        let (next, _) = scene.inventory.next_to_measure(PATH, now + MINUTE).unwrap();
        assert_eq!(&next, if comes_first { &new } else { &scene.at });
    }
}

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

#[test]
fn admission_counts_records_and_reservations_and_guards_names_and_directories() {
    let new = |scene: &Scene, directory: &str, gib| {
        let (directory, size) = (directory.into(), Bytes::gib(gib));
        VolumeRecord { directory, size, ..scene.copy.spec.volume.clone() }
    };
    type Change = fn(&mut Scene);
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
        (
            |it| {
                let record =
                    &mut it.inventory.pool_volumes.get_mut(&it.copy.name).unwrap().spec.volume;
                (record.volume_type, record.directory) = (VolumeType::Local, "new/inner".into());
                it.path().entries.clear();
            },
            1,
            Some(Reason::ProvisioningFailed),
        ),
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
        Some(LiveObjects { pool_volume: None, pv: Some(pv) })
    };
    let nothing = || Some(LiveObjects::default());
    let pool_volume = Some(LiveObjects { pool_volume: Some(scene.copy.clone()), pv: None });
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
    let live = LiveObjects { pool_volume: None, pv: Some(scene.pv.clone()) };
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

#[test]
fn a_command_is_carried_out_once_and_not_after_it_has_expired() {
    let scene = scene();
    let command = scene.command("disk-of-node1");
    let request = Request::Command(command.clone());
    assert_eq!(request.check_expiry(scene.now), Ok(()));
    assert_eq!(request.check_expiry(command.expires.0), Err(CommandRefusal::Expired));

    let mut pool_node = scene.inventory.pool_node.unwrap();
    pool_node.spec.commands.push(command);
    for (answered, expected) in [("c0", Some(request)), ("c1", None)] {
        let answer = CommandAnswer { id: answered.into(), refusal: None };
        pool_node.status.as_mut().unwrap().answers = vec![answer];
        let mut restarted = Inventory::default();
        assert_eq!(restarted.note_pool_node(Event::Put(pool_node.clone())).requests, ["c1"]);
        assert_eq!(restarted.unanswered("c1"), expected);
    }
}

#[test]
fn a_disk_is_accepted_only_in_place_of_the_expected_one_when_that_is_really_gone() {
    // The disk that the command gives up, the path's fault, the disk that is there, and the refusal.
    let table = [
        ("disk-of-node1", Some(Reason::DiskChanged), "new", None),
        ("earlier", Some(Reason::DiskChanged), "new", Some("look again")),
        (
            "disk-of-node1",
            Some(Reason::IdentityDamaged),
            "new",
            Some("no volume has to be given up"),
        ),
        ("disk-of-node1", None, "disk-of-node1", Some("nothing to accept")),
    ];
    for (given_up, fault, found, refusal) in table {
        let mut scene = scene();
        scene.path().fault = fault.map(cause);
        let command = scene.command(given_up);
        let checked = (scene.inventory.check_disk(&command))
            .and(scene.inventory.check_accept(PATH))
            .and(check_new_disk(&command, found));
        match (checked, refusal) {
            (Err(error), Some(words)) => assert!(error.to_string().contains(words), "{error}"),
            outcome => assert_eq!(outcome, (Ok(()), None)),
        }
    }
}
