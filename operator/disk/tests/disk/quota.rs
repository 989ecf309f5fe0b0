//! The Quota backend, on a kernel that is sure to have project quotas.

use std::{collections::BTreeSet, thread};

use localpool_disk::Backend;

use crate::{
    conformance::conforms,
    damage::a_lost_record_is_rebuilt,
    guest::in_guest,
    rig::*,
    transfer::{
        pair::{EXT4_IMAGE, Pair},
        random::copies_random_trees,
    },
};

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

    copies_count_against_their_own_project(&rig);
}

fn copies_count_against_their_own_project(rig: &Rig) {
    let (quota, image) = ((rig, Backend::Quota, 32), (rig, EXT4_IMAGE, 48));
    let pairs =
        [Pair::new("a", quota, quota), Pair::new("b", image, quota), Pair::new("c", quota, image)];
    copies_random_trees(&pairs);
    for pair in &pairs[..2] {
        rig.sh("sync; df .");
        let inodes = rig.sh(&format!("find {}_shop_data -exec stat -c %i {{}} +", pair.target));
        let counted = rig.store().usage(&pair.target).unwrap().unwrap().used_inodes;
        assert_eq!(counted, Some(BTreeSet::from_iter(inodes.lines()).len() as u64));
    }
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
    in_guest(|| {
        works_on(
            Filesystem(XFS.0, "mount -t xfs -o loop,prjquota"),
            Filesystem(XFS.0, "mount -t xfs -o loop"),
        )
    });
}

#[test]
#[ignore = "needs QEMU and a kernel for it"]
fn on_ext4() {
    let make = "mkfs.ext4 -q -m 0 -I 256 -O project,quota";
    in_guest(|| {
        works_on(
            Filesystem(make, "mount -t ext4 -o loop,prjquota"),
            Filesystem(EXT4.0, "mount -t ext4 -o loop"),
        )
    });
}
