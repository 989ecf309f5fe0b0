//! A snapshot that moves to another node while the cluster's objects lag, or are lost.

use localpool_plan::{
    agent::Stored,
    model::{Kind, Stage, VolumeCopy},
};
use serde_json::json;

use super::scene::*;
use crate::model::{Api, Cluster};

/// The snapshot `s` is about to leave node1, and its volume stays.
fn evacuating() -> Cluster {
    let mut cluster = with_snapshot();
    cluster.api.move_a0(json!({"restartPods": "Never"}));
    cluster.settle();
    cluster.api.evacuate("node1");
    cluster
}

fn new_copy(api: &Api) -> Option<&VolumeCopy> {
    api.truth.snapshot_copies().find(|it| it.name.epoch() > 0)
}

fn is_erasing_old_copy(api: &Api) -> bool {
    api.truth
        .snapshot_copies()
        .any(|it| it.stage() == Stage::Erasing && it.partly_erased().is_some())
}

#[track_caller]
fn assert_has_moved(cluster: &mut Cluster) {
    cluster.settle();
    assert_eq!(cluster.snapshots(), [vec![], vec![Stored::Snapshot]]);
    assert_eq!(cluster.api.truth.snapshot_copies().count(), 1);
    assert_eq!(cluster.api.content_for("s").status.ready_to_use, Some(true));
}

#[test]
fn the_new_copy_is_found_again_if_its_pool_volume_goes_while_the_old_one_is_erased() {
    let mut cluster = evacuating();
    assert!(cluster.reaches(is_erasing_old_copy));
    let pool_volume = new_copy(&cluster.api).unwrap().meta.target();
    cluster.api.force(&pool_volume);
    assert_has_moved(&mut cluster);
}

#[test]
fn the_new_copy_is_found_again_after_etcd_is_restored_to_before_the_move() {
    let mut cluster = with_snapshot();
    cluster.api.move_a0(json!({"restartPods": "Never"}));
    cluster.settle();
    let backup = cluster.api.backup();
    cluster.api.evacuate("node1");
    cluster.settle();
    cluster.restore_etcd(&backup);
    assert_has_moved(&mut cluster);
}

#[test]
fn a_second_request_to_move_it_that_arrives_late_is_dropped() {
    let mut cluster = evacuating();
    assert!(cluster.reaches(|api| new_copy(api).is_some()));
    let first = new_copy(&cluster.api).unwrap();
    let mut late = cluster.api.get(&first.meta.target()).unwrap().clone();
    let epoch = first.name.epoch();
    let name = first.name.to_string().replace(&epoch.to_string(), &(epoch - 1).to_string());
    late["metadata"]["name"] = json!(name);
    assert!(cluster.reaches(is_erasing_old_copy));
    // Erasing stops while the new copy's node is away, so the old copy looks like a source again.
    cluster.power_off(&"node2".into());
    cluster.sync_node(&"node2".into());
    cluster.wait(60);
    assert_eq!(cluster.api.truth.snapshot_copies().count(), 2);
    cluster.api.create(Kind::PoolVolume, late).unwrap();
    cluster.wait(10);
    assert_has_moved(&mut cluster);
}
