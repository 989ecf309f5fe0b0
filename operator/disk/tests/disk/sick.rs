//! Disks that have failed, are read-only or are not mounted.

use localpool_disk::{Backend, Error, Host, ImageFormat};

use crate::rig::*;

#[test]
#[ignore = "needs root"]
fn every_kind_of_volume_is_unmounted_from_a_disk_that_has_shut_down() {
    let rig = Rig::on(XFS, 400);
    let images = [ImageFormat::Ext4, ImageFormat::Block].map(Backend::Image);
    let volumes = [("directory", Backend::Directory), ("ext4", images[0]), ("block", images[1])];
    for (name, backend) in volumes {
        rig.store().create(volume(name, backend, 16 * MIB)).unwrap();
        write_data(&rig.publish(name));
    }
    let store = rig.store();
    // An image of the same name on a healthy disk is not taken for the failed one.
    let healthy = Rig::on(EXT4, 64);
    healthy.store().create(volume("ext4", images[0], 16 * MIB)).unwrap();

    rig.sh("mountpoint -q .; xfs_io -x -c shutdown .");

    assert!(matches!(store.check_writable(), Err(Error::Io { .. })));
    write_data(&healthy.publish("ext4"));
    healthy.unpublish("ext4");
    volumes.iter().for_each(|(name, _)| rig.unpublish(name));
    assert_eq!(names_in(&rig.host.local_path(KUBELET).unwrap()), ["plugins"]);
    rig.await_detached();
}

#[test]
#[ignore = "needs root"]
fn a_path_that_cannot_take_a_volume_fails_the_small_write_and_a_full_one_does_not() {
    let rig = Rig::on(Filesystem("mkfs.ext4 -q -m 0 -N 64", "mount -o loop"), 32);
    let check = || rig.store().check_writable();

    rig.sh("mount -o remount,ro .");
    assert!(matches!(check(), Err(Error::ReadOnly { .. })));
    rig.sh("mount -o remount,rw .; chattr +i .");
    assert!(matches!(check(), Err(Error::Io { .. })));
    rig.sh("chattr -i .; mkdir many; seq 99 | xargs -I{} touch many/{} 2>/dev/null || true");
    assert!(check().unwrap_err().to_string().contains("no inode is free"));
    rig.sh("rm -r many");
    fill(&rig.at(""), "big");
    check().unwrap();
}

#[test]
#[ignore = "needs root"]
fn a_required_mount_is_missing_on_kubelets_filesystem_too() {
    let rig = Rig::plain();
    sh(
        rig.root.path(),
        "mkdir var; mount -t tmpfs none var; mkdir -p var/lib/kubelet var/mnt/disk",
    );
    let host = Host::new(rig.root.path(), "/var/lib/kubelet");

    let refusal = host.stamp("/var/mnt/disk", true);

    assert!(matches!(refusal, Err(Error::NotMounted { .. })), "{refusal:?}");
    sh(rig.root.path(), "mount -t tmpfs none var/mnt/disk");
    host.stamp("/var/mnt/disk", true).unwrap();
}
