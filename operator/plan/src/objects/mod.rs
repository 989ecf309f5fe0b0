//! The objects that the controller writes.

mod mount_pod;
mod pv;
mod storage;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use localpool_api::{PoolVolume, PoolVolumeSpec, names};
pub(crate) use mount_pod::mount_pod;
pub use mount_pod::mount_pod_name;
pub(crate) use pv::read_claim_ref;
pub use pv::{persistent_volume, read_pv};
pub use storage::CAPACITY_SELECTOR;
pub(crate) use storage::{capacity, storage_class};

use crate::view::Meta;

pub fn pool_volume(name: &str, spec: PoolVolumeSpec) -> PoolVolume {
    let labels = [(names::NODE, spec.node.label()), (names::POOL, spec.volume.pool.clone())];
    let mut volume = PoolVolume::new(name, spec);
    volume.metadata.labels = map(labels);
    volume
}

fn map<V: Into<String>>(
    entries: impl IntoIterator<Item = (&'static str, V)>,
) -> Option<std::collections::BTreeMap<String, String>> {
    Some(entries.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect())
}

fn named(name: impl Into<String>) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

fn owned_by(api_version: &str, kind: &str, owner: &Meta) -> Option<Vec<OwnerReference>> {
    Some(vec![OwnerReference {
        api_version: api_version.into(),
        kind: kind.into(),
        name: owner.name().into(),
        uid: owner.uid.clone(),
        ..OwnerReference::default()
    }])
}
