//! What only an Image has: a loop device, and a filesystem that may have to grow unmounted.

use std::{cell::RefCell, fs, path::PathBuf, thread, time::Duration};

use localpool_disk::{Backend, Checkup, Damage, Growth, ImageFormat, PublishOptions, step};

use crate::rig::*;

#[test]
#[ignore = "needs root"]
fn an_image_is_preallocated_and_has_one_direct_device_however_often_it_is_mounted() {
    let rig = Rig::on(EXT4, 512);
    let store = rig.store();
    let record = store.create(volume("a", Backend::Image(ImageFormat::Xfs), 1)).unwrap();
    assert_eq!(record.size, 300 * MIB);

    rig.publish("a");
    store.publish("a", Rig::target("second"), &Default::default()).unwrap();

    assert_eq!(rig.loop_devices().len(), 1);
    assert_eq!(store.has_direct_io("a").unwrap(), Some(true));
    assert_eq!(store.allows_discard("a").unwrap(), Some(false));
    assert!(store.occupied("a").unwrap() >= Some(record.size));
    ["a", "second"].into_iter().for_each(|name| rig.unpublish(name));
    rig.await_detached();
}

#[test]
#[ignore = "needs root"]
fn discarding_waits_for_whoever_has_the_device_open_for_a_moment() {
    thread_local!(static PATH: RefCell<PathBuf> = RefCell::default());
    let rig = Rig::on(EXT4, 128);
    rig.store().create(volume("a", Backend::Image(ImageFormat::Ext4), 16 * MIB)).unwrap();
    PATH.set(rig.at(""));
    // As udev does, or a child process before its exec.
    step::observe(Some(|effect| {
        if effect == "attach" {
            let device = PATH.with_borrow(|path| sh(path, "losetup -nO NAME -j a_shop_data"));
            let held = fs::File::open(device.trim()).unwrap();
            thread::spawn(move || {
                thread::sleep(Duration::from_millis(200));
                drop(held);
            });
        }
    }));

    rig.store().discard("a").unwrap();

    step::observe(None);
    rig.assert_nothing_is_left();
}

fn ext4_with_data() -> Rig {
    let rig = Rig::on(EXT4, 128);
    rig.store().create(volume("a", Backend::Image(ImageFormat::Ext4), 16 * MIB)).unwrap();
    write_data(&rig.publish("a"));
    rig
}

#[test]
#[ignore = "needs root"]
fn a_filesystem_that_is_in_no_mount_table_and_still_in_use_is_not_resized() {
    let rig = ext4_with_data();
    let mounted = rig.publish("a");
    let user = fs::File::open(&mounted).unwrap();
    rustix::mount::unmount(&mounted, rustix::mount::UnmountFlags::DETACH).unwrap();

    assert_eq!(rig.store().grow("a", 32 * MIB).unwrap(), Growth::NeedsUnmount);

    drop(user);
    assert_eq!(rig.store().grow("a", 32 * MIB).unwrap(), Growth::Done);
    assert_data(&rig.publish("a"));
    rig.unpublish("a");
}

#[test]
#[ignore = "needs root"]
fn what_an_interrupted_resize_left_is_repaired_before_it_is_mounted() {
    let rig = ext4_with_data();
    rig.unpublish("a");
    rig.await_detached();
    rig.sh(
        "debugfs -w -R 'freeb 1000 3000' a_shop_data; debugfs -w -R 'freei data/data' a_shop_data",
    );
    rig.sh(r#"sed -i '1a "needsRepair": true,' .localpool/volumes/a.json"#);
    let is_sound = || rig.sh("e2fsck -fn a_shop_data >&2 && echo yes || true").contains("yes");
    assert!(!is_sound());

    assert_data(&rig.publish("a"));

    rig.unpublish("a");
    rig.await_detached();
    assert!(is_sound() && !rig.store().record("a").unwrap().unwrap().needs_repair);
}

#[test]
#[ignore = "needs root"]
fn a_checkup_finds_each_kind_of_damage_and_none_in_a_sound_image() {
    let rig = ext4_with_data();
    let store = rig.store();
    let damage = || store.check_up("a").unwrap().damage;
    rig.unpublish("a");
    rig.await_detached();
    assert_eq!(store.check_up("a").unwrap(), Checkup { usage: None, damage: None, quota_id: None });

    let options = PublishOptions { read_only: true, mount_flags: vec!["errors=remount-ro".into()] };
    store.publish("a", Rig::target("a"), &options).unwrap();
    assert_eq!(damage(), None);
    assert_eq!(store.check_up("a").unwrap().usage, store.usage("a").unwrap());
    rig.sh(
        "echo test >/sys/fs/ext4/$(basename $(losetup -nO NAME -j a_shop_data))/trigger_fs_error",
    );
    assert_eq!(damage(), Some(Damage::Stopped));
    rig.unpublish("a");
    rig.await_detached();

    rig.sh("dd if=/dev/zero of=a_shop_data bs=4k count=1 conv=notrunc");
    assert_eq!(damage(), Some(Damage::NoSuperblock));
    rig.sh("truncate -s 1M a_shop_data");
    assert_eq!(damage(), Some(Damage::Truncated(MIB)));
}

#[test]
#[ignore = "needs root"]
fn the_kernel_says_which_mount_options_it_would_refuse() {
    let mount_flags = vec!["noatime,noatiem".into(), "logbufs=8".into(), "discard".into()];
    let options = PublishOptions { read_only: false, mount_flags };
    let accepted = |backend| options.accepted_and_refused(backend).0;
    assert_eq!(accepted(Backend::Image(ImageFormat::Xfs)), ["noatime", "logbufs=8"]);
    assert_eq!(accepted(Backend::Image(ImageFormat::Ext4)), ["noatime"]);
    assert_eq!(accepted(Backend::Directory), ["noatime"]);
}
