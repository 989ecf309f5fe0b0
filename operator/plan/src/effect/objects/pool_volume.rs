//! A PoolVolume, with the labels by which its agent watches it.

use localpool_api::{PoolVolume, PoolVolumeSpec, names};

use super::metadata::string_map;
use crate::model::CopyName;

pub fn pool_volume(name: &CopyName, spec: PoolVolumeSpec) -> PoolVolume {
    let labels = [(names::NODE, spec.node.label()), (names::POOL, spec.volume.pool.clone())];
    let mut volume = PoolVolume::new(name.as_str(), spec);
    volume.metadata.labels = string_map(labels);
    volume
}
