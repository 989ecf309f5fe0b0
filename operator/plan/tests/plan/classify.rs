//! Every state of a claim, each reached by editing a cluster in which a pod runs on it.

use std::time::Duration;

use localpool_api::{ClaimState::*, Reason::*};
use localpool_plan::{
    model::{Key, Kind, Target, after},
    rules::claim::assess::explain,
};
use serde_json::{Value, json};

use crate::{
    model::Cluster,
    objects::{NAMESPACE, requesting},
};

/// A merge patch, or null for a deletion.
type Edit = (Kind, Value);

fn verdict(edits: &[Edit]) -> Option<(localpool_api::ClaimState, localpool_api::Reason)> {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.deploy("a", &[2]);
    cluster.settle();
    let api = &mut cluster.api;
    for (kind, patch) in edits {
        let target = Target::named(*kind, api.truth.keys(*kind).remove(0));
        if patch.is_null() { api.force(&target) } else { api.overwrite(&target, patch) }
    }
    let claim = api.truth.claim(&Key::new(NAMESPACE, "a0")).unwrap();
    let verdict = explain(&api.truth, claim, after(api.now, Duration::from_secs(1)))?;
    Some((verdict.state, verdict.cause.reason))
}

#[test]
fn the_first_matching_state_wins() {
    let status = |kind, status: Value| (kind, json!({"status": status}));
    let spec = |kind, spec: Value| (kind, json!({"spec": spec}));
    let conditions = |types: &[&str]| {
        let each = types.iter().map(|type_| json!({"type": type_, "status": "True"}));
        status(Kind::Claim, json!({"conditions": each.collect::<Vec<_>>()}))
    };
    let no_pod = || (Kind::Pod, Value::Null);
    let fs_pending = || conditions(&["FileSystemResizePending"]);
    let both = || conditions(&["Resizing", "FileSystemResizePending"]);
    let raised = |gib| spec(Kind::Claim, json!({"resources": requesting(gib)}));
    let unscheduled = || {
        let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"});
        let status = json!({"phase": "Pending", "conditions": [refusal]});
        (Kind::Pod, json!({"spec": {"nodeName": null}, "status": status}))
    };
    let not_ready = |since: &str| {
        let ready = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": since});
        status(Kind::Node, json!({"conditions": [ready]}))
    };
    let unbound = |gib| {
        let spec = json!({"volumeName": null, "resources": requesting(gib)});
        let claim = json!({"metadata": {"annotations": null}, "spec": spec, "status": null});
        vec![(Kind::Pv, Value::Null), (Kind::PoolVolume, Value::Null), (Kind::Claim, claim)]
    };
    let cordon = || spec(Kind::Node, json!({"unschedulable": true}));
    let taint = spec(Kind::Node, json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}));
    let greedy = json!({"containers": [{"name": "a", "resources": {"requests": {"cpu": "1"}}}]});
    let disk_away =
        json!({"phase": "Unavailable", "fault": {"reason": "DiskMissing", "message": ""}});

    let full =
        || status(Kind::PoolVolume, json!({"degraded": {"reason": "VolumeFull", "message": ""}}));
    let table = [
        (vec![], Healthy, InUse),
        (vec![status(Kind::PoolVolume, json!({"overSize": "3Gi"}))], Degraded, OverSize),
        (vec![status(Kind::PoolVolume, json!({"overSize": "3Gi"})), no_pod()], Degraded, OverSize),
        (vec![full()], Degraded, VolumeFull),
        (vec![full(), no_pod()], Degraded, VolumeFull),
        (vec![full(), raised(3)], Resizing, Growing),
        (vec![full(), unscheduled(), cordon()], Stranded, NodeCordoned),
        (vec![cordon()], Healthy, InUse),
        (vec![not_ready("2027-01-15T08:00:00Z")], Healthy, InUse),
        (vec![no_pod()], Dangling, Idle),
        (vec![status(Kind::Pod, json!({"phase": "Succeeded"}))], Dangling, Idle),
        (vec![raised(3)], Resizing, Growing),
        (vec![raised(3), no_pod()], Resizing, Growing),
        (vec![conditions(&["Resizing"]), no_pod()], Resizing, Growing),
        (vec![raised(999)], Resizing, Infeasible),
        (vec![fs_pending(), no_pod()], Dangling, ResizeNeedsPod),
        (vec![both(), no_pod()], Dangling, ResizeNeedsPod),
        (vec![unscheduled(), cordon(), fs_pending()], Stranded, NodeCordoned),
        (vec![unscheduled(), taint], Stranded, NodeTainted),
        (vec![unscheduled(), spec(Kind::Pod, greedy)], Stranded, InsufficientResources),
        (
            vec![unscheduled(), spec(Kind::Pod, json!({"nodeSelector": {"a": "b"}}))],
            Stranded,
            NodeAffinity,
        ),
        (vec![not_ready("2020-01-01T00:00:00Z"), no_pod()], Stranded, NodeNotReady),
        ([unbound(2), vec![no_pod()]].concat(), Pending, WaitingForConsumer),
        ([unbound(2), vec![unscheduled()]].concat(), Pending, WaitingForScheduler),
        ([unbound(11), vec![unscheduled()]].concat(), Pending, NoRoom),
        ([unbound(2), vec![(Kind::Pool, Value::Null)]].concat(), Pending, UnknownPool),
        (vec![(Kind::Node, Value::Null), both()], Lost, NodeDeleted),
        (vec![status(Kind::Claim, json!({"phase": "Lost"}))], Lost, VolumeGone),
        (vec![status(Kind::PoolVolume, disk_away), no_pod()], Lost, DiskMissing),
    ];
    for (edits, state, reason) in table {
        assert_eq!(verdict(&edits), Some((state, reason)), "{edits:?}");
    }
    for edit in [fs_pending(), both()] {
        assert_eq!(verdict(&[edit]).unwrap().0, FsResizePending);
    }
    let terminating = json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}});
    assert_eq!(verdict(&[(Kind::Claim, terminating), both()]), None);
}
