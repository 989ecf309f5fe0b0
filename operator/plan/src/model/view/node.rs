//! Nodes.

use k8s_openapi::api::core::v1 as core;
use localpool_api::NodeName;

use super::{
    pod::{Pod, Resources},
    string_map::StringMap,
};
use crate::model::{
    object::{Kind, Meta},
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub meta: Meta,
    pub name: NodeName,
    pub labels: StringMap,
    /// Only the taints that keep pods away, so none with PreferNoSchedule.
    pub taints: Vec<core::Taint>,
    pub cordoned: bool,
    pub not_ready_since: Option<Timestamp>,
    pub allocatable: Resources,
}

impl Node {
    /// Whether a pod of this node is Ready. A pod stays so in the API for a while after its node has gone.
    pub fn serves(&self, pod: &Pod) -> bool {
        pod.ready
            && !pod.meta.terminating
            && self.not_ready_since.is_none()
            && !self.is_out_of_service()
    }

    /// Whether somebody has declared that it is shut down and will not come back soon.
    pub fn is_out_of_service(&self) -> bool {
        self.taints.iter().any(|taint| taint.key == "node.kubernetes.io/out-of-service")
    }
}

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let meta = Meta::of(Kind::Node, &node.metadata);
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let ready = status.conditions.into_iter().flatten().find(|found| found.type_ == "Ready");
        let not_ready_since = match ready {
            Some(ready) if ready.status == "True" => None,
            other => {
                let changed = other.and_then(|ready| ready.last_transition_time);
                Some(changed.or(node.metadata.creation_timestamp).map(|t| t.0).unwrap_or_default())
            }
        };
        let mut taints = spec.taints.unwrap_or_default();
        taints.retain(|taint| taint.effect != "PreferNoSchedule");
        Self {
            name: meta.name().into(),
            meta,
            labels: node.metadata.labels.unwrap_or_default().into(),
            taints,
            cordoned: spec.unschedulable == Some(true),
            not_ready_since,
            allocatable: Resources::of(status.allocatable.as_ref()),
        }
    }
}
