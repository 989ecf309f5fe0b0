//! What a rollback waits for, and when it is refused.

use localpool_api::{MovePhase, Reason};
use localpool_plan::{agent::Stored, model::Kind};
use serde_json::json;

use super::scene::*;
use crate::objects::POOL;

#[test]
fn a_rollback_waits_for_the_snapshots_and_clones_that_were_asked_for_before_it() {
    for kind in [Kind::Snapshot, Kind::Claim] {
        let mut cluster = with_snapshot();
        let limit = |limit| json!({"spec": {"snapshots": {"maxPause": limit}}});
        cluster.api.edit(Kind::Pool, POOL, limit("0s"));
        match kind {
            Kind::Snapshot => cluster.api.take_snapshot("safety", "a0"),
            _ => cluster.deploy_copy("x", 1, Kind::Claim, "a0"),
        };
        cluster.wait(1);
        cluster.api.move_a0(json!({"snapshot": "s"}));
        cluster.wait(60);
        assert_eq!(cluster.api.progress("m"), Some((MovePhase::Copying, Reason::WaitingForTurn)));

        cluster.api.edit(Kind::Pool, POOL, limit("5s"));
        cluster.settle_and_check();
        assert_eq!(cluster.api.progress("m"), Some((MovePhase::Done, Reason::Moved)));
    }
}

#[test]
fn a_deleted_snapshot_that_a_rollback_still_reads_is_not_evacuated() {
    let mut cluster = with_snapshot();
    cluster.is_partitioned = true;
    cluster.api.move_a0(json!({"snapshot": "s", "node": "node2"}));
    cluster.wait(5);
    cluster.api.remove(Kind::Snapshot, "s");
    cluster.wait(5);

    cluster.api.evacuate("node1");
    cluster.wait(5);

    assert_eq!(cluster.snapshots(), [vec![Stored::Snapshot], vec![]]);
    cluster.settle_and_check();
    assert_eq!(cluster.snapshots().concat(), []);
}

#[test]
fn a_rollback_that_needs_its_snapshot_again_does_not_stop_the_erasing_of_that() {
    // Whether the move or the snapshot is planned first depends on the seed.
    for seed in 0..8 {
        let mut cluster = with_snapshot();
        cluster.rng.seed(seed);
        cluster.api.move_a0(json!({"snapshot": "s", "node": "node2", "restartPods": "Never"}));
        cluster.settle();
        cluster.api.remove(Kind::Snapshot, "s");
        assert!(
            cluster
                .reaches(|api| api.truth.snapshot_copies().any(|it| it.partly_erased().is_some()))
        );
        cluster.power_off_unnoticed(&"node1".into());

        // The new copy loses its data, and is begun again.
        cluster.nodes[1].disk.clear();
        cluster.restart_operator();
        cluster.wait(5);

        cluster.settle_and_check();
        assert_eq!(cluster.snapshots().concat(), []);
        assert_eq!(cluster.api.pv_of("a0").copy.epoch(), 0);
    }
}

#[test]
fn a_rollback_that_is_older_than_its_snapshot_does_nothing() {
    let mut cluster = with_snapshot();
    let handle = cluster.api.content_for("s").handle.clone().unwrap();
    cluster.api.move_a0(json!({"snapshot": "restored"}));
    cluster.wait(5);
    cluster.api.pre_provision("restored", &handle);
    cluster.settle_and_check();
    assert_eq!(cluster.api.volume_move("m").phase(), MovePhase::Failed);
    assert_eq!(cluster.api.pv_of("a0").copy.epoch(), 0);
}
