//! One thing goes wrong after each single write, from the first to the last. The oracle checks
//! what each copy holds.

use localpool_api::{MovePhase, Reason};
use localpool_plan::{agent::Stored, model::Kind};
use serde_json::json;

use super::scene::*;
use crate::model::Cluster;

/// Calls `then` with the cluster as each write after `begin` leaves it.
fn after_each_write(begin: impl Fn() -> Cluster, then: impl Fn(&mut Cluster)) {
    for writes in 0.. {
        let mut cluster = begin();
        let end = cluster.api.writes + writes;
        if !cluster.run_until(std::time::Duration::from_secs(30), |api| api.writes >= end) {
            return assert!(writes > 8, "it is over after {writes} writes");
        }
        println!("after {writes} writes");
        then(&mut cluster);
    }
}

fn taking() -> Cluster {
    let mut cluster = running();
    cluster.api.take_snapshot("s", "a0");
    cluster
}

fn cloning() -> Cluster {
    let mut cluster = running();
    cluster.deploy_copy("x", 2, Kind::Claim, "a0");
    cluster
}

fn restoring() -> Cluster {
    let mut cluster = with_snapshot();
    cluster.api.cordon("node1");
    cluster.deploy_copy("x", 1, Kind::Snapshot, "s");
    cluster
}

#[test]
fn a_snapshot_is_taken_despite_a_crash_or_a_late_write_and_never_shows_an_error() {
    for disturb in
        [Cluster::restart_operator, |cluster: &mut Cluster| cluster.hold_up_next_write(40)]
    {
        after_each_write(taking, |cluster| {
            disturb(cluster);
            cluster.wait(60);
            cluster.settle_and_check();
            assert_eq!(cluster.snapshots(), [vec![Stored::Snapshot], vec![]]);
            let content = cluster.api.content_for("s");
            assert_eq!(
                (content.status.restore_size, content.is_being_created),
                (Some(1 << 30), false)
            );
            assert!(
                cluster
                    .api
                    .history(Kind::Content)
                    .all(|it| !format!("{it:?}").contains("SnapshotError"))
            );
        });
    }
}

#[test]
fn a_snapshot_that_is_deleted_leaves_nothing() {
    after_each_write(taking, |cluster| {
        cluster.api.remove(Kind::Snapshot, "s");
        cluster.settle_and_check();
        assert_eq!(cluster.snapshots().concat(), []);
        assert_eq!(
            cluster.api.truth.contents().count() + cluster.api.truth.snapshot_copies().count(),
            0
        );
    });
}

#[test]
fn a_claim_is_filled_despite_a_crash() {
    for begin in [cloning, restoring] {
        after_each_write(begin, |cluster| {
            cluster.restart_operator();
            cluster.settle_and_check();
            assert!(cluster.api.runs_on("x").is_some());
        });
    }
}

#[test]
fn a_claim_that_is_deleted_while_it_is_filled_leaves_nothing() {
    for begin in [cloning, restoring] {
        after_each_write(begin, |cluster| {
            cluster.undeploy("x");
            cluster.api.remove(Kind::Claim, "x0");
            cluster.settle_and_check();
            assert_eq!(cluster.kept().concat().len(), 1 + cluster.snapshots().concat().len());
            assert_eq!(cluster.api.truth.copies().count(), 1);
        });
    }
}

#[test]
fn a_source_that_is_deleted_is_either_copied_whole_or_not_at_all() {
    after_each_write(cloning, |cluster| {
        let was_held = cluster.api.claim("a0").unwrap().is_held_for_clone();
        cluster.undeploy("a");
        cluster.api.remove(Kind::Claim, "a0");
        cluster.settle_and_check();
        assert!(cluster.api.claim("a0").is_none());
        if cluster.api.runs_on("x").is_none() {
            assert_eq!((cluster.api.state("x0").1, was_held), (Reason::SourceUnavailable, false));
            assert_eq!(cluster.kept().concat(), []);
        }
    });
    after_each_write(restoring, |cluster| {
        cluster.api.remove(Kind::Snapshot, "s");
        cluster.settle_and_check();
        assert_eq!(
            (cluster.api.runs_on("x"), cluster.snapshots().concat()),
            (Some("node2"), vec![])
        );
    });
}

#[test]
fn a_claim_is_snapshotted_and_cloned_at_any_step_of_its_move() {
    let moving = || {
        let mut cluster = running();
        cluster.api.move_a0(json!({}));
        cluster
    };
    after_each_write(moving, |cluster| {
        cluster.api.take_snapshot("s", "a0");
        cluster.deploy_copy("x", 1, Kind::Claim, "a0");
        cluster.settle_and_check();
        assert_eq!(cluster.api.progress("m"), Some((MovePhase::Done, Reason::Moved)));
        assert_eq!(cluster.snapshots().concat(), [Stored::Snapshot]);
        assert!(cluster.api.runs_on("x").is_some());
    });
}

#[test]
fn a_rollback_finishes_despite_a_crash() {
    let rolling_back = || {
        let mut cluster = with_snapshot();
        cluster.api.move_a0(json!({"snapshot": "s"}));
        cluster
    };
    after_each_write(rolling_back, |cluster| {
        cluster.restart_operator();
        cluster.settle_and_check();
        assert_eq!(cluster.api.progress("m"), Some((MovePhase::Done, Reason::Moved)));
        assert_eq!(cluster.api.runs_on("a"), Some("node1"));
        assert!(cluster.milestones().any(|it| it == crate::model::Milestone::RolledBack));
    });
}

#[test]
fn a_snapshot_that_leaves_its_disk_is_restored_or_deleted_at_any_step() {
    let leaving = || {
        let mut cluster = with_snapshot();
        cluster.undeploy("a");
        cluster.api.remove(Kind::Claim, "a0");
        cluster.settle();
        cluster.api.evacuate("node1");
        cluster
    };
    after_each_write(leaving, |cluster| {
        cluster.deploy_copy("x", 1, Kind::Snapshot, "s");
        cluster.restart_operator();
        cluster.settle_and_check();
        assert_eq!(cluster.snapshots(), [vec![], vec![Stored::Snapshot]]);
        assert_eq!(cluster.api.runs_on("x"), Some("node2"));
    });
    after_each_write(leaving, |cluster| {
        cluster.api.remove(Kind::Snapshot, "s");
        cluster.settle_and_check();
        assert_eq!(cluster.snapshots().concat(), []);
    });
}
