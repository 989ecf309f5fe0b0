//! snapshot-controller, as its documentation describes it. Each call makes at most one write.

use localpool_api::{VolumeType, names};
use localpool_plan::model::{
    Binding, Content, Key, Kind, Meta, Snapshot, Source, Target,
    snapshot_api::{BEING_DELETED, CONTENT_FINALIZER},
};
use serde_json::json;

use crate::model::Api;

const ON_SNAPSHOT: &str = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection";
const ON_CLAIM: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";

impl Api {
    pub(in crate::model) fn sync_snapshot(&mut self, key: &Key) {
        let Some(snapshot) = self.truth.snapshot(key).cloned() else { return };
        match self.content_of(&snapshot).cloned() {
            content if snapshot.meta.terminating => self.delete_snapshot(&snapshot, content),
            _ if self.hold(&snapshot.meta, ON_SNAPSHOT, true) => {}
            Some(content) => self.bind(&snapshot, &content),
            None => _ = self.create_content(&snapshot),
        }
    }

    /// Holds a claim while a snapshot of it is taken. Returns whether that took a write.
    pub(in crate::model) fn sync_snapshot_source(&mut self, key: &Key) -> bool {
        let Some(claim) = self.truth.claim(key).map(|it| it.meta.clone()) else { return false };
        let is_being_taken = self.truth.snapshots().any(|it| {
            it.claim.as_ref() == Some(&key.name) && !it.is_ready && self.content_of(it).is_some()
        });
        self.hold(&claim, ON_CLAIM, is_being_taken)
    }

    pub fn content_of(&self, snapshot: &Snapshot) -> Option<&Content> {
        let own = format!("snapcontent-{}", snapshot.meta.uid);
        let content = self.truth.content(snapshot.wanted_content.as_ref().unwrap_or(&own))?;
        (content.snapshot == snapshot.meta.key
            && ["", snapshot.meta.uid.as_str()].contains(&content.snapshot_uid.as_str()))
        .then_some(content)
    }

    fn create_content(&mut self, snapshot: &Snapshot) -> Option<()> {
        let Meta { key, uid, .. } = &snapshot.meta;
        self.truth.snapshot_class(names::SNAPSHOT_CLASS).filter(|_| snapshot.content.is_none())?;
        let claim = self.claim(snapshot.claim.as_ref()?)?;
        let pv = self.truth.pv(claim.volume.as_ref()?)?;
        let is_csi = pv.ours.as_ref()?.record.volume_type == VolumeType::Csi;
        (is_csi && claim.binding == Binding::Bound && !claim.meta.terminating).then_some(())?;
        let content = json!({
            "metadata": {"name": format!("snapcontent-{uid}"), "finalizers": [CONTENT_FINALIZER]},
            "spec": {
                "driver": names::DRIVER,
                "deletionPolicy": "Delete",
                "source": {"volumeHandle": pv.name},
                "volumeSnapshotRef": {"namespace": key.namespace, "name": key.name, "uid": uid},
            },
        });
        self.create(Kind::Content, content).ok()
    }

    fn bind(&mut self, snapshot: &Snapshot, content: &Content) {
        if content.snapshot_uid.is_empty() {
            let patch = json!({"spec": {"volumeSnapshotRef": {"uid": snapshot.meta.uid}}});
            return self.merge(&content.meta.target(), &patch).unwrap();
        }
        // A snapshot that has been ready is not looked at again.
        if !self.hold(&content.meta, CONTENT_FINALIZER, true) && !snapshot.is_ready {
            let status = json!({
                "boundVolumeSnapshotContentName": content.meta.name(),
                "readyToUse": content.status.ready_to_use,
                "error": content.status.error,
            });
            self.merge(&snapshot.meta.target(), &json!({"status": status})).unwrap();
        }
    }

    fn delete_snapshot(&mut self, snapshot: &Snapshot, content: Option<Content>) {
        match content {
            Some(_) if self.is_being_restored(snapshot) => {}
            Some(content) if self.mark_being_deleted(&content.meta.target()) => {}
            Some(content) if content.deletes => self.delete(&content.meta.target()).unwrap(),
            _ => _ = self.hold(&snapshot.meta, ON_SNAPSHOT, false),
        }
    }

    pub(super) fn is_being_restored(&self, snapshot: &Snapshot) -> bool {
        self.truth.claims().any(|claim| {
            claim.binding == Binding::Pending
                && claim.source == Some(Source::Snapshot)
                && claim.source_key.as_deref() == Some(&snapshot.meta.key)
        })
    }

    fn mark_being_deleted(&mut self, content: &Target) -> bool {
        let before = self.writes;
        self.merge(content, &json!({"metadata": {"annotations": {BEING_DELETED: "yes"}}})).unwrap();
        self.writes > before
    }

    /// Adds or removes a finalizer. Returns whether that took a write.
    pub(in crate::model) fn hold(&mut self, object: &Meta, finalizer: &str, is_held: bool) -> bool {
        let held = &self.get(&object.target()).unwrap()["metadata"]["finalizers"];
        let has_it = held.as_array().is_some_and(|all| all.iter().any(|it| it == finalizer));
        if has_it == is_held || (is_held && object.terminating) {
            return false;
        }
        let mut held = held.as_array().cloned().unwrap_or_default();
        held.retain(|it| it != finalizer);
        held.extend(is_held.then(|| json!(finalizer)));
        self.merge(&object.target(), &json!({"metadata": {"finalizers": held}})).unwrap();
        true
    }
}
