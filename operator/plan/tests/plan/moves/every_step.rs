//! One thing goes wrong after each single write of a move, from the first to the last.

use localpool_api::{MovePhase, MoveStage, Reason, ReclaimPolicy};
use localpool_plan::{
    agent::Stored,
    model::{Kind, PvPhase},
};
use serde_json::{Value, json};

use super::scene::running_with;
use crate::model::{Api, Cluster};

/// A move: the pool's spec, the sizes of the pod's claims, the VolumeMove's spec, and its target.
type Story = (Value, &'static [u64], Value, &'static str);

fn to_another_node() -> Story {
    (json!({}), &[1, 2], json!({}), "node2")
}

fn stories() -> [Story; 4] {
    [
        to_another_node(),
        (json!({"volumeType": "hostPath"}), &[1], json!({}), "node2"),
        (json!({}), &[1], json!({"volumeType": "local"}), "node1"),
        (json!({"volumeType": "local"}), &[1], json!({"volumeType": "csi"}), "node1"),
    ]
}

fn begin((pool, sizes, spec, _): &Story) -> Cluster {
    let mut cluster = running_with(pool.clone(), sizes);
    cluster.api.move_a0(spec.clone());
    cluster
}

/// Runs the move for so many writes. Returns whether it is still under way.
fn run(cluster: &mut Cluster, writes: u64) -> bool {
    let end = cluster.api.writes + writes;
    let is_over = |api: &Api| {
        api.volume_move("m").phase().is_final() && api.truth.pool_moves().next().is_none()
    };
    cluster.reaches(|api| api.writes >= end || is_over(api)) && !is_over(&cluster.api)
}

/// Calls `then` with the cluster as each write of the move leaves it, and with the target.
fn after_each_write(stories: &[Story], then: impl Fn(&mut Cluster, &str)) {
    for story in stories {
        for writes in 0.. {
            let mut cluster = begin(story);
            if !run(&mut cluster, writes) {
                assert!(writes > 30, "the move is over after {writes} writes");
                break;
            }
            println!("{story:?}, after {writes} writes");
            then(&mut cluster, story.3);
        }
    }
}

fn is_committed(api: &Api) -> bool {
    api.is_in(MoveStage::Committed)
}

#[test]
fn a_move_finishes_after_a_crash_of_the_controller_and_the_agents() {
    after_each_write(&stories(), |cluster, target| {
        cluster.restart_operator();
        cluster.assert_ends_on(target);
        assert_eq!(cluster.api.progress("m"), Some((MovePhase::Done, Reason::Moved)));
        assert!(cluster.api.pv_of("a0").copy.epoch() > 0);
    });
}

#[test]
fn a_move_finishes_though_a_write_arrives_late() {
    after_each_write(&[to_another_node()], |cluster, target| {
        cluster.hold_up_next_write(20);
        cluster.wait(30);
        cluster.assert_ends_on(target);
    });
}

#[test]
fn a_cancel_ends_on_the_source_before_the_commit_and_on_the_target_after_it() {
    after_each_write(&stories(), |cluster, target| {
        let is_too_late = is_committed(&cluster.api);
        cluster.api.remove(Kind::Move, "m");
        cluster.restart_operator();
        cluster.assert_ends_on(if is_too_late { target } else { "node1" });
        assert_eq!(cluster.api.pv_of("a0").copy.epoch() > 0, is_too_late);
    });
}

#[test]
fn deleting_the_pool_move_is_a_cancel_too() {
    after_each_write(&[to_another_node()], |cluster, target| {
        let Some(record) = cluster.api.truth.pool_moves().next() else { return };
        let (record, is_too_late) = (record.meta.target(), is_committed(&cluster.api));
        cluster.api.delete(&record).unwrap();
        cluster.assert_ends_on(if is_too_late { target } else { "node1" });
    });
}

#[test]
fn a_claim_that_is_deleted_leaves_nothing_but_trash() {
    after_each_write(&stories(), |cluster, _| {
        for claim in cluster.undeploy("a").unwrap() {
            cluster.api.remove(Kind::Claim, &claim);
        }
        cluster.settle();
        cluster.assert_at_rest(false);
        assert_eq!(cluster.kept().concat(), []);
        let truth = &cluster.api.truth;
        assert_eq!(truth.pvs().count() + truth.copies().count() + truth.pool_moves().count(), 0);
    });
}

#[test]
fn a_pv_from_saved_yaml_erases_nothing() {
    after_each_write(&[to_another_node()], |cluster, _| {
        let volume = cluster.api.claim("a0").unwrap().volume_name();
        // A move takes a PV that it has saved or marked for its own.
        let is_in_hand = cluster.api.truth.pool_moves().any(|it| !it.spec.saved_pvs.is_empty())
            || (cluster.api.pv_of("a0").uncommitted.is_some() && !is_committed(&cluster.api));
        if !is_in_hand {
            cluster.undeploy("a");
            cluster.api.force(&Api::target(Kind::Claim, "a0"));
            cluster.reapply(&volume.target()).unwrap();
            cluster.settle();
            assert_eq!(cluster.api.truth.pv(&volume).map(|pv| pv.phase), Some(PvPhase::Released));
        }
    });
}

#[test]
fn a_claim_that_is_raised_ends_on_the_target_at_its_new_size() {
    after_each_write(&[to_another_node()], |cluster, target| {
        let resources = crate::objects::requesting(3);
        cluster.api.edit(Kind::Claim, "a0", json!({"spec": {"resources": resources}}));
        cluster.assert_ends_on(target);
        let claim = cluster.api.claim("a0").unwrap();
        assert_eq!(
            (claim.capacity, cluster.api.pv_of("a0").capacity),
            (claim.request, claim.request)
        );
    });
}

#[test]
fn a_change_to_retain_is_kept() {
    after_each_write(&[to_another_node()], |cluster, target| {
        let volume = cluster.api.claim("a0").unwrap().volume_name();
        if cluster.retain(&volume).is_some() {
            cluster.assert_ends_on(target);
            assert_eq!(cluster.api.pv_of("a0").reclaim_policy, ReclaimPolicy::Retain);
        }
    });
}

#[test]
fn either_node_can_lose_power() {
    for node in ["node1", "node2"] {
        after_each_write(&[to_another_node()], |cluster, target| {
            cluster.power_off(&node.into());
            cluster.rests_within(std::time::Duration::from_secs(900));
            if node == "node2"
                && !is_committed(&cluster.api)
                && cluster.kept()[1] != [Stored::Ready; 2]
            {
                assert_eq!(cluster.api.runs_on("a"), Some("node1"));
                assert_eq!(cluster.api.state("a0").1, Reason::InUse);
            }
            cluster.assert_ends_on(target);
        });
    }
}

#[test]
fn a_superseded_source_does_not_come_back_when_etcd_is_restored() {
    for story in &stories()[..2] {
        after_each_write(std::slice::from_ref(story), |cluster, _| {
            let backup = cluster.api.backup();
            cluster.assert_ends_on("node2");
            cluster.pods_write();
            cluster.restore_etcd(&backup);
            cluster.rests_within(std::time::Duration::from_secs(7200));

            assert_ne!(cluster.api.runs_on("a"), Some("node1"));
            assert_eq!(cluster.kept(), [vec![], vec![Stored::Ready; story.1.len()]]);
            let reason = cluster.api.state("a0").1;
            assert!(cluster.api.runs_on("a").is_some() || reason.is_fault(), "{reason}");
        });
    }
}

#[test]
fn a_cancelled_target_does_not_serve_when_etcd_is_restored() {
    after_each_write(&[to_another_node()], |cluster, _| {
        if is_committed(&cluster.api) {
            return;
        }
        let backup = cluster.api.backup();
        cluster.api.remove(Kind::Move, "m");
        cluster.assert_ends_on("node1");
        cluster.pods_write();
        cluster.restore_etcd(&backup);
        cluster.rests_within(std::time::Duration::from_secs(7200));

        // The oracle has checked the data of a pod that runs.
        let reason = cluster.api.state("a0").1;
        assert!(cluster.api.runs_on("a").is_some() || reason.is_fault(), "{reason}");
        assert_eq!(
            cluster.kept().concat().iter().filter(|it| !matches!(it, Stored::Filling)).count(),
            2
        );
    });
}
