//! Faults that meet a move at just the wrong moment.

use localpool_api::{
    MovePhase::{Copying, Switching},
    MoveStage,
    Reason::*,
};
use localpool_plan::{agent::Stored, model::Kind};
use serde_json::json;

use super::scene::{moving_until, running};
use crate::model::{Api, Cluster, Command, Exit, node::Sickness};

/// The controller has sent the commit, which arrives in 30 s, and is then kept from sending another.
fn with_commit_on_its_way() -> Cluster {
    let mut cluster = moving_until(|api| {
        api.has_finished_last_round() && api.pod("a").is_some_and(|pod| pod.node.is_some())
    });
    cluster.restart_operator();
    cluster.hold_up_next_write(30);
    cluster.wait(0);
    assert!(cluster.api.is_in(MoveStage::Switching));
    cluster
}

#[test]
fn the_target_stays_complete_though_the_source_goes_away_before_the_commit_arrives() {
    let mut cluster = with_commit_on_its_way();
    cluster.nodes[0].disk_is_away = true;
    cluster.wait(40);
    cluster.assert_ends_on("node2");
}

#[test]
fn the_target_stays_complete_though_its_pool_volume_is_deleted_before_the_commit_arrives() {
    let mut cluster = with_commit_on_its_way();
    let target = cluster.api.target_copy().unwrap().meta.target();
    cluster.nodes[0].disk_is_away = true;
    cluster.api.delete(&target).unwrap();
    cluster.wait(40);
    cluster.assert_ends_on("node2");
}

#[test]
fn a_claim_that_is_deleted_while_its_source_is_set_aside_on_a_dark_node_is_erased_later() {
    let mut cluster = moving_until(Api::has_set_aside);
    cluster.power_off(&"node1".into());
    cluster.undeploy("a");
    cluster.api.remove(Kind::Claim, "a0");
    cluster.wait(10);
    cluster.settle();
    cluster.assert_at_rest(false);
    assert_eq!((cluster.kept().concat(), cluster.api.truth.pvs().count()), (vec![], 0));
}

#[test]
fn an_old_copy_on_a_dark_node_is_erased_though_its_moves_record_arrives_again() {
    let mut cluster = moving_until(|api| api.is_in(MoveStage::Copying));
    let record = cluster.api.truth.pool_moves().next().unwrap().meta.target();
    let late = cluster.api.get(&record).unwrap().clone();
    assert!(cluster.reaches(|api| api.is_in(MoveStage::Committed)));
    cluster.power_off(&"node1".into());
    cluster.wait(10);
    cluster.undeploy("a");
    cluster.api.remove(Kind::Claim, "a0");
    cluster.wait(10);

    cluster.api.create(Kind::PoolMove, late).unwrap();
    cluster.wait(10);

    cluster.settle();
    cluster.assert_at_rest(false);
    assert_eq!(cluster.kept().concat(), []);
}

#[test]
fn a_source_whose_node_is_deleted_during_a_cancel_serves_again_when_that_rejoins() {
    let mut cluster = moving_until(Api::has_set_aside);
    cluster.power_off(&"node1".into());
    cluster.wait(1);
    cluster.api.remove(Kind::Move, "m");
    cluster.api.remove(Kind::Node, "node1");
    cluster.wait(30);
    assert_eq!(cluster.api.truth.pool_moves().count(), 0);
    cluster.assert_ends_on("node1");
}

#[test]
fn a_source_is_put_back_though_its_move_was_tried_again_and_deleted_while_it_was_away() {
    let mut cluster = moving_until(Api::has_set_aside);
    cluster.power_off(&"node1".into());
    cluster.api.remove(Kind::Node, "node1");
    assert!(cluster.reaches(|api| api.is_in(MoveStage::Copying)));
    cluster.wait(1);
    cluster.api.remove(Kind::Move, "m");
    cluster.wait(30);
    cluster.assert_ends_on("node1");
}

#[test]
fn no_pod_is_stopped_while_the_source_could_not_be_set_aside() {
    let mut cluster = running();
    cluster.nodes[0].sickness = Some(Sickness::ReadOnly);
    cluster.api.move_a0(json!({}));
    cluster.wait(60);
    assert_eq!(cluster.api.progress("m"), Some((Copying, DiskReadOnly)));
    assert_eq!(cluster.api.evictions(), 0);
    cluster.assert_ends_on("node2");
}

#[test]
fn agents_that_cannot_reach_each_other_are_reported_and_stop_no_pod() {
    let mut cluster = running();
    cluster.is_partitioned = true;
    cluster.api.move_a0(json!({}));
    cluster.wait(60);
    assert_eq!(cluster.api.progress("m"), Some((Copying, PeerUnreachable)));
    assert_eq!(cluster.api.evictions(), 0);
    cluster.assert_ends_on("node2");
}

#[test]
fn a_mount_that_outlives_its_pod_holds_the_last_round_up() {
    let mut cluster = running();
    cluster.nodes[0].disk.values_mut().for_each(|it| it.mounts.extend(["backup".into()]));
    cluster.api.move_a0(json!({}));
    cluster.wait(60);
    assert_eq!(cluster.api.progress("m"), Some((Switching, StillMounted)));
    cluster.nodes[0].disk.values_mut().for_each(|it| it.mounts.clear());
    cluster.assert_ends_on("node2");
}

#[test]
fn rounds_that_follow_a_writer_outside_the_pods_do_not_put_the_deadline_off() {
    let mut cluster = running();
    cluster.nodes[0].disk.values_mut().for_each(|it| it.mounts.extend(["backup".into()]));
    cluster.api.move_a0(json!({}));
    cluster.wait(60);
    let is_cancelled = (1..=12).any(|minute| {
        let target = cluster.api.target_copy().unwrap().meta.target();
        let more = json!({"status": {"fill": {"received": format!("{minute}Gi")}}});
        cluster.api.overwrite(&target, &more);
        cluster.wait(60);
        cluster.api.truth.pool_moves().any(|it| it.spec.cancels > 0)
    });
    assert!(is_cancelled);
}

#[test]
fn a_target_is_kept_and_named_when_the_node_of_its_source_is_deleted() {
    let mut cluster = running();
    cluster.api.move_a0(json!({"restartPods": "Never"}));
    cluster.settle();
    cluster.power_off(&"node1".into());
    cluster.api.remove(Kind::Node, "node1");
    cluster.wait(3600);

    assert_eq!(cluster.api.progress("m"), Some((Copying, NodeDeleted)));
    let target = cluster.api.target_copy().unwrap();
    let message = &cluster.api.volume_move("m").status.message;
    assert!(message.contains(&format!("{}.part", target.name)), "{message}");
    assert_eq!(cluster.kept()[1], [Stored::Filling]);
}

#[test]
fn a_move_whose_target_dies_after_the_commit_names_the_way_back() {
    let mut cluster = moving_until(|api| api.is_in(MoveStage::Committed));
    let volume = cluster.api.pv_of("a0").name.clone();
    cluster.power_off(&"node2".into());
    cluster.wait(60);
    assert_eq!(cluster.api.progress("m"), Some((Switching, NodeNotReady)));
    let message = &cluster.api.volume_move("m").status.message;
    assert!(message.starts_with("committed, but node2"), "{message}");
    assert!(message.contains(&format!("restore {volume} --from node1:/mnt/disk`")), "{message}");
}

/// The target is complete and dark, and the source has taken writes since.
fn with_outdated_target() -> Cluster {
    let mut cluster = moving_until(Api::has_finished_last_round);
    cluster.power_off(&"node2".into());
    cluster.sync_node(&"node2".into());
    assert!(cluster.reaches(|api| api.is_in(MoveStage::Copying)));
    // Its kubelet cannot say that the replacement has gone.
    cluster.api.force(&Api::target(Kind::Pod, "a"));
    assert!(cluster.reaches(|api| api.runs_on("a") == Some("node1")));
    cluster.pods_write();
    cluster
}

#[test]
fn a_complete_target_that_missed_its_cancel_is_filled_again_before_it_serves() {
    with_outdated_target().assert_ends_on("node2");
}

#[test]
fn restore_chooses_the_source_over_a_complete_target_that_missed_its_cancel() {
    let mut cluster = with_outdated_target();
    let volume = cluster.api.pv_of("a0").name.clone();
    cluster.force_away_pv(&volume);
    cluster.wait(5);
    cluster.power_on(&"node2".into());
    assert_eq!(cluster.run(&Command::Restore(volume, "a0".into())), Exit::Done);
    cluster.api.remove(Kind::Pod, "a");
    cluster.assert_ends_on("node1");
}

#[test]
fn a_source_on_a_dark_node_goes_to_the_trash_though_its_volume_is_deleted_meanwhile() {
    let mut cluster = moving_until(|api| api.is_in(MoveStage::Committed));
    cluster.power_off(&"node1".into());
    cluster.wait(5);
    cluster.undeploy("a");
    cluster.api.remove(Kind::Claim, "a0");
    cluster.wait(5);
    assert_eq!(cluster.api.truth.pvs().count(), 0);
    cluster.settle();
    cluster.assert_at_rest(false);
    assert_eq!(cluster.kept().concat(), []);
}
