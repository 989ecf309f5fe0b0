//! The objects and indexes of a [`World`], and looking one object up.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::NodeName;

use super::{index::Index, memory::Memory};
use crate::model::{
    names::{CopyName, VolumeName},
    object::{Key, Kind, Target},
    view::{
        capacity::Capacity,
        claim::Claim,
        class::Class,
        copy::VolumeCopy,
        custom::{Config, Pool, PoolNode},
        moves::{Move, PoolMove},
        node::Node,
        pod::Pod,
        pv::Pv,
        snapshot::{Content, Snapshot, SnapshotClass},
        workload::{Budget, StatefulSet},
    },
};

/// Where and as what localpool itself runs.
#[derive(Clone, Debug, Default)]
pub struct Install {
    pub namespace: String,
    /// The image of the pod that mounts a dangling claim.
    pub image: String,
    /// Whether the CSIDriver has `storageCapacity: false`, so that the scheduler reads no capacity.
    pub scheduler_ignores_capacity: bool,
}

pub(super) type Table<K, V> = BTreeMap<K, Box<V>>;

#[derive(Debug, Default)]
pub struct World {
    pub install: Install,
    pub(super) pools: Table<String, Pool>,
    pub(super) configs: Table<String, Config>,
    pub(super) pool_nodes: Table<NodeName, PoolNode>,
    pub(super) copies: Table<CopyName, VolumeCopy>,
    pub(super) classes: Table<String, Class>,
    pub(super) capacities: Table<String, Capacity>,
    pub(super) claims: Table<Key, Claim>,
    pub(super) pvs: Table<VolumeName, Pv>,
    pub(super) nodes: Table<NodeName, Node>,
    pub(super) pods: Table<Key, Pod>,
    pub(super) budgets: Table<Key, Budget>,
    pub(super) stateful_sets: Table<Key, StatefulSet>,
    pub(super) volume_moves: Table<Key, Move>,
    pub(super) pool_moves: Table<String, PoolMove>,
    pub(super) snapshots: Table<Key, Snapshot>,
    pub(super) contents: Table<String, Content>,
    pub(super) snapshot_classes: Table<String, SnapshotClass>,
    /// The PoolVolumes that are snapshots. They are not in `copies`.
    pub(super) snapshot_copies: Table<CopyName, VolumeCopy>,
    pub(super) has_snapshot_api: bool,

    pub(super) pods_by_claim: Index<Key, String>,
    pub(super) pods_by_node: Index<NodeName, Key>,
    pub(super) copies_by_node: Index<NodeName, CopyName>,
    pub(super) pvs_by_node: Index<NodeName, VolumeName>,
    /// The PVs in which `release` has saved a claim, by that claim.
    pub(super) pvs_by_saved_claim: Index<Key, VolumeName>,
    /// The PVs whose claims are to be released automatically, by namespace.
    pub(super) pvs_to_release: Index<String, VolumeName>,
    pub(super) copies_by_claim: Index<Key, CopyName>,
    /// The copies that are to grow by themselves, by their claim.
    pub(super) copies_over_threshold: Index<Key, CopyName>,
    pub(super) claims_by_class: Index<String, Key>,
    /// By namespace and workload UID.
    pub(super) turn_holders: Index<Key, Key>,
    pub(super) capacities_by_node: Index<NodeName, String>,
    pub(super) nodes_by_pool: Index<String, NodeName>,
    /// The nodes that report data without a PV, by the [`Key::digest`] of its claim.
    pub(super) strays_by_claim: Index<String, NodeName>,
    /// By namespace and `<template>-<set>`, which is how their claims' names begin.
    pub(super) sets_by_prefix: Index<Key, String>,
    pub(super) pool_moves_by_volume: Index<VolumeName, String>,
    pub(super) snapshot_copies_by_node: Index<NodeName, CopyName>,
    pub(super) snapshot_copies_by_handle: Index<VolumeName, CopyName>,
    pub(super) contents_by_handle: Index<VolumeName, String>,
    /// The copies that take an instant of another, by that one.
    pub(super) readers_by_source: Index<CopyName, CopyName>,
    /// By the claim or VolumeSnapshot that is their data source.
    pub(super) unbound_claims_by_source: Index<Key, Key>,
    /// Our contents that are not ready, or are being deleted.
    pub(super) unfinished_contents: BTreeSet<String>,
    /// The configs that have a path with `evacuate`.
    pub(super) evacuating_configs: BTreeSet<String>,
    pub(super) unfinished_moves: BTreeSet<Key>,
    /// Nodes whose agent has never reported.
    pub(super) unreported: BTreeSet<NodeName>,

    /// Objects whose present version could not be decoded, each with the error. The tables may
    /// still hold an earlier version.
    pub(super) undecodable: BTreeMap<(Kind, Key), String>,

    pub(super) memory: Memory,
}

macro_rules! lookups {
    ($($one:ident, $all:ident: $key:ty => $view:ty;)+) => {$(
        pub fn $one(&self, key: &$key) -> Option<&$view> {
            self.$all.get(key).map(AsRef::as_ref)
        }

        pub fn $all(&self) -> impl Iterator<Item = &$view> {
            self.$all.values().map(AsRef::as_ref)
        }
    )+};
}

impl World {
    pub fn new(install: Install) -> Self {
        Self { install, ..Self::default() }
    }

    lookups! {
        pool, pools: str => Pool;
        config, configs: str => Config;
        pool_node, pool_nodes: NodeName => PoolNode;
        copy, copies: CopyName => VolumeCopy;
        class, classes: str => Class;
        claim, claims: Key => Claim;
        pv, pvs: VolumeName => Pv;
        node, nodes: NodeName => Node;
        pod, pods: Key => Pod;
        stateful_set, stateful_sets: Key => StatefulSet;
        volume_move, volume_moves: Key => Move;
        pool_move, pool_moves: str => PoolMove;
        snapshot, snapshots: Key => Snapshot;
        content, contents: str => Content;
        snapshot_class, snapshot_classes: str => SnapshotClass;
        snapshot_copy, snapshot_copies: CopyName => VolumeCopy;
    }

    pub fn copy_count(&self) -> usize {
        self.copies.len()
    }

    /// Why the object's present version could not be decoded, as when a later release wrote it.
    pub fn decoding_error(&self, object: &Target) -> Option<&str> {
        if self.undecodable.is_empty() {
            return None;
        }
        self.undecodable.get(&(object.kind, object.key.clone())).map(String::as_str)
    }

    pub fn undecodable(&self) -> impl Iterator<Item = (Target, &str)> {
        let each = self.undecodable.iter();
        each.map(|((kind, key), error)| (Target::named(*kind, key.clone()), error.as_str()))
    }
}
