//! Switches that localpool calls off itself.

use std::time::Duration;

use localpool_api::{
    MovePhase::{Copying, Failed},
    MoveStage,
    Reason::*,
};
use localpool_plan::model::{Kind, after};
use serde_json::json;

use super::scene::{moving_until, running};
use crate::{model::Api, objects};

#[test]
fn a_budget_that_closes_midway_has_the_pv_pointed_back() {
    let mut cluster = moving_until(|api| api.truth.pvs().any(|pv| pv.uncommitted.is_some()));
    cluster.api.create(Kind::Budget, objects::budget("a", 1)).unwrap();
    cluster.settle();
    assert_eq!(cluster.api.progress("m"), Some((Copying, DisruptionBudget)));
    assert_eq!((cluster.api.pv_of("a0").copy.epoch(), cluster.api.evictions()), (0, 0));

    cluster.api.remove(Kind::Budget, "a");
    cluster.assert_ends_on("node2");
}

#[test]
fn a_target_that_the_scheduler_refuses_is_given_up() {
    let mut cluster = running();
    cluster.shunned = Some("node2".into());
    cluster.api.move_a0(json!({}));
    cluster.assert_ends_on("node1");
    assert_eq!(cluster.api.progress("m"), Some((Failed, Unschedulable)));
}

#[test]
fn a_switch_without_progress_is_cancelled_ten_minutes_after_the_grace_period() {
    let mut cluster = moving_until(Api::has_set_aside);
    cluster.is_partitioned = true;
    let (began, grace) = (cluster.api.now, Duration::from_secs(30));
    assert!(cluster.reaches(|api| api.is_in(MoveStage::Cancelling)));
    let deadline = after(began, Duration::from_secs(600) + grace);
    assert!((deadline..after(deadline, Duration::from_secs(60))).contains(&cluster.api.now));

    assert!(cluster.reaches(|api| api.runs_on("a") == Some("node1")));
    cluster.assert_ends_on("node2");
}

#[test]
fn three_cancels_fail_the_move() {
    let mut cluster = moving_until(Api::has_set_aside);
    for cancels in 1..=3 {
        cluster.is_partitioned = true;
        assert!(cluster.reaches(|api| api.runs_on("a") == Some("node1")));
        cluster.is_partitioned = false;
        assert_eq!(cluster.reaches(Api::has_set_aside), cancels < 3);
    }
    cluster.assert_ends_on("node1");
    assert_eq!(cluster.api.progress("m"), Some((Failed, TriesExhausted)));
}

#[test]
fn under_restart_pods_never_the_move_copies_until_the_pod_is_stopped() {
    let mut cluster = running();
    cluster.api.move_a0(json!({"restartPods": "Never"}));
    cluster.settle();
    assert_eq!(cluster.api.progress("m"), Some((Copying, WaitingForPods)));
    let writes = cluster.api.writes;
    cluster.wait(60);
    assert_eq!(cluster.api.writes, writes);

    cluster.undeploy("a");
    cluster.settle();
    cluster.deploy("a", &[1]);
    cluster.assert_ends_on("node2");
    assert_eq!(cluster.api.evictions(), 0);
}
