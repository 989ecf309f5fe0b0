//! How users and backup tools take, restore and delete snapshots, and clone claims.

use localpool_api::names;
use localpool_plan::model::{Binding, Kind, VolumeName};
use serde_json::json;

use crate::{
    model::{Action, Api, Cluster},
    objects::{self, NAMESPACE},
};

/// Few, so that names are used again.
const SNAPSHOTS: [&str; 3] = ["s1", "s2", "s3"];
/// The workloads whose one claim has a data source.
const COPIES: [&str; 2] = ["x", "y"];

/// The actions that begin a copy.
pub const COPYING: [Action; 5] = [
    Cluster::snapshot_any_claim,
    Cluster::snapshot_any_claim,
    Cluster::clone_any_claim,
    Cluster::restore_any_snapshot,
    Cluster::roll_any_claim_back,
];

pub const AROUND_SNAPSHOTS: [Action; 7] = [
    |cluster| cluster.delete_any(Kind::Snapshot),
    |cluster| cluster.delete_any(Kind::Snapshot),
    Cluster::hand_any_snapshot_over,
    Cluster::retain_any_snapshot,
    Cluster::delete_any_retained_content,
    Cluster::restore_any_snapshot,
    Cluster::change_max_pause,
];

impl Api {
    pub fn take_snapshot(&mut self, name: &str, claim: &str) -> Option<()> {
        let snapshot = objects::snapshot(name, json!({"persistentVolumeClaimName": claim}));
        self.create(Kind::Snapshot, snapshot).ok()
    }

    /// Creates a VolumeSnapshot and its content for a snapshot that exists.
    pub fn pre_provision(&mut self, name: &str, handle: &VolumeName) -> Option<()> {
        let content = format!("content-{}", self.writes);
        let snapshot = objects::snapshot(name, json!({"volumeSnapshotContentName": content}));
        self.create(Kind::Snapshot, snapshot).ok()?;
        let spec = json!({
            "driver": names::DRIVER,
            "deletionPolicy": "Delete",
            "source": {"snapshotHandle": handle},
            "volumeSnapshotRef": {"namespace": NAMESPACE, "name": name},
        });
        self.create(Kind::Content, json!({"metadata": {"name": content}, "spec": spec})).ok()
    }
}

impl Cluster {
    /// Deploys a workload whose one claim is made from a claim or a VolumeSnapshot.
    pub fn deploy_copy(&mut self, name: &str, gib: u64, kind: Kind, source: &str) -> Option<()> {
        let claim = format!("{name}0");
        self.api.create(Kind::Claim, objects::claim_from(&claim, gib, kind, source)).ok()?;
        self.workloads.insert(name.into(), vec![claim]);
        Some(())
    }

    /// Nearly always one that is bound, with its size in GiB.
    fn any_source_claim(&mut self) -> Option<(String, u64)> {
        let takes_any = self.rng.u8(..8) == 0;
        let claims = self.api.truth.claims().filter(|it| takes_any || it.binding == Binding::Bound);
        let claim = self.rng.choice(claims.collect::<Vec<_>>())?;
        Some((claim.meta.name().into(), claim.request.0 >> 30))
    }

    fn snapshot_any_claim(&mut self) -> Option<()> {
        let (claim, _) = self.any_source_claim()?;
        self.api.take_snapshot(self.rng.choice(SNAPSHOTS)?, &claim)
    }

    fn clone_any_claim(&mut self) -> Option<()> {
        let ((source, gib), name) = (self.any_source_claim()?, self.rng.choice(COPIES)?);
        let gib = gib + self.rng.u64(..2);
        self.deploy_copy(name, gib, Kind::Claim, &source)
    }

    fn restore_any_snapshot(&mut self) -> Option<()> {
        let (snapshot, name) = (self.any(Kind::Snapshot)?.key.name, self.rng.choice(COPIES)?);
        let gib = self.rng.u64(1..=4);
        self.deploy_copy(name, gib, Kind::Snapshot, &snapshot)
    }

    fn roll_any_claim_back(&mut self) -> Option<()> {
        let snapshot = self.rng.choice(self.api.truth.snapshots().collect::<Vec<_>>())?;
        let spec = json!({
            "claims": [snapshot.claim.as_ref()?],
            "snapshot": snapshot.meta.name(),
            "restartPods": self.rng.choice(["Never", "Any", "Any"]),
        });
        self.api.create(Kind::Move, objects::volume_move(self.rng.choice(["r1", "r2"])?, spec)).ok()
    }

    /// As Velero does, though perhaps too late: a second content names the same snapshot.
    fn hand_any_snapshot_over(&mut self) -> Option<()> {
        let contents = self.api.truth.contents();
        let handles: Vec<_> = contents.filter_map(|it| it.status.snapshot_handle.clone()).collect();
        let handle = self.rng.choice(handles)?.into();
        self.api.pre_provision(self.rng.choice(SNAPSHOTS)?, &handle)
    }

    fn retain_any_snapshot(&mut self) -> Option<()> {
        let target = self.any(Kind::Content)?;
        let handle = self.api.truth.content(&target.key.name)?.handle.clone()?;
        self.executor.oracle.instants.retained.insert(handle);
        self.api.merge(&target, &json!({"spec": {"deletionPolicy": "Retain"}})).ok()
    }

    fn delete_any_retained_content(&mut self) -> Option<()> {
        let truth = &self.api.truth;
        let left =
            truth.contents().find(|it| !it.deletes && truth.snapshot(&it.snapshot).is_none());
        self.api.delete(&left?.meta.target()).ok()
    }

    /// No pause is long enough under the first limit.
    fn change_max_pause(&mut self) -> Option<()> {
        let limit = self.rng.choice(["0s", "5s", "1m"]);
        self.edit_any(Kind::Pool, json!({"snapshots": {"maxPause": limit}}))
    }
}
