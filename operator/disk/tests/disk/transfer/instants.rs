//! Snapshots, and rounds that hold one instant of their source.

use std::{
    fs,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use localpool_disk::{
    Backend, Ending, Error, NewCopy, PauseLimit, Progress, Reached, Round, SnapshotSize, State,
    Wanted,
};

use super::pair::*;
use crate::{crash::Crash, rig::*};

const SNAPSHOT: &str = "snapshot-1";
const FILES: &str =
    "mkdir -p d/e; head -c 2M /dev/urandom >d/large; echo small >d/e/small; ln d/large link
    ln -s d/e symlink; truncate -s 5M sparse; chown 7:8 d/e/small; chmod 640 d/large";

fn new_snapshot(backend: Backend) -> NewCopy {
    let backend = if backend == BLOCK { BLOCK } else { Backend::Directory };
    NewCopy { directory: SNAPSHOT.into(), ..volume(SNAPSHOT, backend, 0) }
}

/// Runs one round from `source` to `target` that asks for an instant.
fn instant(rig: &Rig, target: &str, source: &str, round: Round) -> Result<Reached, Error> {
    let (store, round) = (rig.store(), Round { wanted: Wanted::Instant, ..round });
    let pause = Some(PauseLimit { longest: Duration::from_secs(60), ..PauseLimit::default() });
    let ending =
        store.receive_local(target, &store, source, pause, &round, &Progress::default())?;
    assert_eq!(ending, Ending::Finished);
    Ok(round.reached.get().unwrap().clone())
}

#[track_caller]
fn fill_and_commit(rig: &Rig, target: &str, source: &str) {
    let size = Arc::new(OnceLock::new());
    let admitted = size.clone();
    let admit = Arc::new(move |size: SnapshotSize| admitted.set(size).or(Ok(())));
    let round = Round { admit: Some(admit), ..Round::default() };
    let reached = instant(rig, target, source, round).unwrap();
    assert!(matches!(reached, Reached::Instant(_)), "{reached:?}");
    if target == SNAPSHOT {
        let SnapshotSize { needed, shares_blocks, tree, .. } = *size.get().unwrap();
        rig.store().set_snapshot_size(target, needed, shares_blocks, tree).unwrap();
    }
    rig.store().mark_filled(target, "now").unwrap();
    rig.store().commit(target).unwrap();
}

/// Makes the volume `a`, and runs a script in it.
fn source(rig: &Rig, backend: Backend, script: &str) -> Description {
    rig.store().create(volume("a", backend, 32 * MIB)).unwrap();
    let mounted = rig.publish("a");
    sh(&mounted, script);
    let files = describe(&mounted);
    rig.unpublish("a");
    rig.await_detached();
    files
}

fn restored(rig: &Rig, backend: Backend) -> Description {
    rig.store().create_incoming(volume("b", backend, 48 * MIB)).unwrap();
    fill_and_commit(rig, "b", SNAPSHOT);
    let files = describe(&rig.publish("b"));
    rig.unpublish("b");
    eventually("the volume is erased", || rig.store().erase("b").ok());
    files
}

#[test]
#[ignore = "needs root"]
fn a_snapshot_of_each_backend_outlives_its_source_and_fills_any_other() {
    let rigs = [Rig::on(EXT4, 256), Rig::on(XFS, 512), Rig::btrfs_with_quotas(512)];
    let on_any = rigs.iter().flat_map(|rig| [(rig, Backend::Directory), (rig, EXT4_IMAGE)]);
    for (rig, backend) in on_any.chain([(&rigs[2], Backend::Btrfs)]) {
        let expected = source(rig, backend, FILES);
        rig.store().create_snapshot(new_snapshot(backend)).unwrap();
        fill_and_commit(rig, SNAPSHOT, "a");

        sh(&rig.publish("a"), "echo later | dd of=d/large conv=notrunc 2>/dev/null; rm d/e/small");
        rig.unpublish("a");
        eventually("the source is erased", || rig.store().erase("a").ok());
        for target in [backend, Backend::Directory, EXT4_IMAGE] {
            assert_same(&expected, &restored(rig, target));
        }
        rig.store().erase(SNAPSHOT).unwrap();
        rig.assert_nothing_is_left();
    }
}

#[test]
#[ignore = "needs root"]
fn a_snapshot_survives_a_crash_after_each_step_and_is_never_used_as_a_volume() {
    let rig = Rig::btrfs_with_quotas(512);
    let store = rig.store();
    for backend in [Backend::Directory, Backend::Btrfs] {
        let expected = source(&rig, backend, FILES);
        let lives = |crash: Crash| {
            crash.then_repeat(|| store.create_snapshot(new_snapshot(backend)).unwrap());
            // The agent dies before it has recorded the first instant.
            (0..2).for_each(|_| drop(instant(&rig, SNAPSHOT, "a", Round::default()).unwrap()));
            crash.then_repeat(|| store.set_snapshot_size(SNAPSHOT, MIB, false, None).unwrap());
            crash.then_repeat(|| store.mark_filled(SNAPSHOT, "now").unwrap());
            crash.then_repeat(|| store.commit(SNAPSHOT).unwrap());
            assert_eq!(store.record(SNAPSHOT).unwrap().unwrap().state, State::Snapshot);

            store.publish(SNAPSHOT, Rig::target(SNAPSHOT), &Default::default()).unwrap_err();
            store.resume_filling(SNAPSHOT).unwrap_err();
            store.discard(SNAPSHOT).unwrap_err();
            instant(&rig, SNAPSHOT, "a", Round::default()).unwrap_err();
            assert_same(&expected, &restored(&rig, Backend::Directory));
            crash.then_repeat(|| store.erase(SNAPSHOT).unwrap());
            assert_eq!(names_in(&rig.at(".localpool/volumes")), ["a.json"]);
            crash.happened.get()
        };
        let steps = (0..).take_while(|step| lives(Crash::at(*step))).count();
        assert!(steps >= 3, "only {steps} steps were crashed at");
        store.erase("a").unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn a_subvolume_within_a_volume_is_copied_with_its_files() {
    let rig = Rig::btrfs_with_quotas(512);
    let script = "btrfs subvolume create inner; echo kept >inner/file";
    let expected = source(&rig, Backend::Btrfs, script);
    rig.store().create_snapshot(new_snapshot(Backend::Btrfs)).unwrap();
    fill_and_commit(&rig, SNAPSHOT, "a");
    assert_same(&expected, &restored(&rig, Backend::Btrfs));
}

#[test]
#[ignore = "needs root"]
fn a_write_that_was_not_paused_spoils_the_instant() {
    let rig = Rig::on(EXT4, 128);
    source(&rig, Backend::Directory, FILES);
    rig.store().create_snapshot(new_snapshot(Backend::Directory)).unwrap();
    // Room is asked for once the source is listed, and before anything is read.
    for change in ["echo more >>d/e/small", "touch new", "rm symlink", "mv d/e d/f"] {
        let directory = rig.at("a_shop_data");
        let admit = Arc::new(move |_: SnapshotSize| {
            sh(&directory, change);
            Ok(())
        });
        let round = Round { admit: Some(admit), ..Round::default() };
        let reached = instant(&rig, SNAPSHOT, "a", round).unwrap();
        assert!(matches!(reached, Reached::Spoiled(_)), "{change}: {reached:?}");
    }
    fill_and_commit(&rig, SNAPSHOT, "a");
    assert_same(&describe(&rig.at("a_shop_data")), &restored(&rig, Backend::Directory));
}

#[test]
#[ignore = "needs root"]
fn a_busy_image_is_frozen_and_keeps_all_of_its_blocks_reserved() {
    for rig in [Rig::on(EXT4, 256), Rig::on(XFS, 512)] {
        source(&rig, EXT4_IMAGE, FILES);
        let (mounted, stop) = (rig.publish("a"), AtomicBool::new(false));
        rig.store().create_snapshot(new_snapshot(EXT4_IMAGE)).unwrap();
        // Each number goes to a file that is copied first, and then to one that is copied last.
        let count = |n: u32| ["0", "z"].map(|it| fs::write(mounted.join(format!("{it}{n}")), "x"));
        thread::scope(|scope| {
            scope.spawn(|| {
                for number in (0..2000).take_while(|_| !stop.load(Relaxed)) {
                    count(number).into_iter().for_each(Result::unwrap);
                    thread::sleep(Duration::from_millis(1));
                }
            });
            eventually("the writer has begun", || mounted.join("z9").exists().then_some(()));
            fill_and_commit(&rig, SNAPSHOT, "a");
            stop.store(true, Relaxed);
        });
        let names = names_in(&rig.at(&format!(".localpool/volumes/{SNAPSHOT}.snap")));
        let [first, last] =
            ['0', 'z'].map(|it| names.iter().filter(|name| name.starts_with(it)).count());
        assert!(last >= 10 && (last..=last + 1).contains(&first), "{first} and {last}");

        assert!(allocated(&rig.at("a_shop_data")) >= 32 * MIB);
        let is_shared = || rig.sh("filefrag -v a_shop_data").contains("shared");
        eventually("the image shares no blocks", || (!is_shared()).then_some(()));
    }
}

#[test]
#[ignore = "needs root"]
fn a_snapshot_that_gets_no_room_takes_none() {
    let rig = Rig::btrfs_with_quotas(512);
    for backend in [Backend::Directory, Backend::Btrfs] {
        source(&rig, backend, FILES);
        rig.store().create_snapshot(new_snapshot(backend)).unwrap();
        let refuse = Arc::new(|size: SnapshotSize| Err(format!("{} MiB", size.needed / MIB)));
        let round = Round { admit: Some(refuse), ..Round::default() };
        let refusal = instant(&rig, SNAPSHOT, "a", round).unwrap_err();
        assert!(matches!(refusal, Error::DoesNotFit { .. }), "{refusal:?}");
        assert!(refusal.to_string().contains("2 MiB"), "{refusal}");
        assert_eq!(rig.sh(&format!("find .localpool/volumes/{SNAPSHOT}.part -type f")), "");
        [SNAPSHOT, "a"].iter().for_each(|name| rig.store().erase(name).unwrap());
        rig.assert_nothing_is_left();
    }
}

#[test]
#[ignore = "needs root"]
fn btrfs_quotas_that_have_lost_count_are_noticed_and_counted_again() {
    let rig = Rig::btrfs_with_quotas(512);
    source(&rig, Backend::Btrfs, FILES);
    let check = || rig.store().check_sizes_are_enforced(Backend::Btrfs);
    check().unwrap();
    // A group of subvolumes that share blocks cannot be counted without a rescan.
    rig.sh("btrfs subvolume snapshot a_shop_data twin; sync -f .; btrfs qgroup create 1/1 .
        btrfs qgroup assign --no-rescan 0/$(btrfs inspect-internal rootid twin) 1/1 . || true; sync -f .");
    assert!(check().unwrap_err().to_string().contains("inconsistent"));
    eventually("the rescan has finished", || check().ok());
}

#[test]
#[ignore = "needs root"]
fn a_snapshot_that_has_lost_files_fills_nothing() {
    let rig = Rig::on(EXT4, 128);
    let store = rig.store();
    source(&rig, Backend::Directory, FILES);
    store.create_incoming(volume("b", Backend::Directory, 48 * MIB)).unwrap();
    for damage in ["rm d/e/small", "truncate -s 1M link", "touch extra", "rm -r *"] {
        store.create_snapshot(new_snapshot(Backend::Directory)).unwrap();
        fill_and_commit(&rig, SNAPSHOT, "a");
        rig.sh(&format!("cd .localpool/volumes/{SNAPSHOT}.snap; {damage}"));
        let refusal = instant(&rig, "b", SNAPSHOT, Round::default()).unwrap_err();
        assert!(matches!(refusal, Error::SnapshotDamaged(_)), "{damage}: {refusal:?}");
        let record = store.record(SNAPSHOT).unwrap().unwrap();
        assert_eq!(store.has_data(&record).unwrap(), damage != "rm -r *");
        store.erase(SNAPSHOT).unwrap();
    }
}
