//! What only an Image has: a loop device, and a filesystem that may have to grow unmounted.

use std::{cell::RefCell, fs, path::PathBuf, thread, time::Duration};

use localpool_disk::{Backend, Growth, ImageFormat, step};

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
