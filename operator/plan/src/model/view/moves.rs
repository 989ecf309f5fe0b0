//! VolumeMoves, and the PoolMoves that record those under way.

use localpool_api::{
    MovePhase, MoveStage, MovedVolume, NodeName, PoolMoveSpec, VolumeMove, VolumeMoveSpec,
    VolumeMoveStatus, names,
};
use serde::{Deserialize, Serialize};

use super::fields::variant;
use crate::model::{
    names::{CopyName, VolumeName},
    object::{Key, Kind, Meta, Target},
    time::Timestamp,
};

/// Before the UID of its VolumeMove, in the name of a PoolMove.
const POOL_MOVE_PREFIX: &str = "move-";

/// A VolumeMove.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub meta: Meta,
    pub generation: i64,
    pub created: Timestamp,
    pub spec: VolumeMoveSpec,
    pub status: VolumeMoveStatus,
    /// Set if localpool has created it.
    pub purpose: Option<Purpose>,
}

/// The value of the label [`names::MOVE_FOR`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Evacuate,
    Stranded,
}

impl Move {
    pub fn phase(&self) -> MovePhase {
        self.status.phase.unwrap_or_default()
    }

    pub fn pool_move_name(&self) -> String {
        format!("{POOL_MOVE_PREFIX}{}", self.meta.uid)
    }

    /// The claims that it names, and those that are known to come along.
    pub fn claim_keys(&self) -> impl Iterator<Item = Key> {
        self.spec.claims.iter().chain(&self.status.claims).map(|name| self.meta.key.sibling(name))
    }
}

impl From<VolumeMove> for Move {
    fn from(object: VolumeMove) -> Self {
        let labels = object.metadata.labels.as_ref();
        Self {
            meta: Meta::of(Kind::Move, &object.metadata),
            generation: object.metadata.generation.unwrap_or_default(),
            purpose: variant(labels.and_then(|labels| labels.get(names::MOVE_FOR))),
            created: object.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            spec: object.spec,
            status: object.status.unwrap_or_default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PoolMove {
    pub meta: Meta,
    pub created: Timestamp,
    pub finalizers: Vec<String>,
    pub spec: PoolMoveSpec,
}

impl PoolMove {
    /// Its VolumeMove, and no later one of that name.
    pub fn volume_move(&self) -> Target {
        let key = Key::new(&self.spec.claim_namespace, &self.spec.volume_move);
        let uid = self.meta.name().strip_prefix(POOL_MOVE_PREFIX).unwrap_or_default();
        Target::with_uid(Kind::Move, key, uid)
    }

    pub fn volume_names(&self) -> impl Iterator<Item = VolumeName> {
        self.spec.volumes.iter().map(|it| CopyName::from(it.source.name.as_str()).volume())
    }

    pub fn volume(&self, name: &VolumeName) -> Option<&MovedVolume> {
        self.spec.volumes.iter().zip(self.volume_names()).find(|it| it.1 == *name).map(|it| it.0)
    }

    pub fn claim_keys(&self) -> impl Iterator<Item = Key> {
        self.spec.volumes.iter().map(|it| Key::of_claim(&it.source.volume.claim))
    }

    /// Whether a source or a target is on the node.
    pub fn is_on(&self, node: &NodeName) -> bool {
        self.spec.volumes.iter().any(|it| it.source.node == *node || it.target.node == *node)
    }

    /// Whether a cancel has yet to give the sources back to the pods.
    pub fn is_switching_back(&self) -> bool {
        self.spec.stage == MoveStage::Cancelling && self.spec.old_pods.is_some()
    }
}

impl From<localpool_api::PoolMove> for PoolMove {
    fn from(object: localpool_api::PoolMove) -> Self {
        Self {
            meta: Meta::of(Kind::PoolMove, &object.metadata),
            created: object.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            finalizers: object.metadata.finalizers.unwrap_or_default(),
            spec: object.spec,
        }
    }
}
