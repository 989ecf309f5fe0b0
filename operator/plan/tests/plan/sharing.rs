//! ReadWriteMany, which a pool may allow for pods on one node.

use localpool_api::{ClaimState::*, MovePhase, Reason::*};
use localpool_plan::model::Kind;
use serde_json::json;

use crate::{
    model::{Api, Cluster},
    objects::{self, POOL},
};

fn with_claim(is_allowed: bool, modes: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(0, json!({"allowReadWriteMany": is_allowed}));
    cluster.api.place("files", 1, "node1");
    cluster.api.edit(Kind::Claim, "files", json!({"spec": {"accessModes": modes}}));
    cluster.settle();
    cluster
}

#[test]
fn only_a_pool_that_allows_it_serves_it() {
    let (served, refused) = ((Dangling, Idle), (Pending, UnsupportedClaim));
    let table: [(_, &[_], _); 5] = [
        (false, &["ReadWriteMany"], refused),
        (false, &["ReadWriteOnce", "ReadWriteMany"], refused),
        (true, &["ReadWriteMany"], served),
        (true, &["ReadOnlyMany", "ReadWriteMany"], served),
        (true, &["ReadOnlyMany"], refused),
    ];
    for (is_allowed, modes, state) in table {
        assert_eq!(
            with_claim(is_allowed, modes).api.state("files"),
            state,
            "{is_allowed} {modes:?}"
        );
    }
}

#[test]
fn the_refusal_names_the_field_and_a_volume_outlasts_it() {
    let mut cluster = with_claim(false, &["ReadWriteMany"]);
    assert_eq!(cluster.api.told("files", "allowReadWriteMany: true in pool fast"), 1);
    for is_allowed in [true, false] {
        cluster.api.edit(Kind::Pool, POOL, json!({"spec": {"allowReadWriteMany": is_allowed}}));
        cluster.settle();
        assert_eq!(cluster.api.state("files"), (Dangling, Idle));
    }
}

#[test]
fn a_pod_that_cannot_join_the_others_is_named() {
    let mut cluster = with_claim(true, &["ReadWriteMany"]);
    for pod in ["one", "two"] {
        cluster.api.create(Kind::Pod, objects::pod(pod, &["files".into()])).unwrap();
        cluster.settle();
        cluster.api.cordon("node1");
    }
    assert_eq!(cluster.api.told("files", "pod two cannot be scheduled"), 1);
}

#[test]
fn it_does_not_move_to_a_pool_that_forbids_it() {
    let mut cluster = with_claim(true, &["ReadWriteMany"]);
    cluster.api.create(Kind::Pool, json!({"metadata": {"name": "strict"}, "spec": {}})).unwrap();
    let spec = json!({"claims": ["files"], "pool": "strict"});
    cluster.api.create(Kind::Move, objects::volume_move("over", spec)).unwrap();
    cluster.settle();
    let volume_move = cluster.api.truth.volume_move(&Api::target(Kind::Move, "over").key).unwrap();
    assert_eq!(volume_move.phase(), MovePhase::Failed);
    assert!(volume_move.status.message.contains("allowReadWriteMany"), "{:?}", volume_move.status);
}
