//! Copies from and to images.

use std::{fs, os::unix::fs::FileExt};

use localpool_disk::{Backend, Ending, Error, Progress};

use super::{failures::during_a_round, pair::*};
use crate::rig::*;

#[test]
#[ignore = "needs root"]
fn a_block_volume_is_copied_with_its_cache_and_only_changed_chunks_are_sent_again() {
    let rig = Rig::on(XFS, 512);
    let pair = Pair::new("a", (&rig, BLOCK, 80), (&rig, BLOCK, 96));
    let device = fs::File::options().write(true).open(&pair.mounted).unwrap();
    device.write_all_at(&vec![7; 6 * MIB as usize], 30 * MIB).unwrap();

    assert!((6 * MIB..7 * MIB).contains(&pair.round()));
    device.write_all_at(b"changed", 33 * MIB + 5).unwrap();
    device.write_all_at(&vec![0; MIB as usize], 31 * MIB).unwrap();
    assert!(pair.round() < MIB / 4);
    device.write_all_at(b"end", 80 * MIB - 3).unwrap();
    let mut expected = fs::read(&pair.mounted).unwrap();
    drop(device);
    let moved = pair.switch();

    expected.resize(96 * MIB as usize, 0);
    assert!(fs::read(moved).unwrap() == expected);
    assert!(allocated(&rig.at("a.copy_shop_data")) >= 96 * MIB);
    pair.erase();
    rig.assert_nothing_is_left();
}

#[test]
#[ignore = "needs root"]
fn an_image_that_was_cut_short_is_not_copied() {
    let rig = Rig::on(EXT4, 256);
    for (name, backend) in [("a", BLOCK), ("b", EXT4_IMAGE)] {
        let pair = Pair::new(name, (&rig, backend, 32), (&rig, backend, 32));
        pair.round();
        let token = pair.set_aside();
        rig.sh(&format!("truncate -s 8M .localpool/volumes/{name}.old"));

        for last in [None, Some(token.as_str())] {
            let error = pair.try_round(last, &Progress::default()).unwrap_err().to_string();
            assert!(error.contains("cut short, to 8388608 of its 33554432 bytes"), "{error}");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_block_volume_fits_neither_a_smaller_one_nor_a_filesystem() {
    let rig = Rig::on(EXT4, 64);
    let smaller = Pair::new("a", (&rig, BLOCK, 2), (&rig, BLOCK, 1));
    let error = smaller.try_round(None, &Progress::default()).unwrap_err();
    assert!(matches!(error, Error::DoesNotFit { .. }), "{error}");

    let other = Pair::new("b", (&rig, BLOCK, 2), (&rig, Backend::Directory, 8));
    let error = other.try_round(None, &Progress::default()).unwrap_err();
    assert!(matches!(error, Error::CannotKeep { .. }), "{error}");
    ["a", "b"].into_iter().for_each(|name| rig.unpublish(name));
}

#[test]
#[ignore = "needs root"]
fn an_image_is_attached_once_and_its_copy_stays_preallocated() {
    let rig = Rig::on(XFS, 1024);
    let pair = Pair::new("a", (&rig, XFS_IMAGE, 300), (&rig, EXT4_IMAGE, 64));
    pair.sh("head -c 30M /dev/urandom >f");
    rig.unpublish("a");
    let pod_comes_and_goes = |_: &_| {
        sh(&rig.publish("a"), "echo 1 >g");
        assert_eq!(rig.loop_devices().len(), 2);
        rig.unpublish("a");
        let refusal = rig.store().set_aside("a", 0.into());
        assert!(matches!(refusal, Err(Error::InUse { .. })), "{refusal:?}");
    };
    assert_eq!(during_a_round(&pair, MIB, pod_comes_and_goes).unwrap(), Ending::Finished);
    rig.await_detached();

    sh(&rig.publish("a"), "rm f");
    rig.sh("fallocate -p -o 60M -l 1M .localpool/volumes/a.copy.part");
    pair.round();
    assert!(allocated(&pair.incoming()) >= 64 * MIB);
    assert_eq!(names_in(&pair.switch_and_compare()), ["g"]);
    pair.erase();
    rig.assert_nothing_is_left();
}

#[test]
#[ignore = "needs root"]
fn what_a_pod_left_in_a_block_devices_cache_is_written_before_the_device_is_detached() {
    let rig = Rig::on(EXT4, 64);
    rig.store().create(volume("a", BLOCK, MIB)).unwrap();
    let device = rig.publish("a");
    // While something else has the device open, the pod's close writes nothing back.
    let number = rustix::fs::minor(rustix::fs::stat(&device).unwrap().st_rdev);
    let _other = fs::File::open(format!("/dev/loop{number}")).unwrap();
    fs::File::options().write(true).open(&device).unwrap().write_all_at(b"late", 0).unwrap();

    rig.unpublish("a");

    assert!(fs::read(rig.at("a_shop_data")).unwrap().starts_with(b"late"));
}
