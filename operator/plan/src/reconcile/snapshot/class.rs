//! Makes one VolumeSnapshotClass for all pools. One that exists is the administrator's to change.

use localpool_api::names;
use serde_json::json;

use crate::{
    effect::{Effect, Plan},
    model::{Kind, World, snapshot_api},
};

pub(crate) fn plan_snapshot_class(world: &World, plan: &mut Plan) {
    if !world.has_snapshot_api() || world.snapshot_class(names::SNAPSHOT_CLASS).is_some() {
        return;
    }
    // With two defaults for one driver, snapshot-controller uses neither.
    let is_default = world.snapshot_classes().all(|class| !class.is_our_default);
    let class = json!({
        "apiVersion": snapshot_api::API_VERSION,
        "kind": "VolumeSnapshotClass",
        "metadata": {
            "name": names::SNAPSHOT_CLASS,
            "labels": { "app.kubernetes.io/name": "localpool" },
            "annotations": { snapshot_api::DEFAULT_CLASS: is_default.to_string() },
        },
        "driver": names::DRIVER,
        "deletionPolicy": "Delete",
    });
    plan.push(Effect::Create(Kind::SnapshotClass, class));
}
