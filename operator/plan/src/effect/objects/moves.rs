//! A VolumeMove that localpool asks for itself, and the PoolMove that records any move.

use localpool_api::{PoolMove, PoolMoveSpec, VolumeMove, VolumeMoveSpec, names};
use serde_json::json;

use super::metadata::string_map;
use crate::model::{Key, Purpose};

pub(crate) fn volume_move(key: &Key, purpose: Purpose, spec: VolumeMoveSpec) -> VolumeMove {
    let mut object = VolumeMove::new(&key.name, spec);
    object.metadata.namespace = Some(key.namespace.clone());
    object.metadata.labels = string_map(json!(purpose).as_str().map(|it| (names::MOVE_FOR, it)));
    object
}

pub(crate) fn pool_move(name: &str, spec: PoolMoveSpec) -> PoolMove {
    let mut object = PoolMove::new(name, spec);
    object.metadata.finalizers = Some(vec![names::MOVE_FINALIZER.into()]);
    object
}
