//! Two copies of one volume, on one path.

use localpool_api::{ClaimState::*, Reason::*};

use localpool_api::{Intent, PoolVolume, PoolVolumeSpec, VolumeRecord};
use localpool_plan::{
    model::{CopyName, Kind, Stage, VolumeCopy, VolumeName, World},
    rules::request::default_directory,
};
use serde_json::json;

use crate::{
    agent::with_data,
    model::{Api, Cluster},
    objects::POOL,
};

#[test]
fn a_copys_name_tells_its_volume() {
    let table = [
        ("pvc-1", "pvc-1"),
        ("pvc-1.localpool-copy-7", "pvc-1"),
        ("data.copy-1", "data.copy-1"),
        ("data.localpool-copy-of-monday", "data.localpool-copy-of-monday"),
    ];
    for (copy, volume) in table {
        assert_eq!(CopyName::from(copy).volume().as_str(), volume);
    }
}

#[test]
fn a_volumes_copies_are_told_from_those_of_volumes_with_like_names() {
    let spec = with_data().api.volume_of("a0").unwrap().spec.clone();
    let mut world = World::default();
    let own = ["data", "data.localpool-copy-1", "data.localpool-copy-2"];
    let others = ["dat", "data-2", "data.localpool-copy-1x", "data2.localpool-copy-1"];
    for name in own.into_iter().chain(others) {
        world.put(PoolVolume::new(name, spec.clone()));
    }
    let copies_of = |volume: &str| -> Vec<&str> {
        world.copies_of(&volume.into()).map(|copy| copy.name.as_str()).collect()
    };

    assert_eq!(copies_of("data"), own);
    assert_eq!(copies_of("data2"), ["data2.localpool-copy-1"]);
    assert!(copies_of("data.localpool-copy-1").is_empty());
}

/// Claim `a0` with data, and a second, empty copy of its volume beside the first.
fn with_second_copy() -> (Cluster, VolumeName, CopyName) {
    let mut cluster = with_data();
    let first = cluster.api.volume_of("a0").unwrap().clone();
    let name = CopyName::from(format!("{}.localpool-copy-1", first.name));
    let directory = default_directory(&name, &first.claim_key());
    let volume = VolumeRecord { directory, pv_uid: None, ..first.spec.volume };
    let spec = PoolVolumeSpec { volume, intent: Intent::Create, ..first.spec };
    cluster.api.create(Kind::PoolVolume, json!(PoolVolume::new(name.as_str(), spec))).unwrap();
    cluster.settle();
    (cluster, first.name.volume(), name)
}

#[test]
fn each_copy_takes_room_and_only_the_one_that_the_pv_names_serves_the_claim() {
    let (mut cluster, volume, second) = with_second_copy();
    let world = &cluster.api.truth;
    let stages: Vec<_> = world.copies_of(&volume).map(VolumeCopy::stage).collect();
    assert_eq!(stages, [Stage::InService, Stage::Created]);
    assert_eq!(cluster.nodes[0].disk.len(), 2);
    let status = world.pool(POOL).unwrap().status.as_ref().unwrap();
    assert_eq!((status.volumes, status.allocated.as_str()), (Some(1), "2Gi"));

    // The model checks that the pod starts on the claim's data.
    cluster.deploy("a", &[1]);
    cluster.settle();

    assert_eq!(cluster.api.runs_on("a"), Some("node1"));
    assert_eq!(cluster.api.state("a0"), (Healthy, InUse));
    assert_eq!(cluster.api.truth.copy(&second).unwrap().spec.volume.pv_uid, None);
}

#[test]
fn a_second_copy_is_discarded_without_harm_to_the_first() {
    let (mut cluster, volume, second) = with_second_copy();

    cluster.api.delete(&second.target()).unwrap();
    cluster.deploy("a", &[1]);
    cluster.settle();

    assert_eq!(cluster.nodes[0].disk.len(), 1);
    assert_eq!(cluster.api.truth.copies_of(&volume).count(), 1);
    assert_eq!(cluster.api.runs_on("a"), Some("node1"));
}

#[test]
fn both_copies_go_with_their_claim() {
    let (mut cluster, volume, _) = with_second_copy();

    cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
    cluster.settle();

    assert_eq!(cluster.api.truth.copies_of(&volume).count(), 0);
    assert!(cluster.nodes[0].disk.is_empty() && cluster.api.truth.pv(&volume).is_none());
}
