//! A stand-in for snapshot-controller, which no distribution packages. It plays that controller's
//! documented part for one test's namespaces, and comes with CRDs that check nothing.
//!
//! On a cluster that has the real CRDs it does nothing, and leaves the work to the real controller.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};

use super::cluster::api::*;
use super::cluster::objects::*;
use super::wait::eventually;

pub const SNAPSHOT_KINDS: [Kind; 3] = [SNAPSHOT, CONTENT, SNAPSHOT_CLASS];
const GROUP: &str = "snapshot.storage.k8s.io";
const APPROVAL: &str = "api-approved.kubernetes.io";
const STAND_IN: &str = "unapproved, a stand-in for tests";
const BEING_DELETED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted";
const ON_CONTENT: &str = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";
const ON_SNAPSHOT: &str = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection";
const ON_CLAIM: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";

pub fn definition_of(kind: Kind) -> String {
    format!("{}.{GROUP}", kind.plural)
}

/// Works until it is dropped.
pub struct SnapshotController {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl SnapshotController {
    pub fn start(namespaces: Vec<String>) -> Self {
        for kind in
            SNAPSHOT_KINDS.into_iter().filter(|it| CRD.all().get(&definition_of(*it)).is_null())
        {
            CRD.all().apply(&definition(kind));
        }
        eventually("localpool's VolumeSnapshotClass", || {
            !SNAPSHOT_CLASS.all().get("localpool").is_null()
        });
        let is_needed = annotation(&CRD.all().get(&definition_of(SNAPSHOT)), APPROVAL) == STAND_IN;
        let stop = Arc::new(AtomicBool::new(!is_needed));
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            while !stopped.load(Relaxed) {
                // A request that fails is made again in the next pass.
                namespaces.iter().for_each(|namespace| drop(sync(namespace)));
                thread::sleep(Duration::from_millis(200));
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for SnapshotController {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}

fn definition(kind: Kind) -> Value {
    object(CRD, &definition_of(kind)).annotated(APPROVAL, STAND_IN).spec(json!({
        "group": GROUP,
        "names": {"kind": kind.name, "plural": kind.plural},
        "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
        "versions": [{
            "name": "v1",
            "served": true,
            "storage": true,
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        }],
    }))
}

fn list(all: &Collection) -> Result<Vec<Value>, String> {
    Ok(items(&call("GET", &all.0, JSON, &Value::Null)?["items"]).to_vec())
}

fn sync(namespace: &str) -> Result<(), String> {
    let snapshots = list(&SNAPSHOT.within(namespace))?;
    let (claims, contents) = (list(&CLAIM.within(namespace))?, list(&CONTENT.all())?);
    for claim in &claims {
        let is_being_taken =
            |it: &Value| source_of(it) == name_of(claim) && it["status"]["readyToUse"] != true;
        drop(hold(CLAIM, claim, ON_CLAIM, snapshots.iter().any(is_being_taken)));
    }
    for snapshot in &snapshots {
        let content = contents
            .iter()
            .find(|it| name_of(it) == content_name(snapshot) && points_at(it, snapshot));
        drop(match content {
            _ if is_deleted(snapshot) => delete(snapshot, content, &claims),
            Some(content) => bind(snapshot, content),
            None => create_content(snapshot, &claims),
        });
    }
    Ok(())
}

fn source_of(snapshot: &Value) -> &str {
    text(&snapshot["spec"]["source"]["persistentVolumeClaimName"])
}

fn content_name(snapshot: &Value) -> String {
    let named = snapshot["spec"]["source"]["volumeSnapshotContentName"].as_str();
    named.map_or(format!("snapcontent-{}", uid_of(snapshot)), Into::into)
}

fn points_at(content: &Value, snapshot: &Value) -> bool {
    let (reference, own) = (&content["spec"]["volumeSnapshotRef"], &snapshot["metadata"]);
    ["namespace", "name"].iter().all(|field| reference[field] == own[field])
        && (reference["uid"].is_null() || reference["uid"] == own["uid"])
}

fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn create_content(snapshot: &Value, claims: &[Value]) -> Result<(), String> {
    let claim = claims
        .iter()
        .find(|it| name_of(it) == source_of(snapshot) && it["status"]["phase"] == "Bound");
    let pv = PV.all().get(text(&claim.ok_or("no source")?["spec"]["volumeName"]));
    let csi = &pv["spec"]["csi"];
    let is_suited = |class: &Value| match snapshot["spec"]["volumeSnapshotClassName"].as_str() {
        Some(name) => name_of(class) == name,
        None => {
            class["driver"] == csi["driver"]
                && annotation(class, "snapshot.storage.kubernetes.io/is-default-class") == "true"
        }
    };
    let class = list(&SNAPSHOT_CLASS.all())?.into_iter().find(is_suited).filter(|_| !csi.is_null());
    let (class, own) = (class.ok_or("no class, or not a csi volume")?, &snapshot["metadata"]);
    let content = object(CONTENT, &content_name(snapshot)).spec(json!({
        "driver": class["driver"],
        "deletionPolicy": class["deletionPolicy"],
        "source": {"volumeHandle": csi["volumeHandle"]},
        "volumeSnapshotRef": {"namespace": own["namespace"], "name": own["name"], "uid": own["uid"]},
    }));
    hold(SNAPSHOT, snapshot, ON_SNAPSHOT, true)?;
    let content = content.with(json!({"metadata": {"finalizers": [ON_CONTENT]}}));
    call("POST", &CONTENT.all().0, JSON, &content).map(drop)
}

fn bind(snapshot: &Value, content: &Value) -> Result<(), String> {
    if content["spec"]["volumeSnapshotRef"]["uid"].is_null() {
        let bound = json!({"spec": {"volumeSnapshotRef": {"uid": uid_of(snapshot)}}});
        return CONTENT.all().try_patch(name_of(content), bound).map(drop);
    }
    hold(CONTENT, content, ON_CONTENT, true)?;
    hold(SNAPSHOT, snapshot, ON_SNAPSHOT, true)?;
    let of_content = &content["status"];
    let status = json!({
        "boundVolumeSnapshotContentName": name_of(content),
        "readyToUse": of_content["readyToUse"] == true,
        "restoreSize": of_content["restoreSize"].as_u64().map(localpool_api::Bytes),
        "error": of_content["error"],
    });
    // A snapshot that has been ready is not looked at again.
    if snapshot["status"]["readyToUse"] == true
        || snapshot["status"] == json!({}).with(status.clone())
    {
        return Ok(());
    }
    let own = SNAPSHOT.within(text(&snapshot["metadata"]["namespace"]));
    own.try_patch(&format!("{}/status", name_of(snapshot)), json!({"status": status})).map(drop)
}

fn delete(snapshot: &Value, content: Option<&Value>, claims: &[Value]) -> Result<(), String> {
    let Some(content) = content else { return hold(SNAPSHOT, snapshot, ON_SNAPSHOT, false) };
    let is_restoring = |it: &Value| {
        it["spec"]["dataSource"]["name"] == name_of(snapshot) && it["status"]["phase"] == "Pending"
    };
    if claims.iter().any(is_restoring) {
        return Ok(());
    }
    CONTENT.all().try_patch(name_of(content), json!({}).annotated(BEING_DELETED, "yes"))?;
    match text(&content["spec"]["deletionPolicy"]) {
        "Delete" => CONTENT.all().try_delete(name_of(content)).map(drop),
        _ => hold(SNAPSHOT, snapshot, ON_SNAPSHOT, false),
    }
}

/// Adds or removes a finalizer.
fn hold(kind: Kind, object: &Value, finalizer: &str, is_held: bool) -> Result<(), String> {
    let metadata = &object["metadata"];
    let mut finalizers = items(&metadata["finalizers"]).to_vec();
    match (finalizers.iter().any(|it| it == finalizer), is_held) {
        (false, true) if !is_deleted(object) => finalizers.push(finalizer.into()),
        (true, false) => finalizers.retain(|it| it != finalizer),
        _ => return Ok(()),
    }
    let patch = json!({"metadata": {"finalizers": finalizers, "resourceVersion": metadata["resourceVersion"]}});
    kind.within(text(&metadata["namespace"])).try_patch(name_of(object), patch).map(drop)
}
