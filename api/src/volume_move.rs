//! VolumeMove: a request to move claims' data to another node, disk or backend.

use std::{borrow::Cow, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Bytes, NodeName, Reason, RestartPods, VolumeType, config::SIZE_PATTERN, schema};

/// What to move, and where to. With claims alone, the volumes leave their node. With path, pool,
/// volumeType, snapshot or leavePath and no node, they stay on their node if they can.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "localpool.dev",
    version = "v1alpha1",
    kind = "VolumeMove",
    doc = "Moves the data of claims to another node, disk or backend while their pods run. It is carried out once; deleting it before then cancels it.",
    namespaced,
    shortname = "vmove",
    category = "localpool",
    status = "VolumeMoveStatus",
    derive = "PartialEq",
    annotation("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    annotation("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    annotation("helm.sh/resource-policy", "keep"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "From", type_ = "string", json_path = ".status.from"),
    printcolumn(name = "To", type_ = "string", json_path = ".status.to"),
    printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(transform = immutable_but_for_bandwidth)]
#[serde(rename_all = "camelCase")]
pub struct VolumeMoveSpec {
    /// The names of 1 to 32 claims in this namespace. When the node changes, the other localpool
    /// claims of their pods come along.
    #[schemars(length(min = 1, max = 32), inner(length(min = 1, max = 253)))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub claims: Vec<String>,
    /// The node to move to. If unset, the best one that can run the pods and hold the claims.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub node: Option<NodeName>,
    /// The path to move to, which must be one of the pool's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = [{
        "rule": "self.startsWith('/')",
        "message": "path must be absolute, like /mnt/data",
    }]))]
    pub path: Option<String>,
    /// Moves the volumes to any other path than the one that they are on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leave_path: bool,
    /// The pool to move to. The volumes take its backend, and the claims keep their class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub pool: Option<String>,
    /// The kind of PV that the volumes get. If unset they keep theirs, but an Image is always csi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume_type: Option<VolumeType>,
    /// Makes it a rollback: the new copy is filled from this VolumeSnapshot, and what the claim holds
    /// now goes to the trash. There must be exactly one claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub snapshot: Option<String>,
    /// Which pods may be evicted. Owned: those that a controller replaces. Any: bare pods too, which
    /// are saved and created again. Never: the move goes on copying until the pods are stopping.
    #[serde(default)]
    pub restart_pods: RestartPods,
    /// The most that is copied of each claim in a second while the pods run, like 100Mi. It can be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "bandwidth_schema")]
    pub bandwidth: Option<Bytes>,
}

/// How far the move has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = schema::unobserved_by_default)]
pub struct VolumeMoveStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready: the move is done. Degraded: it needs a person. Reconciling and Stalled follow kstatus.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::keyed_by_type)]
    pub conditions: Vec<Condition>,
    /// Waiting: nothing has been copied. Copying: the pods run on the source. Switching: they are
    /// stopped for the last round. Done and Failed are final.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<MovePhase>,
    /// What it is doing or waiting for, or why it failed, as one word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The particulars of the reason.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The claims that move, with those that come along.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
    /// The node and paths that the volumes leave.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub from: String,
    /// The node and paths that they go to.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub to: String,
    /// The bytes of the volumes' files that are on the target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copied: Option<Bytes>,
    /// The bytes of the volumes' files, as of the latest round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Bytes>,
    /// Copied and total, rounded for reading.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub progress: String,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub enum MovePhase {
    #[default]
    Waiting,
    Copying,
    Switching,
    Done,
    Failed,
}

impl MovePhase {
    pub const ALL: &[Self] =
        &[Self::Waiting, Self::Copying, Self::Switching, Self::Done, Self::Failed];

    /// Whether nothing more is done for the move.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Failed)
    }
}

schema::display_as_serialized!(MovePhase);

fn bandwidth_schema(_: &mut SchemaGenerator) -> Schema {
    schema::text_with_advice(
        &format!("^{SIZE_PATTERN}$"),
        "type(self) == string && self.matches('[1-9].*[ikMGTPE]$')",
        "bandwidth is in bytes per second, above zero and with a unit, like 100Mi; remove it for no limit",
    )
}

fn immutable_but_for_bandwidth(schema: &mut Schema) {
    let fields =
        ["claims", "node", "path", "leavePath", "pool", "volumeType", "snapshot", "restartPods"];
    let rule = |field: &str| {
        let unchanged: Cow<str> = match field {
            "leavePath" => {
                "self.?leavePath.orValue(false) == oldSelf.?leavePath.orValue(false)".into()
            }
            // The API server cannot bound the cost of comparing two optional values.
            _ => format!(
                "has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field})"
            )
            .into(),
        };
        let message = format!("{field} cannot change; delete the VolumeMove and create another");
        json!({ "rule": unchanged, "message": message })
    };
    let one_claim = json!({
        "rule": "!has(self.snapshot) || size(self.claims) == 1",
        "message": "a snapshot is of one claim; name only that claim",
    });
    let rules = fields.map(rule).into_iter().chain([one_claim]);
    schema.insert("x-kubernetes-validations".into(), Value::from_iter(rules));
}
