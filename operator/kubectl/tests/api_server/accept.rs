//! `accept`, when a volume reports its missing disk before its node does.

use localpool_api::{
    Cause, PathStatus, Phase, PoolNode, PoolNodeStatus, PoolVolume, PoolVolumeSpec,
    PoolVolumeStatus, Reason, VolumeRecord,
};
use serde_json::{Value, json};

use crate::run_plugin;

/// A volume on the disk `old`, which it says is missing.
fn lost_volume() -> Value {
    let record = VolumeRecord { path: "/mnt/a".into(), disk: "old".into(), ..Default::default() };
    let spec = PoolVolumeSpec { node: "node1".into(), volume: record, ..Default::default() };
    let (phase, fault) = (Phase::Unavailable, Some(Cause::new(Reason::DiskMissing, "")));
    let mut volume = PoolVolume::new("pvc-1", spec);
    volume.status = Some(PoolVolumeStatus { phase, fault, ..Default::default() });
    json!(volume)
}

fn node(fault: Option<Cause>) -> Value {
    let (path, disk) = ("/mnt/a".into(), Some("old".into()));
    let paths = vec![PathStatus { path, disk, fault, ..Default::default() }];
    let mut node = PoolNode::new("node1", Default::default());
    node.status = Some(PoolNodeStatus { paths, ..Default::default() });
    json!(node)
}

#[test]
fn it_waits_for_the_nodes_report_and_then_has_a_plan() {
    let mut reports = 0;
    let output = run_plugin(&["accept", "node1:/mnt/a", "--dry-run"], move |request| {
        if request.contains("/poolvolumes") {
            vec![lost_volume()]
        } else if request.contains("/poolnodes") {
            reports += 1;
            vec![node((reports > 3).then(|| Cause::new(Reason::DiskMissing, "")))]
        } else {
            Vec::new()
        }
    });
    let plan = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && plan.contains("in place of disk old"), "{output:?}");
}
