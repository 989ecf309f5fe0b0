//! Takes snapshots in a test, and removes them when it ends.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use super::case::Case;
use super::cluster::api::*;
use super::cluster::node::on;
use super::cluster::objects::*;
use super::snapshot_controller::SnapshotController;
use super::wait::until;

/// Has a file for each volume that the agent has paused.
pub const PAUSE_NOTES: &str = "/var/lib/kubelet/plugins/localpool.dev/paused";

/// The snapshot API, for a test's namespace and its second one.
pub struct Snapshots<'a> {
    case: &'a Case,
    namespaces: Vec<String>,
    _controller: SnapshotController,
}

pub fn snapshot_of(claim: &str, name: &str) -> Value {
    object(SNAPSHOT, name).spec(json!({"source": {"persistentVolumeClaimName": claim}}))
}

pub fn restored_from(snapshot: &str, claim: Value) -> Value {
    claim.spec(json!({"dataSource": {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": snapshot}}))
}

pub fn cloned_from(source: &str, claim: Value) -> Value {
    claim.spec(json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": source}}))
}

pub fn handle_of(content: &Value) -> &str {
    text(&content["status"]["snapshotHandle"])
}

/// The containers of a node that are frozen, by their IDs.
pub fn frozen(node: &str) -> Vec<String> {
    let search = "grep -rlsx --include=freezer.state --include=cgroup.freeze -e FROZEN -e FREEZING -e 1 /sys/fs/cgroup || true";
    on(node, search).lines().map(|file| file.rsplit('/').nth(1).unwrap().to_owned()).collect()
}

impl<'a> Snapshots<'a> {
    pub fn of(case: &'a Case) -> Self {
        let namespaces = vec![case.name.clone(), format!("{}-2", case.name)];
        Self { case, _controller: SnapshotController::start(namespaces.clone()), namespaces }
    }

    /// Takes a snapshot with the default class, and returns its content.
    #[track_caller]
    pub fn take(&self, claim: &str, name: &str) -> Value {
        self.case.apply(snapshot_of(claim, name));
        self.ready(name)
    }

    /// Waits until a VolumeSnapshot is ready, and returns its content.
    #[track_caller]
    pub fn ready(&self, name: &str) -> Value {
        self.case.wait(SNAPSHOT, name, |it| it["status"]["readyToUse"] == true);
        self.content(name)
    }

    #[track_caller]
    pub fn content(&self, snapshot: &str) -> Value {
        let name = |it: &Value| text(&it["status"]["boundVolumeSnapshotContentName"]).to_owned();
        CONTENT.all().get(&name(&self.case.wait(SNAPSHOT, snapshot, |it| !name(it).is_empty())))
    }

    /// Waits until a VolumeSnapshot's content has an error with `part` in it, and returns the message.
    #[track_caller]
    pub fn failed(&self, name: &str, part: &str) -> String {
        let message = |it: &Value| text(&it["status"]["error"]["message"]).to_owned();
        let content =
            self.case.wait(CONTENT, name_of(&self.content(name)), |it| message(it).contains(part));
        assert_eq!(content["status"]["readyToUse"], false);
        message(&content)
    }

    /// The PoolVolumes of this test's snapshots.
    pub fn copies(&self) -> Vec<Value> {
        let mut all = POOL_VOLUME.all().list();
        all.retain(|it| {
            !it["spec"]["volume"]["snapshot"].is_null()
                && it["spec"]["volume"]["claim"]["namespace"] == self.case.name
        });
        all
    }

    fn remove_all(&self) {
        let contents = || {
            let mut all = CONTENT.all().list();
            all.retain(|it| {
                self.namespaces
                    .iter()
                    .any(|own| it["spec"]["volumeSnapshotRef"]["namespace"] == *own)
            });
            all
        };
        let remove = || {
            let left = contents();
            for content in &left {
                drop(
                    CONTENT
                        .all()
                        .try_patch(name_of(content), json!({"spec": {"deletionPolicy": "Delete"}})),
                );
                drop(CONTENT.all().try_delete(name_of(content)));
            }
            // A pending claim would hold its snapshot, and an unfinished snapshot its claim.
            for namespace in &self.namespaces {
                [VOLUME_MOVE, STATEFUL_SET, DEPLOYMENT, JOB, POD, CLAIM, SNAPSHOT]
                    .iter()
                    .for_each(|kind| kind.within(namespace).delete_all());
            }
            let others = self
                .namespaces
                .iter()
                .flat_map(|it| [SNAPSHOT, CLAIM].map(|kind| kind.within(it).list()).concat())
                .chain(self.copies());
            left.into_iter().chain(others).map(|it| name_of(&it).to_owned()).collect::<Vec<_>>()
        };
        until("the snapshots to go", remove, Vec::is_empty);
    }
}

impl Drop for Snapshots<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return self.remove_all();
        }
        self.case.print_diagnostics();
        drop(catch_unwind(AssertUnwindSafe(|| self.remove_all())));
    }
}
