//! A move that cannot work says so before it copies a byte or stops a pod.

use localpool_api::{Bytes, MovePhase::*, Reason, Reason::*};
use localpool_plan::model::Kind;
use serde_json::{Value, json};

use super::scene::running;
use crate::{
    model::{Api, Cluster},
    objects::{self, POOL},
};

fn edit_pod(cluster: &mut Cluster, patch: Value) {
    cluster.api.overwrite(&Api::target(Kind::Pod, "a"), &patch);
}

fn give_pod_to_daemon_set(cluster: &mut Cluster) {
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "a", "uid": "a", "controller": true});
    edit_pod(cluster, json!({"metadata": {"ownerReferences": [owner]}}));
}

fn add_claim(cluster: &mut Cluster, name: &str) {
    let volumes = objects::pod("a", &["a0".into(), name.into()])["spec"]["volumes"].clone();
    edit_pod(cluster, json!({"spec": {"volumes": volumes}}));
}

/// Checks what the move says, and that it has touched nothing.
#[track_caller]
fn assert_refused(mut cluster: Cluster, spec: Value, reason: Reason, words: &str) -> Cluster {
    let pod = cluster.api.pod("a").unwrap().meta.target();
    cluster.api.ask_move("m", spec);
    cluster.wait(5);
    let status = &cluster.api.volume_move("m").status;
    assert_eq!(status.reason, Some(reason), "{}", status.message);
    assert!(status.message.contains(words), "{}", status.message);
    assert_eq!(cluster.api.history(Kind::PoolMove).count(), 0);
    assert!(cluster.api.get(&pod).is_ok() && cluster.api.evictions() == 0);
    cluster
}

#[track_caller]
fn assert_waits(reason: Reason, words: &str, prepare: impl FnOnce(&mut Cluster)) -> Cluster {
    let mut cluster = running();
    prepare(&mut cluster);
    cluster.wait(1);
    let cluster = assert_refused(cluster, json!({"claims": ["a0"]}), reason, words);
    assert_eq!(cluster.api.volume_move("m").phase(), Waiting);
    cluster
}

#[test]
fn a_move_names_what_does_not_exist() {
    let table = [
        (json!({"claims": ["typo"]}), UnknownClaim, "there is no claim shop/typo"),
        (json!({"claims": ["a0"], "pool": "typo"}), UnknownPool, "named typo"),
        (json!({"claims": ["a0"], "node": "typo"}), NodeDeleted, "no node named typo"),
        (json!({"claims": ["a0"], "path": "/mnt/typo"}), NoPath, "/mnt/typo"),
    ];
    for (spec, reason, words) in table {
        assert_refused(running(), spec, reason, words);
    }
}

#[test]
fn a_move_waits_for_room() {
    let mut cluster = assert_waits(NoRoom, "node2", |it| it.api.place("big", 10, "node2"));
    cluster.api.edit(Kind::Pool, POOL, json!({"spec": {"trashRetention": "0s"}}));
    cluster.settle();
    cluster.api.remove(Kind::Claim, "big");
    cluster.assert_ends_on("node2");
}

#[test]
fn a_move_waits_for_an_old_agent_at_either_end() {
    for node in 0..2 {
        let mut cluster =
            assert_waits(AgentOutdated, "upgrade", |it| it.nodes[node].is_outdated = true);
        cluster.nodes[node].is_outdated = false;
        cluster.assert_ends_on("node2");
    }
}

#[test]
fn a_move_waits_while_its_pod_could_not_run_on_the_target() {
    assert_waits(NodeCordoned, "node2", |it| it.api.cordon("node2"));
    assert_waits(NodeTainted, "reserved", |it| it.api.taint("node2", true));
    assert_waits(NodeAffinity, "nodeSelector", |it| {
        edit_pod(it, json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "node1"}}}));
    });
    assert_waits(InsufficientResources, "cpu", |it| {
        let container = json!({"name": "app", "resources": {"requests": {"cpu": "1"}}});
        edit_pod(it, json!({"spec": {"containers": [container]}}));
    });
    assert_waits(UnknownClaim, "shop/gone", |it| add_claim(it, "gone"));
    assert_waits(UnknownClaim, "shop/theirs is not bound", |it| {
        let volume = it.create_foreign_volume("theirs", 1, &"node2".into()).unwrap();
        add_claim(it, "theirs");
        it.force_away_pv(&volume);
    });
}

#[test]
fn a_move_respects_anti_affinity() {
    assert_waits(Unschedulable, "too near pod shop/rival", |it| {
        let term = json!({
            "labelSelector": {"matchLabels": {"app": "a"}}, "topologyKey": "kubernetes.io/hostname",
        });
        it.api.place("r0", 1, "node2");
        let mut rival = objects::bare_pod("rival", &["r0".into()]);
        rival["spec"]["nodeName"] = json!("node2");
        rival["spec"]["affinity"]["podAntiAffinity"] =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
        it.api.create(Kind::Pod, rival).unwrap();
    });
}

#[test]
fn a_claim_of_another_driver_that_is_tied_to_the_node_blocks_the_move() {
    assert_waits(NodeAffinity, "shop/theirs", |it| {
        it.create_foreign_volume("theirs", 1, &"node1".into()).unwrap();
        add_claim(it, "theirs");
    });
}

#[test]
fn a_move_waits_for_a_pod_that_would_not_come_back_on_the_target() {
    assert_waits(RestartNotAllowed, "DaemonSet", give_pod_to_daemon_set);
    assert_waits(RestartNotAllowed, "to completion", |it| {
        edit_pod(it, json!({"spec": {"restartPolicy": "Never"}}))
    });
    assert_waits(RestartNotAllowed, "restartPods: Any", |it| {
        edit_pod(it, json!({"metadata": {"ownerReferences": null}}));
    });
    let mut cluster = assert_waits(RestartNotAllowed, "spec.nodeName", |it| {
        let fields = json!([{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}]);
        edit_pod(it, json!({"metadata": {"managedFields": fields}}));
    });
    cluster.undeploy("a");
    cluster.settle();
    assert_eq!(cluster.api.progress("m"), Some((Done, Moved)));
}

#[test]
fn a_move_begins_once_its_bare_pod_could_be_created_again() {
    let mut cluster = running();
    edit_pod(&mut cluster, json!({"metadata": {"ownerReferences": null}}));
    cluster.api.forbidden.insert("a".into());
    let spec = json!({"claims": ["a0"], "restartPods": "Any"});
    assert_refused(cluster, spec, RestartNotAllowed, "could not be created again")
        .assert_ends_on("node2");
}

#[test]
fn a_move_does_not_begin_under_another_controllers_finalizer() {
    let set_finalizers = |cluster: &mut Cluster, kind, name: &str, finalizers: Value| {
        let patch = json!({"metadata": {"finalizers": finalizers}});
        cluster.api.overwrite(&Api::target(kind, name), &patch);
    };
    let volume = running().api.pv_of("a0").name.to_string();
    for (kind, name, reason) in
        [(Kind::Pv, &*volume, NotMovable), (Kind::Pod, "a", RestartNotAllowed)]
    {
        let mut cluster = assert_waits(reason, "example.com/backup", |it| {
            set_finalizers(it, kind, name, json!(["example.com/backup"]));
        });
        set_finalizers(&mut cluster, kind, name, json!([]));
        cluster.assert_ends_on("node2");
    }
}

#[test]
fn an_ephemeral_volume_is_not_moved() {
    let mut cluster = running();
    cluster.api.place("a-scratch", 1, "node1");
    cluster.settle();
    edit_pod(&mut cluster, json!({"spec": {"volumes": [{"name": "scratch", "ephemeral": {}}]}}));
    let cluster =
        assert_refused(cluster, json!({"claims": ["a-scratch"]}), NotMovable, "ephemeral");
    assert_eq!(cluster.api.volume_move("m").phase(), Failed);
}

#[test]
fn a_directory_that_is_over_its_size_is_not_moved_to_a_backend_that_enforces_it() {
    let mut cluster = running();
    cluster.api.edit(Kind::Pool, POOL, json!({"spec": {"backend": "Image", "fsType": "ext4"}}));
    cluster.nodes[0].disk.values_mut().for_each(|it| it.occupied = Bytes::gib(2));
    cluster.settle();
    assert_refused(cluster, json!({"claims": ["a0"], "pool": POOL}), DoesNotFit, "holds 2Gi");
}

#[test]
fn a_claim_that_is_already_as_asked_is_left_alone() {
    for (field, value) in
        [("node", "node1"), ("pool", POOL), ("volumeType", "csi"), ("path", objects::PATH)]
    {
        let spec = json!({"claims": ["a0"], field: value});
        let cluster = assert_refused(running(), spec, Moved, "nothing was moved");
        assert_eq!(cluster.api.volume_move("m").phase(), Done);
    }
}
