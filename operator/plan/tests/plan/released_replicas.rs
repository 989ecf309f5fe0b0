//! What a replica comes back with after an automatic release, and what becomes of its old data.

use localpool_api::{Bytes, ClaimState, Reason, names};
use localpool_plan::{
    model::Kind,
    rules::{
        claim::terminating,
        invariants::{breach::Breach, check::check},
    },
};
use serde_json::json;

use crate::{
    auto_release::{CLAIM, has_its_data, node1, replicas, volume, with_two_claims},
    model::{Api, Cluster, Command, Exit},
    objects::{self, POOL},
};

#[test]
fn a_replica_comes_back_at_the_size_that_it_had_grown_to() {
    // The StatefulSet or the controller may be the first to create the claim again.
    for stateful_set_is_first in [false, true] {
        let mut cluster = replicas(&["node1", "node2"]);
        cluster.fill_to(CLAIM, 90).unwrap();
        cluster.settle();
        cluster.delete_node(&node1());
        assert!(cluster.reaches(|api| api.claim(CLAIM).is_none()));
        if stateful_set_is_first {
            cluster.run_without_controller();
            assert!(cluster.api.claim(CLAIM).is_some());
            cluster.restart_operator();
        }
        cluster.wait(10);

        let claim = cluster.api.claim(CLAIM).unwrap();
        assert_eq!([claim.request, claim.capacity, claim.allocated], [1, 2, 2].map(Bytes::gib));
        assert_eq!(cluster.api.runs_on("db-0"), Some("node2"));
    }
}

#[test]
fn a_claim_from_the_template_gets_the_size_and_the_settings_of_the_released_one() {
    let mut cluster = replicas(&["node1", "node2"]);
    let settings =
        [(names::AUTO_GROW, "false"), (names::RELEASE_AFTER, "25s"), (names::VOLUME_TYPE, "local")];
    settings.iter().for_each(|(name, value)| cluster.api.annotate(CLAIM, name, value));
    cluster.api.edit(Kind::Claim, CLAIM, json!({"spec": {"resources": objects::requesting(3)}}));
    cluster.settle();
    cluster.delete_node(&node1());
    assert!(cluster.reaches(|api| api.claim(CLAIM).is_none()));
    cluster.run_without_controller();
    cluster.restart_operator();
    cluster.wait(10);

    let claim = cluster.api.claim(CLAIM).unwrap();
    assert_eq!([claim.request, claim.capacity, claim.allocated], [1, 3, 3].map(Bytes::gib));
    assert_eq!(settings.map(|(name, _)| (name, claim.annotation(name).unwrap())), settings);
    assert_eq!(cluster.api.volume_of(CLAIM).unwrap().spec.volume.volume_type.to_string(), "local");
}

#[test]
fn a_replica_whose_grown_size_fits_nowhere_says_how_to_start_smaller() {
    let mut cluster = replicas(&["node1", "node2"]);
    cluster.fill_to(CLAIM, 90).unwrap();
    cluster.settle();
    let paths = json!([{"path": objects::PATH, "reserved": "0", "capacity": "2Gi"}]);
    cluster.api.edit(Kind::Config, POOL, json!({"spec": {"paths": paths}}));
    cluster.delete_node(&node1());
    cluster.wait(120);

    let message = cluster.api.claim(CLAIM).unwrap().annotation(names::MESSAGE).unwrap();
    assert!(message.contains("remove its annotation localpool.dev/grown-to"), "{message}");
    let claim = cluster.api.claim(CLAIM).unwrap().meta.target();
    let patch = json!({"metadata": {"annotations": {names::GROWN_TO: null}}});
    cluster.api.merge(&claim, &patch).unwrap();
    cluster.wait(10);

    assert_eq!(cluster.api.runs_on("db-0"), Some("node2"));
    assert_eq!(cluster.api.claim(CLAIM).unwrap().capacity, Bytes::gib(1));
}

#[test]
fn a_clone_that_has_waited_for_a_released_claim_does_not_copy_its_empty_successor() {
    for lose in [Cluster::delete_node, Cluster::put_out_of_service] {
        let mut cluster = replicas(&["node1", "node2"]);
        lose(&mut cluster, &node1());
        cluster
            .api
            .create(Kind::Claim, objects::claim_from("backup", 1, Kind::Claim, CLAIM))
            .unwrap();
        cluster.api.annotate("backup", names::SELECTED_NODE, "node2");
        cluster.wait(300);
        assert_eq!(cluster.api.runs_on("db-0"), Some("node2"));
        assert_eq!(cluster.api.state("backup"), (ClaimState::Pending, Reason::SourceUnavailable));
        assert_eq!(cluster.api.told("backup", "was created again while this claim waited"), 1);

        let patch = json!({"metadata": {"annotations": {names::SOURCE_VOLUME: null}}});
        cluster.api.edit(Kind::Claim, "backup", patch);
        cluster.wait(60);
        assert_eq!(cluster.api.state("backup"), (ClaimState::Dangling, Reason::Idle));
    }
}

#[test]
fn the_orphan_of_a_node_that_returns_does_not_keep_the_replica_down() {
    let mut cluster = replicas(&["node1", "node2"]);
    let old = volume(&cluster, CLAIM);
    cluster.api.cordon("node2");
    cluster.delete_node(&node1());
    cluster.wait(300);
    assert_eq!(cluster.api.runs_on("db-0"), None);

    cluster.settle();

    assert_eq!(cluster.api.runs_on("db-0"), Some("node1"));
    assert!(volume(&cluster, CLAIM) != old && has_its_data(&cluster, &old));
}

#[test]
fn doctor_offers_an_orphan_a_new_name_only_while_another_volume_has_its_own() {
    let mut cluster = with_two_claims(|_| {});
    cluster.wait(60);
    cluster.settle();
    let offers_a_new_name = |api: &Api| -> Vec<bool> {
        let orphans = check(&api.truth, api.now).into_iter().filter(|it| it.kind == Breach::Orphan);
        orphans.map(|it| it.message.contains(" --claim NEW-NAME`")).collect()
    };
    assert_eq!(offers_a_new_name(&cluster.api), [true; 2]);

    ["data", "log"].iter().for_each(|claim| cluster.api.force(&Api::target(Kind::Claim, claim)));
    assert_eq!(offers_a_new_name(&cluster.api), [false; 2]);
}

#[test]
fn a_claim_that_is_being_deleted_says_whether_an_automatic_release_is_why() {
    let describe = |api: &Api| terminating::describe(&api.truth, api.claim(CLAIM).unwrap());
    let mut cluster = replicas(&["node1", "node2"]);
    cluster.delete_node(&node1());
    assert!(cluster.reaches(|api| api.claim(CLAIM).is_some_and(|it| it.meta.terminating)));
    let message = describe(&cluster.api);
    assert!(message.starts_with("is being deleted by an automatic release"), "{message}");
    assert!(message.contains("Its data is retained"), "{message}");

    let mut cluster = replicas(&["node1", "node2"]);
    cluster.api.delete(&Api::target(Kind::Claim, CLAIM)).unwrap();
    let message = describe(&cluster.api);
    assert!(message.starts_with("is being deleted, and stays until"), "{message}");
}

#[test]
fn once_a_deleted_node_is_back_one_command_swaps_in_all_of_a_replicas_old_data() {
    let mut cluster = with_two_claims(|_| {});
    cluster.wait(60);
    assert!(cluster.api.events.iter().all(|it| it.cause.reason != Reason::NotReleased));
    cluster.settle();
    assert_eq!(cluster.api.told("data", "restore pvc/data pvc/log -n shop --replace"), 1);
}

#[test]
fn old_data_is_not_swapped_in_while_its_node_is_still_out_of_service() {
    let mut cluster = replicas(&["node1", "node2"]);
    let old = volume(&cluster, CLAIM);
    cluster.put_out_of_service(&node1());
    cluster.wait(60);
    cluster.settle();
    let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"});
    cluster.api.edit(Kind::Node, "node1", json!({"spec": {"taints": [taint]}}));
    let replace = Command::Replace(CLAIM.into());

    let exit = cluster.run(&replace);
    assert!(matches!(&exit, Exit::Refused(why) if why.contains("remove that taint")), "{exit:?}");

    cluster.api.edit(Kind::Node, "node1", json!({"spec": {"taints": null}}));
    cluster.run(&replace);
    assert_eq!(volume(&cluster, CLAIM), old);
}
