//! A pool's StorageClass, and a node's CSIStorageCapacity.

use k8s_openapi::{
    api::storage::v1::{CSIStorageCapacity, StorageClass},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use localpool_api::{Bytes, NodeName, names};

use super::metadata::{named, owned_by, string_map};
use crate::model::Pool;

const DRIVER_LABEL: &str = "csi.storage.k8s.io/drivername";
/// Selects the capacity objects that the controller publishes.
pub const CAPACITY_SELECTOR: &str = "csi.storage.k8s.io/drivername=localpool.dev";

pub(crate) fn storage_class(pool: &Pool) -> StorageClass {
    let name = pool.meta.name();
    let has_options = !pool.spec.mount_options.is_empty();
    let marks = [
        (names::DEFAULT_CLASS, pool.spec.default_class),
        (names::MOUNT_OPTIONS_FROM_POOL, has_options),
    ];
    StorageClass {
        metadata: ObjectMeta {
            annotations: string_map(
                marks.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| (key, "true")),
            ),
            owner_references: owned_by("localpool.dev/v1alpha1", "LocalStoragePool", &pool.meta),
            ..named(name)
        },
        provisioner: names::DRIVER.into(),
        parameters: string_map([(names::POOL_PARAMETER, name)]),
        reclaim_policy: Some(pool.spec.reclaim_policy.to_string()),
        volume_binding_mode: Some("WaitForFirstConsumer".into()),
        allow_volume_expansion: Some(true),
        mount_options: has_options.then(|| pool.spec.mount_options.clone()),
        ..StorageClass::default()
    }
}

pub(crate) fn capacity(
    namespace: &str,
    node: &NodeName,
    class: &str,
    free: Bytes,
    largest: Bytes,
) -> CSIStorageCapacity {
    CSIStorageCapacity {
        metadata: ObjectMeta {
            namespace: Some(namespace.into()),
            labels: string_map([
                (DRIVER_LABEL, names::DRIVER.to_owned()),
                (names::NODE, node.label()),
            ]),
            annotations: string_map([(names::NODE_NAME, node.as_str())]),
            ..named(format!("localpool-{}", names::digest(&format!("{class}/{node}"))))
        },
        storage_class_name: class.into(),
        node_topology: Some(LabelSelector {
            match_labels: string_map([(names::NODE, node.label())]),
            match_expressions: None,
        }),
        capacity: Some(free.quantity()),
        maximum_volume_size: Some(largest.quantity()),
    }
}
