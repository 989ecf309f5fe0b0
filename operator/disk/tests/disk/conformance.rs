//! What every backend must do: each call repeated, and each after a crash at any of its steps.

use std::{fs, os::unix::fs::MetadataExt};

use localpool_disk::{
    Backend, Ending, Error, Fence, Growth, ImageFormat, NewCopy, Progress, State,
};

use crate::{crash::Crash, rig::*, transfer::pair::eventually};

pub fn conforms(rig: &Rig, backend: Backend) {
    rig.store().supports(backend).unwrap();
    holds_to_its_size(rig, backend);
    if matches!(backend, Backend::Quota | Backend::Btrfs) {
        tells_usage_by_quota_id(rig, backend, 3);
    }
    let with_crashes = (0..).take_while(|step| lives_and_dies(rig, backend, &Crash::at(*step)));
    let steps = with_crashes.count();
    assert!(steps >= 5, "only {steps} steps were crashed at");
    let steps = (0..).take_while(|step| is_moved(rig, backend, &Crash::at(*step))).count();
    assert!(steps >= 5, "only {steps} steps of a move were crashed at");
}

fn small(backend: Backend) -> u64 {
    backend.rounded(16 * MIB)
}

fn holds_to_its_size(rig: &Rig, backend: Backend) {
    let (store, size) = (rig.store(), small(backend));
    store.create(volume("a", backend, size)).unwrap();
    let mounted = rig.publish("a");
    write_data(&mounted);
    if backend == Backend::Directory {
        let measured = Progress::default();
        assert_eq!(store.measure("a", 1000, &measured).unwrap(), Ending::Finished);
        assert!(
            (240_000..MIB).contains(&measured.bytes()) && measured.entries() == 2,
            "{measured:?}"
        );
    } else {
        let first = fill(&mounted, "first");
        assert!((size / 2..size).contains(&first), "{first} of {size} bytes were taken");
        rig.sh("sync -f .");
        if mounted.is_dir() {
            let usage = store.usage("a").unwrap().unwrap();
            assert!(usage.used_bytes >= first && usage.total_bytes <= size, "{usage:?}");
        }
        grow(rig, backend, 2 * size, &Crash::at(usize::MAX));
        let kept = if mounted.is_dir() { first } else { 0 };
        let total = kept + fill(&mounted, "second");
        assert!((size + 1..2 * size).contains(&total), "{total} bytes after growth from {size}");
    }
    assert_data(&mounted);
    rig.unpublish("a");
    store.erase("a").unwrap();
    rig.assert_nothing_is_left();
}

fn tells_usage_by_quota_id(rig: &Rig, backend: Backend, volumes: usize) {
    let (store, names) = (rig.store(), (0..volumes).map(|index| format!("v{index}")));
    let names: Vec<String> = names.collect();
    for (index, name) in names.iter().enumerate() {
        store.create(volume(name, backend, 4 * MIB)).unwrap();
        let file = rig.at(&format!("{name}_shop_data/file"));
        fs::write(file, vec![1; (index + 1) * 8192]).unwrap();
    }
    rig.sh("sync -f .");
    let checkups = names.iter().map(|name| store.check_up(name).unwrap());
    let expected: Vec<(u64, u64)> =
        checkups.map(|it| (it.quota_id.unwrap(), it.usage.unwrap().used_bytes)).collect();
    assert!(expected.is_sorted_by(|a, b| a.1 < b.1), "{expected:?}");

    let ids: Vec<u64> = expected.iter().map(|(id, _)| *id).collect();
    let usage = store.quota_usage(&ids).unwrap();
    assert_eq!(ids.iter().map(|id| (*id, usage[id])).collect::<Vec<_>>(), expected);

    // Near its limit, a subvolume needs a commit to tell.
    fs::write(rig.at("v0_shop_data/more"), vec![1; 3400 << 10]).unwrap();
    rig.sh("sync -f .");
    assert_eq!(store.check_up("v0").unwrap().quota_id.is_none(), backend == Backend::Btrfs);
    names.iter().for_each(|name| store.erase(name).unwrap());
    rig.assert_nothing_is_left();
}

/// Only ext4 needs its pod to leave.
fn grow(rig: &Rig, backend: Backend, size: u64, crash: &Crash) {
    let store = rig.store();
    let growth = crash.then_repeat(|| store.grow("a", size).unwrap());
    assert_eq!(growth == Growth::NeedsUnmount, backend == Backend::Image(ImageFormat::Ext4));
    if growth == Growth::NeedsUnmount {
        rig.unpublish("a");
        crash.during(|| store.grow("a", size));
        assert_data(&rig.publish("a"));
        rig.unpublish("a");
        assert_eq!(store.grow("a", size).unwrap(), Growth::Done);
    }
    assert_eq!(store.grow("a", 1).unwrap(), Growth::Done, "a volume never shrinks");
    let record = store.record("a").unwrap().unwrap();
    assert_eq!((record.size, record.usable_size, record.needs_repair), (size, size, false));
    assert_data(&rig.publish("a"));
}

/// Returns whether any call had enough steps to be crashed.
fn lives_and_dies(rig: &Rig, backend: Backend, crash: &Crash) -> bool {
    let (store, size) = (rig.store(), small(backend));
    let new = || NewCopy { directory: "shop/a".into(), uid: Some(7), ..volume("a", backend, size) };

    crash.during(|| store.create(new()));
    store.erase("a").unwrap();
    rig.assert_nothing_is_left();

    store.create(new()).unwrap();
    assert_eq!(crash.then_repeat(|| store.fence("a").unwrap()), Fence::Held);
    let refusal = store.publish("a", Rig::target("a"), &Default::default());
    assert!(matches!(refusal, Err(Error::WrongState { .. })), "{refusal:?}");
    crash.then_repeat(|| store.discard("a").unwrap());
    rig.assert_nothing_is_left();

    store.create(new()).unwrap();
    crash.then_repeat(|| store.discard_abandoned("a").unwrap());
    rig.assert_nothing_is_left();
    assert_eq!(store.discarded("a").unwrap().unwrap().directory, "shop/a");

    crash.during(|| store.create(new()));
    assert!(store.discarded("a").unwrap().is_none() || !rig.at("shop/a").exists());
    store.erase("a").unwrap();

    let record = crash.then_repeat(|| store.create(new()).unwrap());
    assert_eq!(store.discarded("a").unwrap(), None);
    assert_eq!((record.state, record.size, record.used), (State::Ready, size, false));
    let mounted = crash.then_repeat(|| rig.publish("a"));
    if mounted.is_dir() {
        let root = fs::metadata(&mounted).unwrap();
        assert_eq!((root.mode() & 0o7777, root.uid(), names_in(&mounted).len()), (0o2770, 7, 0));
    }
    write_data(&mounted);
    assert_eq!(store.fence("a").unwrap(), Fence::Used);
    assert!(matches!(store.discard("a"), Err(Error::Used { .. })));
    let Err(Error::InUse { why, .. }) = store.erase("a") else { panic!("it is not in use") };
    // The path is the node's own, without the place where the agent sees the node's root.
    assert!(
        why.contains("a mount at /") && !why.contains(rig.root.path().to_str().unwrap()),
        "{why}"
    );
    grow(rig, backend, size + 16 * MIB, crash);
    crash.then_repeat(|| rig.unpublish("a"));
    assert!(!store.is_published_at(Rig::target("a")).unwrap());

    crash.then_repeat(|| store.trash("a", 99).unwrap());
    assert_eq!(store.record("a").unwrap().unwrap().state, State::Trashed { expires: 99 });
    assert!(!rig.at("shop").exists());
    crash.then_repeat(|| store.untrash("a", "shop/a").unwrap());
    assert_data(&rig.publish("a"));
    rig.unpublish("a");

    crash.then_repeat(|| store.erase("a").unwrap());
    rig.assert_nothing_is_left();
    crash.happened.get()
}

/// Takes one copy through the life of a target, and then through that of a source.
fn is_moved(rig: &Rig, backend: Backend, crash: &Crash) -> bool {
    let (store, size) = (rig.store(), small(backend));
    let new = || NewCopy { directory: "shop/a".into(), epoch: 7, ..volume("a", backend, size) };
    let record = || store.record("a").unwrap().unwrap();
    // kubelet mounts whatever is at the directory, whenever the agent dies.
    let assert_in_place_only_if_ready = || {
        let is_ready = store.record("a").unwrap().is_some_and(|it| it.state == State::Ready);
        assert_eq!(rig.at("shop/a").exists(), is_ready);
    };
    let survives = |call: &dyn Fn() -> Result<(), Error>, state| {
        crash.during(call);
        assert_in_place_only_if_ready();
        // Another test's process may have a copy of our mounts for a moment.
        eventually("the copy is idle", || match call() {
            Err(Error::InUse { .. }) => None,
            outcome => Some(outcome),
        })
        .unwrap();
        let first = record();
        call().unwrap();
        assert_eq!((record(), first.state), (first, state));
        assert_in_place_only_if_ready();
    };
    let set_aside = || store.set_aside("a", "b".into()).map(drop);

    crash.during(|| store.create_incoming(new()));
    crash.then_repeat(|| store.erase("a").unwrap());
    rig.assert_nothing_is_left();

    survives(&|| store.create_incoming(new()).map(drop), State::Filling);
    survives(&|| store.mark_filled("a", "first"), State::Filled);
    survives(&|| store.resume_filling("a"), State::Filling);
    survives(&|| store.mark_filled("a", "second"), State::Filled);
    survives(&|| store.commit("a"), State::Ready);
    assert_eq!((record().used, record().epoch, record().filled_from), (true, 7, None));
    write_data(&rig.publish("a"));
    assert!(matches!(set_aside(), Err(Error::InUse { .. })));
    rig.unpublish("a");

    survives(&set_aside, State::SetAside);
    survives(&|| store.put_back("a"), State::Ready);
    assert_eq!(record().superseded, None);
    survives(&set_aside, State::SetAside);
    survives(&|| store.trash("a", 99), State::Trashed { expires: 99 });
    assert_eq!(record().superseded.unwrap().successor, "b");
    crash.then_repeat(|| store.untrash("a", "shop/a").unwrap());
    assert_eq!(record().superseded, None);
    assert_data(&rig.publish("a"));
    rig.unpublish("a");

    survives(&set_aside, State::SetAside);
    crash.then_repeat(|| store.erase("a").unwrap());
    rig.assert_nothing_is_left();
    crash.happened.get()
}

#[test]
#[ignore = "needs root"]
fn directory() {
    conforms(&Rig::on(EXT4, 128), Backend::Directory);
}

#[test]
#[ignore = "needs root"]
fn btrfs() {
    let rig = Rig::btrfs_with_quotas(512);
    conforms(&rig, Backend::Btrfs);
    // More than one call to the kernel returns.
    tells_usage_by_quota_id(&rig, Backend::Btrfs, 60);
    assert_eq!(rig.sh("btrfs subvolume list ."), "");
}

#[test]
#[ignore = "needs root"]
fn xfs_image() {
    conforms(&Rig::on(EXT4, 1024), Backend::Image(ImageFormat::Xfs));
}

#[test]
#[ignore = "needs root"]
fn ext4_image() {
    conforms(&Rig::on(XFS, 400), Backend::Image(ImageFormat::Ext4));
}

#[test]
#[ignore = "needs root"]
fn ext4_image_on_btrfs() {
    conforms(&Rig::on(BTRFS, 512), Backend::Image(ImageFormat::Ext4));
}

#[test]
#[ignore = "needs root"]
fn block_image() {
    conforms(&Rig::on(EXT4, 128), Backend::Image(ImageFormat::Block));
}
