//! Rounds that are refused, fail, or are slowed down or stopped.

use std::{
    fs,
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    thread,
    time::{Duration, Instant},
};

use localpool_disk::{Backend, Ending, Error, Progress, Round, Watchdog};

use super::pair::*;
use crate::rig::*;

#[track_caller]
fn failure(pair: &Pair<'_>, last: Option<&str>) -> Error {
    pair.try_round(last, &Progress::default()).unwrap_err()
}

/// Runs a slow round, calls `meanwhile` once `bytes` have come, and returns how the round ended.
pub fn during_a_round(
    pair: &Pair<'_>,
    bytes: u64,
    meanwhile: impl FnOnce(&Progress),
) -> localpool_disk::Result<Ending> {
    let (meter, progress) = (&pair.round.meter, Progress::default());
    let before = meter.received();
    meter.set_bandwidth(Some(8 * MIB));
    thread::scope(|scope| {
        let round = scope.spawn(|| pair.try_round(None, &progress));
        eventually("the bytes came", || {
            (meter.received() >= before + bytes || round.is_finished()).then_some(())
        });
        meter.set_bandwidth(Some(1));
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| meanwhile(&progress)));
        if !progress.is_cancelled() {
            meter.set_bandwidth(None);
        }
        outcome.unwrap();
        let ending = round.join().unwrap();
        meter.set_bandwidth(None);
        ending
    })
}

#[test]
#[ignore = "needs root"]
fn a_last_round_needs_the_source_set_aside_with_its_token() {
    let rig = Rig::on(EXT4, 64);
    let pair = Pair::plain(&rig);
    let assert_refused = |token| {
        let error = failure(&pair, Some(token));
        assert!(error.to_string().contains("is not set aside with the token"), "{error}");
    };
    assert_refused("none");
    let first = pair.set_aside();
    assert_refused("another");
    rig.store().put_back("a").unwrap();
    assert_refused(&first);
    assert_ne!(pair.set_aside(), first);
    assert_refused(&first);
}

#[test]
#[ignore = "needs root"]
fn a_copy_that_is_filled_or_committed_is_never_written() {
    let rig = Rig::on(EXT4, 64);
    let pair = Pair::plain(&rig);
    pair.sh("echo 1 >f");
    rig.store().mark_filled(&pair.target, "token").unwrap();
    assert!(matches!(failure(&pair, None), Error::WrongState { .. }));
    rig.store().commit(&pair.target).unwrap();
    assert!(matches!(failure(&pair, None), Error::WrongState { .. }));
    assert_eq!(names_in(&rig.publish(&pair.target)), [""; 0]);
}

#[test]
#[ignore = "needs root"]
fn a_missing_source_is_not_an_empty_tree() {
    let rig = Rig::on(EXT4, 64);
    let pair = Pair::plain(&rig);
    pair.sh("echo 1 >f");
    pair.round();
    rig.sh("mv a_shop_data away");
    assert!(failure(&pair, None).to_string().contains("the data of volume a is not at"));

    // A container runtime makes an empty directory where a hostPath is missing.
    rig.sh("mv away a_shop_data");
    let token = pair.set_aside();
    rig.sh("mv .localpool/volumes/a.old away; mkdir a_shop_data");
    assert!(failure(&pair, Some(&token)).to_string().contains("the data of volume a is not at"));
    assert_eq!(names_in(&pair.incoming()), ["f"]);
}

#[test]
#[ignore = "needs root"]
fn a_file_that_vanishes_fails_only_the_last_round() {
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    pair.sh(&format!("{FOR_RSYNC}; echo 1 >z"));
    let vanish = |_: &Progress| drop(pair.sh("rm z"));
    assert_eq!(during_a_round(&pair, MIB, vanish).unwrap(), Ending::Finished);
    assert_eq!(names_in(&pair.incoming()), ["aa", "ab", "ac"]);

    pair.sh("for f in a?; do mv $f b$f; done; echo 1 >z");
    let error = last_round_spoilt_by(&pair, "rm .localpool/volumes/a.old/z");
    assert!(error.to_string().contains("vanished"), "{error}");
}

#[test]
#[ignore = "needs root"]
fn a_last_round_fails_if_the_trees_differ_in_the_end() {
    let damages = [
        ("rm d/f", "the copy of \"/d\" has another modification time"),
        ("echo 2 >>d/f", "the copy of \"/d/f\" has another size"),
        ("rm e", "the copy lacks \"/e\""),
        ("touch extra", "only the copy has \"/extra\""),
    ];
    let rigs = damages.map(|_| Rig::on(EXT4, 128));
    let pairs = rigs.each_ref().map(Pair::plain);
    pairs.iter().for_each(|pair| drop(pair.sh("mkdir d; echo 1 >d/f; touch e")));
    let_age();
    for (pair, (damage, says)) in pairs.iter().zip(damages) {
        // From then on, rsync is not asked about these files.
        eventually("a round reads no file", || (pair.round() < 400).then_some(()));
        pair.sh(FOR_RSYNC);
        let error =
            last_round_spoilt_by(pair, &format!("cd .localpool/volumes/a.copy.part; {damage}"));
        assert!(error.to_string().contains(says), "{error}");
    }
}

/// The last round has no bandwidth limit, so this holds up its bytes while `script` runs in the path.
fn last_round_spoilt_by(pair: &Pair<'_>, script: &str) -> Error {
    let round = Round { last: Some(pair.set_aside()), ..Round::default() };
    let (source, inlet) = UnixStream::pair().unwrap();
    let (outlet, target) = UnixStream::pair().unwrap();
    let relay = |mut from: &UnixStream, mut to: &UnixStream| {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Both)
    };
    thread::scope(|scope| {
        scope.spawn(|| pair.from.store().send(&pair.source, None, source, &Progress::default()));
        scope.spawn(|| relay(&outlet, &inlet));
        scope.spawn(|| {
            io::copy(&mut (&inlet).take(MIB), &mut &outlet).unwrap();
            pair.to.sh(script);
            relay(&inlet, &outlet)
        });
        pair.to.store().receive(&pair.target, target, &round, &Progress::default()).unwrap_err()
    })
}

#[test]
#[ignore = "needs root"]
fn files_that_do_not_fit_are_refused_before_any_is_copied() {
    let (from, to) = (Rig::on(EXT4, 128), Rig::btrfs_with_quotas(256));
    for (name, backend) in [("a", Backend::Btrfs), ("b", EXT4_IMAGE)] {
        let pair = Pair::new(name, (&from, Backend::Directory, 1), (&to, backend, 16));
        pair.sh("head -c 20M /dev/urandom >f");
        let error = failure(&pair, None);
        assert!(matches!(error, Error::DoesNotFit { .. }), "{error}");
        assert!(error.to_string().contains("need 20971520 bytes"), "{error}");
        assert!(pair.round.meter.received() < 1000);

        let _ = to.store().grow(&pair.target, 48 * MIB).unwrap();
        pair.switch_and_compare();
    }
}

#[test]
#[ignore = "needs root"]
fn a_target_that_fills_up_during_a_round_does_not_fit() {
    for script in [FOR_RSYNC, FOR_PATCHING] {
        let (from, to) = (Rig::on(EXT4, 128), Rig::on(EXT4, 64));
        let pair = Pair::new("a", (&from, Backend::Directory, 64), (&to, Backend::Directory, 64));
        pair.sh(script);
        let error =
            during_a_round(&pair, MIB, |_| drop(to.sh("fallocate -l 35M other"))).unwrap_err();
        assert!(matches!(error, Error::DoesNotFit { .. }), "{error}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_last_round_fits_a_nearly_full_target() {
    let (from, to) = (Rig::on(EXT4, 128), Rig::btrfs_with_quotas(256));
    for (name, backend, size) in [("a", Backend::Btrfs, 24), ("b", EXT4_IMAGE, 32)] {
        let pair = Pair::new(name, (&from, Backend::Directory, 1), (&to, backend, size));
        pair.sh("head -c 10M /dev/urandom >y; head -c 11M /dev/urandom >z");
        pair.round();
        pair.sh("mv z a; head -c 9M /dev/urandom >b; truncate -s 1M y");
        pair.switch_and_compare();
    }
}

#[test]
#[ignore = "needs root"]
fn what_the_target_cannot_keep_is_named() {
    let (from, to) = (Rig::on(XFS, 320), Rig::on(EXT4, 64));
    let pair = Pair::new("a", (&from, Backend::Directory, 1), (&to, Backend::Directory, 1));
    let assert_names = |wanted: &str| match failure(&pair, None) {
        Error::CannotKeep { file, .. } => assert!(file.starts_with(wanted), "{file:?}"),
        other => panic!("{other}"),
    };
    pair.sh("mkdir d; touch d/f");
    let flags = rustix::fs::XattrFlags::empty();
    rustix::fs::setxattr(pair.mounted.join("d/f"), "user.large", &[7; 30_000], flags).unwrap();
    assert_names("/d/f");

    pair.sh("rm d/f");
    from.sh("mount -t tmpfs inner a_shop_data/d");
    assert_names("/d");

    from.sh("umount a_shop_data/d");
    pair.sh("mkdir -p deep/$(for i in $(seq 17); do printf '%0240d/' 0; done)");
    assert_names("/deep");
}

#[test]
#[ignore = "needs root"]
fn a_cancelled_round_stops_and_the_next_one_resumes() {
    for script in [FOR_RSYNC, FOR_PATCHING] {
        let rig = Rig::on(EXT4, 128);
        let pair = Pair::plain(&rig);
        pair.sh(&format!("for i in $(seq 20); do head -c 200K /dev/urandom >$i; done; {script}"));

        assert_eq!(during_a_round(&pair, 26 * MIB, Progress::cancel).unwrap(), Ending::Cancelled);

        assert_eq!(super::confinement::rsyncs_of(&pair), [""; 0]);
        let rest = pair.round();
        assert!((MIB..12 * MIB).contains(&rest), "{rest} bytes were sent again");
        pair.switch_and_compare();
    }
}

#[test]
#[ignore = "needs root"]
fn the_bandwidth_holds_and_waiting_for_it_is_not_a_hung_disk() {
    let rig = Rig::on(EXT4, 64);
    let (pair, watchdog) = (Pair::plain(&rig), Watchdog::default());
    pair.sh("head -c 4M /dev/urandom >f");
    pair.round.meter.set_bandwidth(Some(2 * MIB));
    let (began, mut longest) = (Instant::now(), Duration::ZERO);
    thread::scope(|scope| {
        let (store, progress) = (rig.store(), Progress::default());
        let (pair, watchdog) = (&pair, &watchdog);
        let round = scope.spawn(move || {
            watchdog.watch(|| {
                store.receive_local(&pair.target, &store, "a", None, &pair.round, &progress)
            })
        });
        eventually("the round ended", || {
            longest = longest.max(watchdog.longest_wait());
            round.is_finished().then_some(())
        });
        assert_eq!(round.join().unwrap().unwrap(), Ending::Finished);
    });
    assert!(began.elapsed() > Duration::from_millis(1800), "{:?}", began.elapsed());
    assert!(longest < Duration::from_secs(1), "{longest:?}");

    // At this rate, the last round would never end.
    pair.round.meter.set_bandwidth(Some(1));
    pair.sh("head -c 4M /dev/urandom >f");
    pair.switch_and_compare();
}

#[test]
#[ignore = "needs root"]
fn a_peer_that_sends_nonsense_or_an_empty_list_changes_nothing() {
    let rig = Rig::on(EXT4, 64);
    let pair = Pair::plain(&rig);
    pair.sh("echo 1 >f");
    pair.round();
    let done = b"\x01\0\0\0\x06\"Done\"";
    let outside = [&b"\x02\0\0\0\x4b"[..], &[0; 69], b"\x04\0../x", done].concat();
    for bytes in [&b"HTTP/1.1 400 Bad Request\r\n"[..], done, &outside] {
        let (mut peer, ours) = UnixStream::pair().unwrap();
        peer.write_all(bytes).unwrap();
        rig.store().receive(&pair.target, ours, &pair.round, &Progress::default()).unwrap_err();
        assert_eq!(fs::read(pair.incoming().join("f")).unwrap(), b"1\n");
    }
}
