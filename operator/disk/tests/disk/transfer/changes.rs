//! Changes between rounds that a copy could miss.

use std::{
    fs,
    os::unix::fs::{FileExt, MetadataExt},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use localpool_disk::{Backend, Ending, Progress};

use super::{failures::during_a_round, pair::*};
use crate::rig::*;

/// Runs `before`, a round whose list is trusted, `after`, and the last round.
fn survives(before: &str, after: &str) {
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    pair.sh(before);
    let_age();
    pair.round();
    pair.sh(after);
    pair.switch_and_compare();
}

#[test]
#[ignore = "needs root"]
fn a_write_whose_mtime_is_set_back_is_copied() {
    survives(
        "echo old >small; head -c 3M /dev/urandom >large; touch -d 2020-01-01 small large",
        "for f in small large; do echo new | dd of=$f conv=notrunc; touch -d 2020-01-01 $f; done",
    );
}

#[test]
#[ignore = "needs root"]
fn directories_that_trade_names_are_copied() {
    survives(
        "mkdir cur new; echo 1 >cur/f; echo 2 >new/f; touch -d 2020-01-01 */f cur new",
        "mv cur old; mv new cur",
    );
}

#[test]
#[ignore = "needs root"]
fn deleted_renamed_and_relinked_entries_do_not_survive() {
    survives(
        "mkdir -p d/e; echo 1 >d/e/f; echo 2 >gone; echo 3 >a; ln a b; echo 4 >x; echo 4 >y
         head -c 2M /dev/urandom >big; ln big big2; chmod 4755 big",
        "mv d moved; rm gone; cp -p b c; mv c b; ln -f x y
         cp -p big2 c; mv c big2; echo more >>big2; chown 7:8 .; chmod 1751 .",
    );
}

#[test]
#[ignore = "needs root"]
fn acls_are_exact_whatever_the_special_bits_of_the_mode_do() {
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    pair.sh("mkdir sticky later plain; touch program plain/f; mkfifo plain/pipe");
    pair.sh("head -c 2M /dev/urandom >large; head -c 17M /dev/urandom >plain/huge");
    for name in ["sticky", "later", "program", "large"] {
        set_acl(&pair.mounted.join(name), false, 7).unwrap();
    }
    // The copies of its files inherit this on the target, and must not keep it.
    set_acl(&pair.mounted.join("plain"), true, 7).unwrap();
    // In each, the group's own rights equal the mask.
    pair.sh("chmod 1750 sticky; chmod 750 later; chmod 6750 program large");
    pair.round();
    pair.sh("chmod +t later; chmod ug-s program large; echo more >>plain/f");
    pair.switch_and_compare();
}

#[test]
#[ignore = "needs root"]
fn a_file_that_becomes_a_directory_and_then_a_symlink_leads_nowhere() {
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    rig.sh("mkdir outside; echo theirs >outside/f");
    let (outside, untouched) = (rig.at("outside"), describe(&rig.at("outside")));
    let link = format!("rm -r x; ln -s {} x", outside.display());
    let directory = "rm x; mkdir x; echo ours >x/f; head -c 2M /dev/zero >x/g";
    for change in ["echo 1 >x", directory, &link, directory, &link] {
        pair.sh(change);
        pair.round();
        assert_same(&describe(&pair.mounted), &describe(&pair.incoming()));
    }
    pair.switch_and_compare();
    assert_same(&untouched, &describe(&outside));
}

#[test]
#[ignore = "needs root"]
#[allow(unsafe_code)]
fn a_write_through_mmap_to_a_page_that_was_dirty_is_copied() {
    use std::os::fd::AsRawFd;
    // On two filesystems, so that syncing the target does not clean the source's pages.
    let (from, to) = (Rig::on(EXT4, 64), Rig::on(EXT4, 64));
    let pair = Pair::new("a", (&from, Backend::Directory, 8), (&to, Backend::Directory, 8));
    pair.sh("head -c 4096 /dev/zero >f");
    let file = fs::File::options().read(true).write(true).open(pair.mounted.join("f")).unwrap();
    // SAFETY: the page lies within the file, and is used only until it is unmapped.
    unsafe {
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        let page = libc::mmap(std::ptr::null_mut(), 4096, access, libc::MAP_SHARED, fd, 0);
        assert_ne!(page, libc::MAP_FAILED);
        page.cast::<u8>().write_volatile(1);
        let_age();
        pair.round();
        page.cast::<u8>().write_volatile(2);
        libc::munmap(page, 4096);
    }
    drop(file);
    assert_eq!(fs::read(pair.switch_and_compare().join("f")).unwrap()[0], 2);
}

#[test]
#[ignore = "needs root"]
fn a_write_within_one_tick_of_the_clock_is_copied() {
    // With such small inodes, ext4 keeps whole seconds.
    let from = Rig::on(Filesystem("mkfs.ext4 -q -I 128", EXT4.1), 64);
    let to = Rig::on(EXT4, 64);
    let pair = Pair::new("a", (&from, Backend::Directory, 8), (&to, Backend::Directory, 8));
    let file = pair.mounted.join("f");
    let write = |text| fs::write(&file, text).and_then(|()| fs::metadata(&file)).unwrap().ctime();
    eventually("a round fits in a second", || {
        let before = write("old");
        pair.round();
        (write("new") == before).then_some(())
    });
    pair.switch_and_compare();
}

#[test]
#[ignore = "needs root"]
fn a_round_sends_only_what_has_changed_even_without_its_list() {
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    pair.sh("head -c 20M /dev/urandom >large; for i in $(seq 20); do head -c 200K large >$i; done");
    let_age();
    assert!(pair.round() > 23 * MIB);
    let meter = &pair.round.meter;
    assert_eq!([meter.copied(), meter.total()], [20 * MIB + 20 * 200 * 1024; 2]);
    // The list alone, once the first round's own writes are a tick old.
    eventually("a round reads no file", || (pair.round() < 2000).then_some(()));

    pair.sh("echo new | dd of=large bs=1M seek=7 conv=notrunc; echo more >>large");
    assert!(pair.round() < MIB / 4);

    rig.sh("rm .localpool/volumes/a.copy.list");
    sh(&pair.incoming(), "for f in 3 large; do echo bad | dd of=$f conv=notrunc; done");
    sh(
        &pair.incoming(),
        &format!("for f in 3 large; do touch -r {}/$f $f; done", pair.mounted.display()),
    );
    assert!(pair.round() < MIB / 2);
    pair.switch_and_compare();
    assert_eq!(names_in(&rig.at(".localpool/volumes")), ["a.copy.json", "a.json", "a.old"]);
}

#[test]
#[ignore = "needs root"]
fn what_an_interrupted_round_wrote_is_not_trusted() {
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    pair.sh("mkdir cur new; for d in cur new; do head -c 2M /dev/urandom >$d/f; done");
    pair.sh("touch -d 2020-01-01 */f");
    let_age();
    pair.round();
    // The write that a round would make while the two had traded names, long after the last one.
    sh(&pair.incoming(), "cp -p new/f cur/f");
    pair.switch_and_compare();
}

#[test]
#[ignore = "needs root"]
fn directories_that_trade_names_only_during_a_round_are_copied() {
    for ballast in [FOR_RSYNC, FOR_PATCHING] {
        let rig = Rig::on(EXT4, 128);
        let pair = Pair::plain(&rig);
        pair.sh(ballast);
        pair.sh("mkdir cur new; echo 1 >cur/f; echo 2 >new/f");
        pair.sh("touch -d 2020-01-01 */f");
        let_age();
        let trade = || drop(pair.sh("mv cur old; mv new cur; mv old new"));
        let _ = during_a_round(&pair, MIB, |_| trade()).unwrap();
        trade();
        pair.switch_and_compare();
    }
}

#[test]
#[ignore = "needs root"]
fn a_new_large_file_that_changes_while_it_is_first_copied_is_copied_again() {
    for change in ["echo new | dd of=a conv=notrunc", "truncate -s 2M a", "rm a; mkdir a", "rm a"] {
        let rig = Rig::on(EXT4, 128);
        let pair = Pair::plain(&rig);
        pair.sh(FOR_PATCHING);
        let ending = during_a_round(&pair, MIB, |_| drop(pair.sh(change)));
        assert_eq!(ending.unwrap(), Ending::Finished, "{change}");
        pair.switch_and_compare();
    }
}

#[test]
#[ignore = "needs root"]
fn holes_are_kept_and_not_sent() {
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    pair.sh("truncate -s 8G huge; head -c 4M /dev/urandom >punched; head -c 2M /dev/zero >dense");
    let huge = fs::File::options().write(true).open(pair.mounted.join("huge")).unwrap();
    huge.write_all_at(b"far", 5 << 30).unwrap();
    drop(huge);
    assert!(pair.round() < 7 * MIB);
    pair.sh("fallocate -p -o 1M -l 2M punched");

    let moved = pair.switch();

    let mut far = [0; 3];
    fs::File::open(moved.join("huge")).unwrap().read_exact_at(&mut far, 5 << 30).unwrap();
    let taken = ["huge", "punched", "dense"].map(|name| allocated(&moved.join(name)) / (64 << 10));
    assert_eq!((&far, taken), (b"far", [0, 32, 32]));
}

#[test]
#[ignore = "needs root"]
fn space_that_was_reserved_stays_reserved() {
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    pair.sh("fallocate -l 20M new; fallocate -l 2M grown; fallocate -l 512K small");
    pair.round();
    pair.sh("fallocate -l 8M grown");

    let moved = pair.switch_and_compare();

    let taken = ["new", "grown", "small"].map(|name| allocated(&moved.join(name)) / (512 << 10));
    assert_eq!(taken, [40, 16, 1]);
}

#[test]
#[ignore = "needs root"]
fn early_rounds_finish_while_files_come_and_go() {
    let rig = Rig::on(EXT4, 128);
    let (pair, done) = (Pair::plain(&rig), AtomicBool::new(false));
    let churn = |turn: usize| {
        let at = |name: &str| pair.mounted.join(format!("{name}{}", turn % 23));
        let _ = fs::remove_file(at("x")).or_else(|_| fs::remove_dir_all(at("x")));
        match turn % 5 {
            0 => fs::write(at("x"), vec![turn as u8; turn % 7 * 300_000]),
            1 => fs::create_dir(at("x")).and_then(|()| fs::write(at("x").join("f"), "1")),
            2 => std::os::unix::fs::symlink("/usr", at("x")),
            3 => fs::write(at("y"), vec![1; turn % 3 * 99_999])
                .and_then(|()| fs::hard_link(at("y"), at("x"))),
            _ => Ok(()),
        }
    };
    let outcomes = thread::scope(|scope| {
        scope.spawn(|| {
            (0..).take_while(|_| !done.load(Relaxed)).for_each(|turn| churn(turn).unwrap())
        });
        let outcomes = Vec::from_iter((0..10).map(|_| pair.try_round(None, &Progress::default())));
        done.store(true, Relaxed);
        outcomes
    });
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:#?}");
    pair.switch_and_compare();
}

#[test]
#[ignore = "needs root"]
fn a_nested_subvolume_is_copied_and_a_local_copy_shares_its_blocks() {
    let rig = Rig::btrfs_with_quotas(512);
    let pair = Pair::new("a", (&rig, Backend::Btrfs, 64), (&rig, Backend::Btrfs, 64));
    // Each subvolume numbers its inodes from the same start.
    pair.sh("echo 1 >f; ln f g; btrfs subvolume create in; echo 2 >in/f; ln in/f in/g");
    pair.sh("head -c 20M /dev/urandom >in/large");
    let (store, progress) = (rig.store(), Progress::default());
    let local =
        |round| store.receive_local(&pair.target, &store, &pair.source, None, round, &progress);
    let _ = local(&pair.round).unwrap();
    pair.sh("head -c 3000000 /dev/urandom >>in/large");
    let (expected, token) = (describe(&pair.mounted), pair.set_aside());
    let last = localpool_disk::Round { last: Some(token.clone()), ..pair.round.clone() };
    let _ = local(&last).unwrap();

    assert_same(&expected, &describe(&pair.commit(&token)));
    assert!(pair.round.meter.received() < MIB, "{:?}", pair.round.meter);
}
