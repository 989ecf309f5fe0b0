//! Which moves run at the same time.

use localpool_api::{
    MovePhase::{Copying, Done, Waiting},
    MoveStage,
    Reason::*,
};
use localpool_plan::model::Kind;
use serde_json::json;

use super::scene::{moving_until, running};
use crate::{
    model::{Api, Cluster},
    objects,
};

/// Asks for a move of each claim, under its name. None gets past Copying.
fn begin_moves(cluster: &mut Cluster, claims: &[&str]) -> usize {
    cluster.settle();
    cluster.is_partitioned = true;
    claims.iter().for_each(|claim| cluster.api.ask_move(claim, json!({"claims": [claim]})));
    cluster.wait(10);
    cluster.api.truth.pool_moves().count()
}

fn assert_all_finish(mut cluster: Cluster) {
    cluster.settle();
    cluster.assert_at_rest(false);
    assert!(cluster.api.truth.volume_moves().all(|it| it.phase() == Done));
}

fn with_stateful_set() -> Cluster {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.run_stateful_set(2);
    cluster
}

#[test]
fn two_moves_run_on_a_node_at_a_time() {
    let mut cluster = running();
    cluster.deploy("b", &[1]);
    cluster.deploy("c", &[1]);
    assert_eq!(begin_moves(&mut cluster, &["a0", "b0", "c0"]), 2);
    assert_eq!(cluster.api.progress("c0"), Some((Waiting, WaitingForTurn)));
    assert_all_finish(cluster);
}

#[test]
fn one_move_runs_for_a_workload_at_a_time() {
    let mut cluster = with_stateful_set();
    assert_eq!(begin_moves(&mut cluster, &["data-db-0", "data-db-1"]), 1);
    assert_eq!(cluster.api.progress("data-db-1"), Some((Waiting, WaitingForTurn)));
    assert_all_finish(cluster);
}

#[test]
fn a_second_move_of_a_claim_waits_for_the_first() {
    let mut cluster = running();
    assert_eq!(begin_moves(&mut cluster, &["a0"]), 1);
    cluster.api.move_a0(json!({"node": "node1"}));
    cluster.wait(1);
    assert_eq!(cluster.api.progress("m"), Some((Waiting, WaitingForTurn)));
    cluster.assert_ends_on("node1");
    assert_eq!(cluster.api.evictions(), 2);
}

#[test]
fn a_second_record_for_one_volume_leaves_the_first_ones_copies_alone() {
    let mut cluster = moving_until(|api| api.is_in(MoveStage::Copying));
    let first = cluster.api.truth.pool_moves().next().unwrap().meta.target();
    let mut second = cluster.api.get(&first).unwrap().clone();
    assert!(cluster.reaches(Api::has_set_aside));
    let target = cluster.api.target_copy().unwrap().meta.uid.clone();

    // Its creation was held up, and the controller has begun another move meanwhile.
    cluster.api.ask_move("late", json!({"claims": ["a0"], "node": "node2"}));
    second["metadata"]["name"] = json!(cluster.api.volume_move("late").pool_move_name());
    second["spec"]["volumeMove"] = json!("late");
    cluster.api.create(Kind::PoolMove, second).unwrap();
    cluster.assert_ends_on("node2");
    assert_eq!(cluster.api.volume_of("a0").unwrap().meta.uid, target);
}

#[test]
fn no_pod_is_evicted_while_a_lower_ordinal_is_not_ready() {
    let mut cluster = with_stateful_set();
    cluster.settle();
    // It waits for a claim that does not exist.
    cluster.api.force(&Api::target(Kind::Pod, "db-0"));
    cluster.api.create(Kind::Pod, objects::pod_of("db", "db-0", &["missing".into()])).unwrap();
    cluster.api.ask_move("m", json!({"claims": ["data-db-1"]}));
    cluster.settle();
    assert_eq!(
        (cluster.api.progress("m"), cluster.api.evictions()),
        (Some((Copying, WaitingForPods)), 0)
    );
    cluster.api.remove(Kind::Pod, "db-0");
    assert_all_finish(cluster);
}
