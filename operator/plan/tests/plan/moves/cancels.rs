//! Switches that are put off or called off.

use std::time::Duration;

use localpool_api::{
    MovePhase::{Copying, Failed},
    MoveStage,
    Reason::*,
};
use localpool_plan::model::{Kind, after};
use serde_json::json;

use super::scene::{moving_until, running};
use crate::{
    model::{Api, Cluster},
    objects,
};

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
fn a_move_goes_on_once_another_claim_of_its_pod_is_there_again() {
    let mut cluster = moving_until(|api| api.target_copy().is_some());
    let volumes = objects::pod("a", &["a0".into(), "new".into()])["spec"]["volumes"].clone();
    cluster.api.overwrite(&Api::target(Kind::Pod, "a"), &json!({"spec": {"volumes": volumes}}));
    cluster.settle();
    assert_eq!(cluster.api.progress("m"), Some((Copying, UnknownClaim)));
    cluster.api.create(Kind::Claim, objects::foreign_claim("new", 1)).unwrap();
    assert!(cluster.reaches(|api| api.is_in(MoveStage::Switching)));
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

#[test]
fn a_claim_that_is_deleted_between_its_two_pvs_is_erased() {
    let mut cluster = running();
    cluster.undeploy("a");
    cluster.settle();
    cluster.api.move_a0(json!({}));
    assert!(cluster.reaches(|api| api.truth.pvs().count() == 0));
    cluster.api.force(&Api::target(Kind::Claim, "a0"));
    cluster.restart_operator();
    cluster.settle();
    cluster.assert_at_rest(false);
    assert_eq!((cluster.kept().concat(), cluster.api.truth.pvs().count()), (vec![], 0));
}

/// A bare pod has been created again, and waits on the target.
fn with_bare_pod_on_target() -> Cluster {
    let mut cluster = running();
    cluster.undeploy("a");
    cluster.settle();
    cluster.api.create(Kind::Pod, objects::bare_pod("a", &["a0".into()])).unwrap();
    cluster.settle();
    cluster.api.move_a0(json!({"restartPods": "Any"}));
    assert!(cluster.reaches(Api::has_set_aside));
    cluster.is_partitioned = true;
    cluster.wait(5);
    assert_eq!(cluster.api.pod("a").unwrap().node, Some("node2".into()));
    cluster
}

#[test]
fn a_cancel_ends_though_a_bare_pod_could_not_be_created_again() {
    let mut cluster = with_bare_pod_on_target();
    cluster.api.forbidden.insert("a".into());
    cluster.api.remove(Kind::Move, "m");
    cluster.wait(5);
    assert_eq!(cluster.api.truth.pool_moves().count(), 0);
    cluster.assert_ends_on("node1");
}

#[test]
fn a_cancel_does_not_wait_for_a_dead_source_whose_claim_has_gone() {
    let mut cluster = with_bare_pod_on_target();
    cluster.power_off(&"node1".into());
    cluster.api.remove(Kind::Pod, "a");
    cluster.api.remove(Kind::Claim, "a0");
    cluster.wait(5);
    assert_eq!(cluster.api.truth.pool_moves().count(), 0);
    cluster.deploy("a", &[1]);
    cluster.wait(5);
    assert_eq!(cluster.api.runs_on("a"), Some("node2"));
}
