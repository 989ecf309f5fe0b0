//! Paths with `evacuate`.

use localpool_api::Reason;
use localpool_plan::model::Kind;
use serde_json::{Value, json};

use super::scene::running;
use crate::model::{Api, EVACUATION};

fn status(api: &Api) -> &Value {
    &api.get(&Api::target(Kind::Config, EVACUATION)).unwrap()["status"]
}

#[test]
fn the_config_counts_what_is_left_until_all_has_moved() {
    let mut cluster = running();
    cluster.api.place("idle", 1, "node1");
    cluster.settle();
    cluster.is_partitioned = true;
    cluster.api.evacuate("node1");
    cluster.wait(10);
    assert_eq!(status(&cluster.api)["volumesLeft"], 2);

    cluster.assert_ends_on("node2");
    assert_eq!(status(&cluster.api)["volumesLeft"], 0);
    assert_eq!(cluster.api.truth.volume_moves().count(), 0);
}

#[test]
fn with_no_room_anywhere_nobody_is_evicted_and_the_config_says_what_is_lacking() {
    let mut cluster = running();
    cluster.api.place("big", 10, "node2");
    cluster.settle();
    cluster.api.evacuate("node1");
    cluster.settle();
    assert_eq!((cluster.api.evictions(), cluster.api.runs_on("a")), (0, Some("node1")));
    let waiting = cluster.api.truth.volume_moves().next().unwrap();
    assert_eq!(waiting.status.reason, Some(Reason::NoRoom));
    assert!(status(&cluster.api).to_string().contains("no node can take a0 (1Gi)"));

    cluster.api.cordon("node1");
    cluster.settle();
    assert!(status(&cluster.api).to_string().contains("node1 is cordoned"));
}

#[test]
fn unsetting_evacuate_withdraws_the_moves() {
    let mut cluster = running();
    cluster.is_partitioned = true;
    cluster.api.evacuate("node1");
    cluster.wait(10);
    assert_eq!(cluster.api.truth.pool_moves().count(), 1);
    cluster.api.remove(Kind::Config, EVACUATION);
    cluster.wait(10);
    cluster.assert_ends_on("node1");
    assert_eq!(cluster.api.evictions(), 0);
}

#[test]
fn a_drain_for_a_reboot_moves_nothing() {
    let mut cluster = running();
    cluster.api.edit(
        Kind::Pool,
        crate::objects::POOL,
        json!({"spec": {"recovery": {"stranded": "Move"}}}),
    );
    cluster.api.cordon("node1");
    cluster.api.remove(Kind::Pod, "a");
    cluster.settle();
    cluster.power_off(&"node1".into());
    cluster.wait(200);
    cluster.api.edit(Kind::Node, "node1", json!({"spec": {"unschedulable": false}}));
    cluster.wait(60);
    cluster.assert_ends_on("node1");
    assert_eq!(cluster.api.history(Kind::Move).count(), 0);
}
