//! The writes to a VolumeSnapshotContent.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use crate::{
    effect::{Effect, Part, Plan},
    model::{
        Content, Timestamp, VolumeCopy,
        snapshot_api::{BEING_CREATED, CONTENT_FINALIZER, ContentStatus, SnapshotError},
    },
};

pub(super) fn show_ready(content: &Content, copy: &VolumeCopy, plan: &mut Plan) {
    let Some(record) = &copy.spec.volume.snapshot else { return };
    // One that `mend` has recorded anew does not know its time.
    let taken = record.taken.as_ref().map_or(content.created, |time| time.0);
    let status = ContentStatus {
        snapshot_handle: Some(copy.name.volume().to_string()),
        creation_time: taken.as_nanosecond().try_into().ok(),
        restore_size: record.restore_size.0.try_into().ok(),
        ready_to_use: Some(true),
        error: None,
    };
    set_status(content, status, plan);
    mark_being_created(content, false, plan);
}

/// Only for what waiting does not cure: database operators give a backup up at the first error.
pub(super) fn show_error(content: &Content, message: &str, now: Timestamp, plan: &mut Plan) {
    let shown = content.status.error.as_ref().and_then(|error| error.message.as_deref());
    if shown != Some(message) || content.status.ready_to_use != Some(false) {
        let error = Some(SnapshotError { message: Some(message.into()), time: Some(Time(now)) });
        set_status(
            content,
            ContentStatus { ready_to_use: Some(false), error, ..content.status.clone() },
            plan,
        );
    }
    mark_being_created(content, false, plan);
}

pub(super) fn mark_being_created(content: &Content, is_under_way: bool, plan: &mut Plan) {
    if content.is_being_created != is_under_way {
        let value = json!({ BEING_CREATED: is_under_way.then_some("yes") });
        plan.push(Effect::annotate(content.meta.target(), value));
    }
}

/// Lets a content that is being deleted go.
pub(super) fn release(content: &Content, is_erased: bool, plan: &mut Plan) {
    if is_erased && content.status != ContentStatus::default() {
        return set_status(content, ContentStatus::default(), plan);
    }
    if content.finalizers.iter().any(|it| it == CONTENT_FINALIZER) {
        let others: Vec<_> =
            content.finalizers.iter().filter(|it| *it != CONTENT_FINALIZER).collect();
        let patch = json!({ "metadata": { "finalizers": others } });
        plan.push(Effect::Merge(content.meta.unchanged(), Part::Object, patch));
    }
}

fn set_status(content: &Content, status: ContentStatus, plan: &mut Plan) {
    if content.status != status {
        plan.push(Effect::Merge(
            content.meta.unchanged(),
            Part::Status,
            json!({ "status": status }),
        ));
    }
}
