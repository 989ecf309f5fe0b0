//! What a claim may be made from, and what keeps a snapshot.

use localpool_api::{ClaimState, Reason, ReclaimPolicy, VolumeRecord};
use localpool_plan::{
    agent::Stored,
    effect::objects::persistent_volume,
    model::{Kind, Stage, snapshot_api::BEING_DELETED},
};
use serde_json::json;

use super::scene::*;
use crate::{model::Api, objects};

#[test]
fn a_claim_that_cannot_hold_its_source_or_may_not_read_it_stays_pending() {
    let elsewhere = json!({"kind": "PersistentVolumeClaim", "name": "a0", "namespace": "other"});
    let small = json!({"resources": {"requests": {"storage": "1023Mi"}}});
    let cases = [
        (Kind::Claim, "a0", small.clone(), Reason::UnsupportedClaim),
        (Kind::Snapshot, "s", small, Reason::UnsupportedClaim),
        (Kind::Claim, "a0", json!({"dataSourceRef": elsewhere}), Reason::UnsupportedClaim),
        (Kind::Claim, "a0", json!({"accessModes": ["ReadWriteMany"]}), Reason::UnsupportedClaim),
        (Kind::Claim, "missing", json!({}), Reason::SourceUnavailable),
        (Kind::Snapshot, "missing", json!({}), Reason::SourceUnavailable),
        (Kind::Claim, "x0", json!({}), Reason::WaitingForSource),
    ];
    for (kind, source, spec, reason) in cases {
        let (mut cluster, mut claim) =
            (with_snapshot(), objects::claim_from("x0", 1, kind, source));
        json_patch::merge(&mut claim["spec"], &spec);
        cluster.api.create(Kind::Claim, claim).unwrap();
        cluster.api.annotate("x0", localpool_api::names::SELECTED_NODE, "node2");
        cluster.settle();
        assert_eq!(cluster.api.state("x0"), (ClaimState::Pending, reason), "{source} {spec}");
        assert_eq!(cluster.kept()[1], []);
    }
}

#[test]
fn a_pv_lists_a_writable_access_mode_first_if_its_claim_has_one() {
    let (reads, writes) = ("ReadOnlyMany", "ReadWriteOnce");
    let cases = [
        (vec![reads], vec![reads]),
        (vec![reads, writes], vec![writes, reads]),
        (vec![writes, reads], vec![writes, reads]),
    ];
    for (of_claim, expected) in cases {
        let mut volume = VolumeRecord::default();
        volume.claim.access_modes = of_claim.into_iter().map(String::from).collect();

        let pv =
            persistent_volume(&"pvc-a".into(), &"node1".into(), &volume, ReclaimPolicy::Delete);

        assert_eq!(pv.spec.unwrap().access_modes.unwrap(), expected);
    }
}

#[test]
fn a_volume_snapshot_that_names_anothers_content_gives_no_data() {
    let mut cluster = with_snapshot();
    let content = cluster.api.content_for("s").meta.name().to_owned();
    let mut thief = objects::snapshot("thief", json!({"volumeSnapshotContentName": content}));
    thief["status"] = json!({"boundVolumeSnapshotContentName": content, "readyToUse": true});
    cluster.api.create(Kind::Snapshot, thief).unwrap();
    cluster.deploy_copy("x", 1, Kind::Snapshot, "thief");
    cluster.settle();
    assert_eq!(cluster.api.state("x0"), (ClaimState::Pending, Reason::WaitingForSource));
}

#[test]
fn a_snapshot_whose_node_is_gone_fills_no_claim_until_that_is_back() {
    let mut cluster = with_snapshot();
    cluster.power_off(&"node1".into());
    cluster.wait(1);
    cluster.api.remove(Kind::Node, "node1");
    cluster.deploy_copy("x", 1, Kind::Snapshot, "s");
    cluster.wait(60);
    assert_eq!(cluster.api.state("x0"), (ClaimState::Pending, Reason::SourceUnavailable));
    assert!(cluster.api.told("x0", "node1, which has been deleted") > 0);
    assert_eq!(cluster.api.content_for("s").status.ready_to_use, Some(false));

    cluster.settle_and_check();
    assert!(cluster.api.runs_on("x").is_some());
}

#[test]
fn the_agent_erases_a_snapshot_only_if_the_live_content_says_delete() {
    let mut cluster = with_snapshot();
    let content = cluster.api.content_for("s").meta.name().to_owned();
    cluster.api.remove(Kind::Snapshot, "s");
    let is_asked = |api: &Api| api.truth.snapshot_copies().any(|it| it.spec.erased_for.is_some());
    assert!(cluster.reaches(is_asked));
    cluster.api.edit(Kind::Content, &content, json!({"spec": {"deletionPolicy": "Retain"}}));
    cluster.run_without_controller();
    cluster.restart_operator();
    cluster.settle();
    assert_eq!(cluster.snapshots().concat(), [Stored::Snapshot]);
    assert_eq!(
        (cluster.api.truth.contents().count(), cluster.api.truth.stray_snapshots().count()),
        (0, 1)
    );
}

#[test]
fn a_content_that_is_deleted_under_its_volume_snapshot_erases_nothing() {
    let mut cluster = with_snapshot();
    let content = cluster.api.content_for("s").meta.name().to_owned();
    cluster.api.remove(Kind::Content, &content);
    cluster.settle();
    assert_eq!(cluster.snapshots().concat(), [Stored::Snapshot]);

    cluster.api.edit(
        Kind::Content,
        &content,
        json!({"metadata": {"annotations": {BEING_DELETED: "yes"}}}),
    );
    cluster.settle();
    assert_eq!(cluster.snapshots().concat(), []);
}

#[test]
fn a_request_for_a_snapshot_that_arrives_after_it_has_moved_takes_no_second_instant() {
    let mut cluster = running();
    cluster.api.take_snapshot("s", "a0");
    assert!(cluster.reaches(|api| api.truth.snapshot_copies().count() == 1));
    let first = cluster.api.truth.snapshot_copies().next().unwrap().meta.target();
    let request = cluster.api.get(&first).unwrap().clone();
    // With this policy the volume stays where it is, so the late request finds its source.
    cluster.api.move_a0(json!({"restartPods": "Never"}));
    cluster.settle();
    cluster.api.evacuate("node1");
    cluster.settle();
    assert_eq!(cluster.snapshots(), [vec![], vec![Stored::Snapshot]]);

    cluster.pods_write();
    cluster.api.create(Kind::PoolVolume, request).unwrap();
    cluster.settle();
    assert_eq!(cluster.snapshots(), [vec![], vec![Stored::Snapshot]]);
}

#[test]
fn an_agent_of_an_earlier_release_is_asked_for_no_copy() {
    // As the source, and as the target.
    for outdated in [0, 1] {
        let mut cluster = running();
        cluster.nodes[outdated].is_outdated = true;
        cluster.api.cordon("node1");
        cluster.settle();
        cluster.deploy_copy("x", 1, Kind::Claim, "a0");
        cluster.api.take_snapshot("s", "a0");
        cluster.wait(60);
        assert_eq!(cluster.api.state("x0"), (ClaimState::Pending, Reason::AgentOutdated));
        assert_eq!(cluster.api.truth.copies().count(), 1);
        assert_eq!(cluster.api.truth.snapshot_copies().count(), outdated);
        assert_eq!(cluster.api.content_for("s").status.error, None);

        cluster.nodes[outdated].is_outdated = false;
        cluster.settle_and_check();
        assert_eq!(cluster.api.runs_on("x"), Some("node2"));
    }
}

#[test]
fn a_clone_by_data_source_ref_that_no_pod_has_used_is_not_re_placed() {
    let (mut cluster, mut claim) = (running(), objects::claim("x0", 1));
    claim["spec"]["dataSourceRef"] = json!({"kind": "PersistentVolumeClaim", "name": "a0"});
    cluster.api.create(Kind::Claim, claim).unwrap();
    cluster.api.annotate("x0", localpool_api::names::SELECTED_NODE, "node2");
    cluster.settle();
    let volume = cluster.api.pv_of("x0").name.clone();
    assert!(cluster.nodes[1].disk[&volume.first_copy()].data.is_some());

    cluster.api.cordon("node2");
    cluster.deploy("x", &[1]);
    cluster.settle_and_check();
    assert_eq!(cluster.api.state("x0"), (ClaimState::Stranded, Reason::NodeCordoned));
    assert_eq!(cluster.api.pv_of("x0").name, volume);
}

#[test]
fn a_snapshot_that_was_about_to_be_erased_is_ready_only_once_its_agent_has_looked() {
    let mut cluster = with_snapshot();
    let handle = cluster.api.content_for("s").handle.clone().unwrap();
    cluster.api.remove(Kind::Snapshot, "s");
    assert!(
        cluster.reaches(|api| api.truth.snapshot_copies().any(|it| it.stage() == Stage::Erasing))
    );
    cluster.power_off_unnoticed(&"node1".into());

    cluster.api.pre_provision("restored", &handle);
    cluster.wait(5);
    let is_ready = |api: &Api| {
        api.truth.contents().any(|it| !it.is_released && it.status.ready_to_use == Some(true))
    };
    assert!(!is_ready(&cluster.api));

    cluster.settle_and_check();
    assert!(is_ready(&cluster.api));
}
