//! PoolMove: the controller's record of a move that is under way.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Bytes, Cause, CopyPlace, NodeName, RestartPods, VolumeRecord, schema};

/// All that it takes to finish or cancel a move. Only the controller writes it.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "localpool.dev",
    version = "v1alpha1",
    kind = "PoolMove",
    doc = "Internal: a move that is under way. To cancel one, delete its VolumeMove.",
    derive = "PartialEq",
    annotation("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    annotation("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    annotation("helm.sh/resource-policy", "keep"),
    printcolumn(name = "Namespace", type_ = "string", json_path = ".spec.claimNamespace"),
    printcolumn(name = "VolumeMove", type_ = "string", json_path = ".spec.volumeMove"),
    printcolumn(name = "Stage", type_ = "string", json_path = ".spec.stage"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct PoolMoveSpec {
    /// The namespace of the claims and of the VolumeMove.
    pub claim_namespace: String,
    /// The name of the VolumeMove, whose UID is in this object's name. Empty if it is not known.
    pub volume_move: String,
    /// How far the move has got.
    pub stage: MoveStage,
    /// As in the VolumeMove.
    pub restart_pods: RestartPods,
    /// The volumes, which are all committed together.
    pub volumes: Vec<MovedVolume>,
    /// The UIDs of the owners of the claims' pods. Each has one move at a time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<String>,
    /// How often switching was cancelled after pods had been stopped.
    #[serde(default)]
    pub cancels: u32,
    /// Why switching or the whole move was last cancelled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancel: Option<Cancel>,
    /// When the stage began, or the last round was last seen to get further.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progressed: Option<Time>,
    /// The bytes that the targets had received by then.
    #[serde(default)]
    pub received: Bytes,
    /// The pods that may have seen a PV that named the source. Listed once every PV is replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_pods: Option<Vec<OldPod>>,
    /// The UIDs of pods that may have started on other files, which lay where a copy was due to go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stand_in_pods: Vec<String>,
    /// PVs as JSON by their name, kept while they are deleted and created again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub saved_pvs: BTreeMap<String, String>,
    /// Bare pods as JSON by their UID, kept while they are evicted and created again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub saved_pods: BTreeMap<String, String>,
}

/// Copying: the pods run on the sources. Switching: the PVs name the targets, and the sources are
/// still the volumes. Committed: the targets are the volumes. Cancelling: the PVs are pointed back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum MoveStage {
    #[default]
    Copying,
    Switching,
    Committed,
    Cancelling,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MovedVolume {
    /// The copy that the volume leaves.
    pub source: MovedCopy,
    /// The copy that is filled from it.
    pub target: MovedCopy,
    /// In a rollback, the snapshot that the target is filled from instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<CopyPlace>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MovedCopy {
    /// The name of its PoolVolume.
    pub name: String,
    /// The node that holds it.
    pub node: NodeName,
    /// Its record, as of when the move began.
    pub volume: VolumeRecord,
}

impl MovedCopy {
    pub fn place(&self) -> CopyPlace {
        CopyPlace {
            name: self.name.clone(),
            node: self.node.clone(),
            path: self.volume.path.clone(),
            disk: self.volume.disk.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cancel {
    /// Why.
    pub cause: Cause,
    /// What follows once the pods can use the sources again.
    pub then: AfterCancel,
}

/// Copy: keep the targets, and switch again later. Wait: remove them, and choose new ones. Fail:
/// remove them, and end the move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum AfterCancel {
    Copy,
    Wait,
    Fail,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OldPod {
    /// The pod's name.
    pub name: String,
    /// The pod's UID.
    pub uid: String,
    /// Whether the move stops it, and so expects a replacement.
    pub is_replaced: bool,
    /// Its termination grace period, in seconds.
    pub grace: u32,
}

schema::display_as_serialized!(MoveStage);
