//! The Quota backend, on a kernel that is sure to have project quotas.

use std::{collections::BTreeSet, thread};

use localpool_disk::Backend;

use crate::{
    conformance::conforms,
    damage::a_lost_record_is_rebuilt,
    guest::in_guest,
    rig::*,
    transfer::{
        pair::{EXT4_IMAGE, Pair, eventually},
        random::copies_random_trees,
    },
};

const XFS_WITH_QUOTAS: Filesystem = Filesystem(XFS.0, "mount -t xfs -o loop,prjquota");
const EXT4_WITH_QUOTAS: Filesystem =
    Filesystem("mkfs.ext4 -q -m 0 -I 256 -O project,quota", "mount -t ext4 -o loop,prjquota");

fn works_on(filesystem: Filesystem, without_quotas: Filesystem) {
    let refusal = Rig::on(without_quotas, 320).store().supports(Backend::Quota).unwrap_err();
    assert!(refusal.to_string().contains("prjquota"), "{refusal}");
    let rig = Rig::on(filesystem, 320);
    conforms(&rig, Backend::Quota);
    a_lost_record_is_rebuilt(&rig, Backend::Quota);

    // An ID is free only with no limit and no use, so getting the same ones proves that none is left.
    let first = projects_of_volumes_made_at_once(&rig);
    assert_eq!(first, (500_000..500_016).collect());
    assert_eq!(projects_of_volumes_made_at_once(&rig), first);
}

fn projects_of_volumes_made_at_once(rig: &Rig) -> BTreeSet<u32> {
    let names: Vec<_> = (0..16).map(|index| format!("v{index}")).collect();
    let create = |name: &str| rig.store().create(volume(name, Backend::Quota, MIB)).unwrap();
    let projects = thread::scope(|scope| {
        let threads: Vec<_> = names.iter().map(|name| scope.spawn(|| create(name))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap().project_id.unwrap()).collect()
    });
    names.iter().for_each(|name| rig.store().erase(name).unwrap());
    // XFS frees inodes in the background, and waits for that when asked for its free space.
    rig.sh("sync; df .");
    projects
}

#[test]
#[ignore = "needs QEMU and a kernel for it"]
fn on_xfs() {
    in_guest(|| works_on(XFS_WITH_QUOTAS, Filesystem(XFS.0, "mount -t xfs -o loop")));
}

#[test]
#[ignore = "needs QEMU and a kernel for it"]
fn on_ext4() {
    in_guest(|| works_on(EXT4_WITH_QUOTAS, Filesystem(EXT4.0, "mount -t ext4 -o loop")));
}

#[test]
#[ignore = "needs QEMU and a kernel for it"]
fn is_copied_from_and_to_the_other_backends() {
    in_guest(|| {
        let (xfs, ext4) = (Rig::on(XFS_WITH_QUOTAS, 400), Rig::on(EXT4_WITH_QUOTAS, 320));
        let btrfs = Rig::on(Filesystem(BTRFS.0, "mount -t btrfs -o loop"), 256);
        btrfs.sh("btrfs quota enable .; btrfs quota rescan -w .");
        let (on_xfs, on_ext4) = ((&xfs, Backend::Quota, 48), (&ext4, Backend::Quota, 48));
        let (directory, subvolume) = ((&xfs, Backend::Directory, 48), (&btrfs, Backend::Btrfs, 48));
        let image = (&ext4, EXT4_IMAGE, 64);
        let pairs = [
            Pair::new("a", on_xfs, on_ext4),
            Pair::new("b", directory, on_xfs),
            Pair::new("c", subvolume, on_ext4),
            Pair::new("d", image, on_xfs),
            Pair::new("e", on_ext4, directory),
            Pair::new("f", on_xfs, subvolume),
            Pair::new("g", on_ext4, image),
        ];

        copies_random_trees(&pairs, 40);

        // Each file counts against the target's own project, and nothing else does.
        for Pair { to, target, .. } in &pairs[..4] {
            let inodes = to.sh(&format!("find {target}_shop_data -exec stat -c %i {{}} +"));
            let inodes = BTreeSet::from_iter(inodes.lines()).len() as u64;
            eventually("the project has the copy's inodes", || {
                to.sh("sync; df .");
                (to.store().usage(target).unwrap()?.used_inodes == Some(inodes)).then_some(())
            });
        }
    });
}
