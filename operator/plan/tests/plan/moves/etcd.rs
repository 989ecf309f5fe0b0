//! Restores of etcd while the disks are in the middle of a switch.

use localpool_api::{ClaimState, MoveStage, Reason};
use localpool_plan::{agent::Stored, model::Kind};
use serde_json::json;

use super::scene::{moving_until, running_with};
use crate::model::Api;

#[test]
fn a_switch_that_etcd_has_forgotten_is_finished() {
    let moments: [fn(&Api) -> bool; 2] =
        [Api::has_set_aside, |api| api.runs_on("a") == Some("node2")];
    for moment in moments {
        let mut cluster = moving_until(|api| api.target_copy().is_some());
        let backup = cluster.api.backup();
        assert!(cluster.reaches(moment));
        cluster.restore_etcd(&backup);
        cluster.assert_ends_on("node2");
    }
}

#[test]
fn a_commit_is_not_cancelled_though_etcd_has_forgotten_its_target() {
    let mut cluster = moving_until(|api| api.truth.copies().any(|it| it.spec.outgoing.is_some()));
    assert!(cluster.api.target_copy().is_none());
    let backup = cluster.api.backup();
    assert!(
        cluster
            .reaches(|api| api.truth.copies().any(|it| it.name.epoch() > 0 && it.is_mountable()))
    );
    cluster.restore_etcd(&backup);
    cluster.run_without_controller();
    cluster.api.remove(Kind::Move, "m");
    cluster.restart_operator();
    cluster.assert_ends_on("node2");
}

#[test]
fn a_forgotten_commit_is_not_cancelled_while_its_target_is_dark() {
    let mut cluster = moving_until(|api| api.truth.copies().any(|it| it.spec.outgoing.is_some()));
    let backup = cluster.api.backup();
    assert!(
        cluster
            .reaches(|api| api.truth.copies().any(|it| it.name.epoch() > 0 && it.is_mountable()))
    );
    cluster.restore_etcd(&backup);
    cluster.power_off(&"node2".into());
    cluster.run_without_controller();
    cluster.api.remove(Kind::Move, "m");
    cluster.restart_operator();
    cluster.wait(700);
    assert!(cluster.api.has_set_aside());
    cluster.assert_ends_on("node2");
}

#[test]
fn a_target_that_missed_the_commit_of_its_sibling_is_filled_again_after_an_etcd_restore() {
    let mut cluster = running_with(json!({}), &[1, 1]);
    cluster.api.move_a0(json!({}));
    assert!(cluster.reaches(|api| api.is_in(MoveStage::Switching)));
    let backup = cluster.api.backup();
    assert!(
        cluster
            .reaches(|api| api.truth.copies().any(|it| it.name.epoch() > 0 && it.is_mountable()))
    );
    assert_eq!(cluster.kept()[1], [Stored::Ready, Stored::Filled]);
    cluster.restore_etcd(&backup);
    cluster.assert_ends_on("node2");
}

#[test]
fn a_claim_that_has_moved_on_since_the_backup_is_reported_as_lost() {
    let mut cluster = running_with(json!({}), &[1, 1]);
    cluster.api.move_a0(json!({}));
    assert!(cluster.reaches(Api::has_set_aside));
    let backup = cluster.api.backup();
    cluster.api.ask_move("next", json!({"claims": ["a0"], "volumeType": "local"}));
    cluster.assert_ends_on("node2");
    cluster.restore_etcd(&backup);
    cluster.settle();
    assert_eq!(cluster.api.state("a0"), (ClaimState::Lost, Reason::Superseded));
}
