//! Replicas that are released by themselves when their node is lost, and those that are not.

use std::time::Duration;

use localpool_api::{ClaimState, NodeName, Reason, ReclaimPolicy, names};
use localpool_plan::model::{Kind, VolumeName};
use serde_json::json;

use crate::{
    model::{Api, Cluster},
    objects::{self, POOL},
};

pub const CLAIM: &str = "data-db-0";

/// The StatefulSet db with a replica on each of these nodes. Its claims are released after 20 s.
pub fn replicas(nodes: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(0, json!({"resize": {"auto": {"limit": "5Gi", "step": "1Gi"}}}));
    cluster.release_after_a_while();
    for (ordinal, node) in nodes.iter().enumerate() {
        cluster.api.place(&format!("data-db-{ordinal}"), 1, node);
    }
    cluster.run_stateful_set(nodes.len());
    cluster.settle();
    cluster
}

/// Pods of one owner that nothing creates again, each with claims on one node.
fn pods(all: &[(&str, &str, &[&str])]) -> Cluster {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.release_after_a_while();
    for (pod, node, claims) in all {
        let new: Vec<_> = claims.iter().filter(|it| cluster.api.claim(it).is_none()).collect();
        new.into_iter().for_each(|claim| cluster.api.place(claim, 1, node));
        let claims: Vec<String> = claims.iter().map(|it| (*it).into()).collect();
        cluster.api.create(Kind::Pod, objects::pod_of("db", pod, &claims)).unwrap();
        cluster.settle();
    }
    cluster
}

pub fn node1() -> NodeName {
    "node1".into()
}

pub fn volume(cluster: &Cluster, claim: &str) -> VolumeName {
    cluster.api.claim(claim).unwrap().volume_name()
}

fn is_begun(api: &Api) -> bool {
    api.truth.pvs().any(|pv| pv.releasing.is_some())
}

pub fn has_its_data(cluster: &Cluster, volume: &VolumeName) -> bool {
    cluster.nodes[0].disk.get(&volume.first_copy()).is_some_and(|it| it.data.is_some())
}

#[test]
fn a_replica_starts_elsewhere_once_its_node_has_been_lost_for_that_long() {
    let losses = [Cluster::delete_node, Cluster::put_out_of_service];
    for (lose, unless) in losses.into_iter().zip(["is back", "loses its out-of-service taint"]) {
        let mut cluster = replicas(&["node1", "node2"]);
        let old = volume(&cluster, CLAIM);
        lose(&mut cluster, &node1());
        cluster.wait(15);
        assert_eq!(cluster.api.told(CLAIM, &format!("unless node1 {unless} by")), 1);
        assert_ne!(cluster.api.state(CLAIM).0, ClaimState::Healthy);
        // The time of the loss is stored, so a restart neither resets it nor skips it.
        cluster.restart_operator();
        cluster.wait(4);
        assert_eq!(volume(&cluster, CLAIM), old);

        cluster.wait(4);
        assert_eq!(cluster.api.runs_on("db-0"), Some("node2"));
        assert_eq!(cluster.api.told(CLAIM, &format!("as volume {old}")), 1);

        cluster.settle();
        assert!(has_its_data(&cluster, &old));
        assert!(cluster.api.truth.strays().any(|(_, stray)| stray.name == old.as_str()));
        assert!(!cluster.api.claim(CLAIM).unwrap().is_released_replica());
        cluster.assert_at_rest(true);
    }
}

#[test]
fn a_claim_on_a_deleted_node_is_lost_even_while_its_pool_volume_is_missing() {
    let mut cluster = replicas(&["node1", "node2"]);
    cluster.delete_node(&node1());
    let pool_volume = cluster.api.volume_of(CLAIM).unwrap().meta.target();
    cluster.api.force(&pool_volume);

    assert!(cluster.api.volume_of(CLAIM).is_none());
    assert_eq!(cluster.api.state(CLAIM), (ClaimState::Lost, Reason::NodeDeleted));
}

#[test]
fn not_ready_alone_never_counts() {
    let mut cluster = replicas(&["node1", "node2"]);
    let old = volume(&cluster, CLAIM);
    cluster.power_off(&node1());
    cluster.wait(900);
    assert_eq!(volume(&cluster, CLAIM), old);
    assert_eq!(cluster.api.truth.pv(&old).unwrap().node_lost_at, None);
}

#[test]
fn a_node_that_returns_in_time_starts_the_wait_afresh() {
    let mut cluster = replicas(&["node1", "node2"]);
    let old = volume(&cluster, CLAIM);
    for _ in 0..3 {
        cluster.delete_node(&node1());
        cluster.wait(15);
        cluster.settle();
    }
    assert_eq!((volume(&cluster, CLAIM), cluster.api.runs_on("db-0")), (old, Some("node1")));
    cluster.assert_at_rest(false);
}

#[test]
fn nothing_is_released_when_every_node_goes_at_once_though_the_pods_still_say_ready() {
    let mut cluster = replicas(&["node1", "node2"]);
    let old = [CLAIM, "data-db-1"].map(|claim| volume(&cluster, claim));
    // The pods are as they were before their nodes went.
    let pods =
        ["db-0", "db-1"].map(|it| cluster.api.get(&Api::target(Kind::Pod, it)).unwrap().clone());
    ["node1", "node2"].iter().for_each(|node| cluster.delete_node(&(*node).into()));
    cluster.wait(30);
    cluster.behind_the_controllers_back(|api| {
        for pod in pods {
            api.force(&Api::target(Kind::Pod, pod["metadata"]["name"].as_str().unwrap()));
            api.create(Kind::Pod, pod).unwrap();
        }
    });
    cluster.behind_the_controllers_back(|_| {});
    assert!(cluster.api.pod("db-1").unwrap().ready && !is_begun(&cluster.api));

    cluster.wait(600);
    assert_eq!([CLAIM, "data-db-1"].map(|claim| volume(&cluster, claim)), old);
    assert_eq!(cluster.api.told(CLAIM, "no other pod of its owner is Ready"), 1);
}

#[test]
fn a_ready_pod_that_cannot_have_the_data_lets_no_replica_go() {
    let has_lost_its_files = || {
        let mut cluster = replicas(&["node1", "node2"]);
        let copy = volume(&cluster, "data-db-1").first_copy();
        cluster.nodes[1].disk.remove(&copy).unwrap();
        cluster.wait(1);
        cluster.delete_node(&node1());
        cluster
    };
    let was_added_after_the_loss = || {
        let mut cluster = replicas(&["node1"]);
        cluster.delete_node(&node1());
        cluster.wait(5);
        cluster.scale_up_in_parallel();
        cluster
    };
    for (mut cluster, why) in
        [(has_lost_its_files(), "is not intact"), (was_added_after_the_loss(), "is newer than")]
    {
        let old = volume(&cluster, CLAIM);
        cluster.wait(300);
        assert!(cluster.api.pod("db-1").unwrap().ready);
        assert_eq!((volume(&cluster, CLAIM), cluster.api.told(CLAIM, why)), (old, 1));
    }
}

#[test]
fn replicas_go_one_at_a_time_and_the_lowest_first() {
    let all: [(_, _, &[_]); 3] =
        [("db-10", "node1", &["ten"]), ("db-2", "node1", &["two"]), ("db-0", "node2", &["zero"])];
    let mut cluster = pods(&all);
    let [two, ten] = ["two", "ten"].map(|claim| volume(&cluster, claim));
    let recreate = |cluster: &mut Cluster, pod: &str, claim: &str| {
        cluster.api.force(&Api::target(Kind::Pod, pod));
        cluster.api.create(Kind::Pod, objects::pod_of("db", pod, &[claim.into()])).unwrap();
    };
    cluster.delete_node(&node1());
    cluster.api.cordon("node2");
    recreate(&mut cluster, "db-10", "ten");
    recreate(&mut cluster, "db-2", "two");

    cluster.wait(300);
    assert_ne!(volume(&cluster, "two"), two);
    assert_eq!(volume(&cluster, "ten"), ten);
    assert_eq!(cluster.api.told("ten", "claim two was released before it"), 1);

    cluster.api.edit(Kind::Node, "node2", json!({"spec": {"unschedulable": false}}));
    cluster.wait(10);
    assert_eq!(["db-2", "db-10"].map(|pod| cluster.api.runs_on(pod)), [Some("node2"); 2]);
}

/// db-0 has two claims on node1, which has been deleted, and waits.
pub fn with_two_claims(prepare: impl FnOnce(&mut Cluster)) -> Cluster {
    let mut cluster = pods(&[("db-0", "node1", &["data", "log"]), ("db-1", "node2", &["other"])]);
    cluster.delete_node(&node1());
    cluster.api.force(&Api::target(Kind::Pod, "db-0"));
    cluster
        .api
        .create(Kind::Pod, objects::pod_of("db", "db-0", &["data".into(), "log".into()]))
        .unwrap();
    prepare(&mut cluster);
    cluster
}

#[test]
fn whatever_holds_back_one_claim_holds_back_the_replica_and_is_named() {
    let table: [(fn(&mut Api), _); 6] = [
        (
            |api| api.annotate("log", names::RELEASE_AFTER, "false"),
            "has no localpool.dev/release-after",
        ),
        (|api| api.annotate("log", names::RELEASE_AFTER, "1h"), "is back by 2027-01-15T09:00"),
        (
            |api| {
                api.edit(
                    Kind::Claim,
                    "log",
                    json!({"metadata": {"finalizers": ["example.com/backup"]}}),
                )
            },
            "finalizer example.com/backup",
        ),
        (|api| api.forbidden.extend(["log".into()]), "could not be created again"),
        (
            |api| api.create(Kind::Pod, objects::pod("web", &["log".into()])).unwrap(),
            "pods db-0 and web share it",
        ),
        (|api| api.force(&Api::target(Kind::Pod, "db-0")), "no pod of a replicated workload"),
    ];
    for (hold_back, why) in table {
        let mut cluster = with_two_claims(|cluster| hold_back(&mut cluster.api));
        let old = ["data", "log"].map(|claim| volume(&cluster, claim));
        cluster.wait(300);
        assert_eq!(["data", "log"].map(|claim| volume(&cluster, claim)), old, "{why}");
        assert!(
            cluster.api.truth.pvs().all(|pv| pv.reclaim_policy == ReclaimPolicy::Delete),
            "{why}"
        );
        assert_eq!(cluster.api.told("data", why), 1, "{why}: {:#?}", cluster.api.events);
        assert!(cluster.api.refusals < 12, "it was asked {} times", cluster.api.refusals);
    }
}

#[test]
fn after_a_crash_at_any_write_all_claims_go_or_with_the_node_back_perhaps_none() {
    let mut outcomes = Vec::new();
    for (writes, node_returns) in (0..30).flat_map(|writes| [(writes, false), (writes, true)]) {
        let mut cluster = with_two_claims(|_| {});
        let old = ["data", "log"].map(|claim| volume(&cluster, claim));
        assert!(cluster.reaches(is_begun));
        let end = cluster.api.writes + writes;
        cluster.run_until(Duration::ZERO, |api| api.writes >= end);
        cluster.restart_operator();
        if !node_returns {
            cluster.wait(30);
        }
        cluster.settle();

        let kept = [volume(&cluster, "data") == old[0], volume(&cluster, "log") == old[1]];
        assert!(kept == [false; 2] || (node_returns && kept == [true; 2]), "{writes}: {kept:?}");
        assert!(cluster.api.runs_on("db-0").is_some(), "{writes}");
        assert!(old.iter().all(|volume| has_its_data(&cluster, volume)), "{writes}");
        cluster.assert_at_rest(true);
        outcomes.extend(node_returns.then_some(kept[0]));
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn what_has_changed_behind_the_cache_stops_a_release_at_its_last_step() {
    let table: [fn(&mut Api); 4] = [
        |api| {
            api.create(Kind::Node, objects::node("node1")).ok();
            api.edit(Kind::Node, "node1", json!({"spec": {"taints": null}}));
        },
        |api| api.delete(&Api::target(Kind::Node, "node2")).unwrap(),
        |api| api.edit(Kind::Node, "node2", json!({"status": {"conditions": []}})),
        |api| api.edit(Kind::Pod, "db-1", json!({"status": {"conditions": []}})),
    ];
    let losses = [Cluster::delete_node, Cluster::put_out_of_service];
    for (change, lose) in table.into_iter().flat_map(|change| losses.map(|lose| (change, lose))) {
        let mut cluster = replicas(&["node1", "node2"]);
        lose(&mut cluster, &node1());
        assert!(cluster.reaches(|api| api.truth.pvs().any(|pv| pv.saved_claim.is_some())));
        cluster.behind_the_controllers_back(change);
        assert!(cluster.api.claim(CLAIM).is_some_and(|claim| !claim.meta.terminating));
    }
}

#[test]
fn a_deletion_that_arrives_after_the_release_was_called_off_does_nothing() {
    let mut cluster = replicas(&["node1", "node2"]);
    let old = volume(&cluster, CLAIM);
    cluster.delete_node(&node1());
    assert!(cluster.reaches(|api| api.truth.pvs().any(|pv| pv.saved_claim.is_some())));
    let claim = cluster.api.claim(CLAIM).unwrap().meta.unchanged();
    cluster.restart_operator();
    cluster.settle();
    assert_eq!(cluster.api.told(old.as_str(), "was called off"), 1);

    assert!(cluster.api.delete(&claim).is_err());
    assert_eq!(volume(&cluster, CLAIM), old);
}

#[test]
fn the_claims_annotation_counts_first_then_the_stateful_sets_then_the_classs() {
    let table = [
        ([None, Some("20s"), None], true),
        ([Some(" 20s\n"), Some("false"), None], true),
        ([Some("false"), Some("20s"), Some("20s")], false),
        ([None, Some("1h"), Some("20s")], false),
        ([None, None, None], false),
        ([None, Some("20"), Some("20s")], false),
    ];
    for (values, is_released) in table {
        let mut cluster = replicas(&["node1", "node2"]);
        let (old, objects) = (
            volume(&cluster, CLAIM),
            [(Kind::Claim, CLAIM), (Kind::StatefulSet, "db"), (Kind::Class, POOL)],
        );
        for ((kind, name), value) in objects.into_iter().zip(values) {
            cluster.api.edit(
                kind,
                name,
                json!({"metadata": {"annotations": {names::RELEASE_AFTER: value}}}),
            );
        }
        cluster.delete_node(&node1());
        cluster.wait(60);
        assert_eq!(volume(&cluster, CLAIM) != old, is_released, "{values:?}");
        let is_warned =
            cluster.api.events.iter().any(|it| it.cause.reason == Reason::InvalidAnnotation);
        assert_eq!(is_warned, values[1] == Some("20"), "{values:?}");
    }
}
