//! The controller's view of the cluster, indexed for the planners' questions.

mod denials;
mod index;
mod memory;
mod observe;
mod store;

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{Intent, NodeName, PathStatus, Phase, Stray, VolumeRecord, VolumeType};
pub use memory::Memo;
pub(crate) use memory::{Note, Refusal, Seen, Steer};

use self::{index::Index, memory::Memory};
use crate::{
    agent::{Origin, origin},
    objects, overlap,
    view::{
        Budget, Capacity, Claim, Class, Config, Key, Meta, Node, Pod, Pool, Pv, Site, StatefulSet,
        Volume,
    },
};

/// Something to plan. The same work is never planned or applied twice at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Claim(Key),
    Volume(String),
    Node(NodeName),
    StatefulSet(Key),
    Config(String),
    Pool(String),
}

/// The work that a change calls for.
#[derive(Debug, Default)]
pub struct Wakes {
    pub now: BTreeSet<Work>,
    /// Can wait a moment, so that a burst of changes costs one write.
    pub soon: BTreeSet<Work>,
}

/// Where and as what localpool itself runs.
#[derive(Clone, Debug, Default)]
pub struct Install {
    pub namespace: String,
    /// The image of the pod that mounts a dangling claim.
    pub image: String,
}

type Table<K, V> = BTreeMap<K, Box<V>>;

#[derive(Debug, Default)]
pub struct World {
    pub install: Install,
    pools: Table<String, Pool>,
    configs: Table<String, Config>,
    sites: Table<NodeName, Site>,
    volumes: Table<String, Volume>,
    classes: Table<String, Class>,
    capacities: Table<String, Capacity>,
    claims: Table<Key, Claim>,
    pvs: Table<String, Pv>,
    nodes: Table<NodeName, Node>,
    pods: Table<Key, Pod>,
    budgets: Table<Key, Budget>,
    stateful_sets: Table<Key, StatefulSet>,

    pods_by_claim: Index<Key, String>,
    pods_by_node: Index<NodeName, Key>,
    volumes_by_node: Index<NodeName, String>,
    pvs_by_node: Index<NodeName, String>,
    volumes_by_claim: Index<Key, String>,
    claims_by_class: Index<String, Key>,
    /// By namespace and workload UID.
    turn_holders: Index<Key, Key>,
    capacities_by_node: Index<NodeName, String>,
    sites_by_pool: Index<String, NodeName>,
    /// The nodes that report data without a PV, by the [`Key::digest`] of its claim.
    orphans_by_claim: Index<String, NodeName>,
    /// By namespace and `<template>-<set>`, which is how their claims' names begin.
    sets_by_prefix: Index<Key, String>,
    /// Nodes whose agent has never reported.
    unheard: BTreeSet<NodeName>,

    memory: Memory,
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
        site, sites: NodeName => Site;
        volume, volumes: str => Volume;
        class, classes: str => Class;
        claim, claims: Key => Claim;
        pv, pvs: str => Pv;
        node, nodes: NodeName => Node;
        pod, pods: Key => Pod;
        stateful_set, stateful_sets: Key => StatefulSet;
    }

    pub fn volume_count(&self) -> usize {
        self.volumes.len()
    }

    /// Every pod that names the claim, finished ones and the mount pod included.
    pub fn pods_naming<'a>(&'a self, claim: &Key) -> impl Iterator<Item = &'a Pod> {
        self.pods_by_claim.get(claim).filter_map(|name| self.pod(&claim.sibling(name)))
    }

    /// The pods that count as the claim's.
    pub fn pods_of(&self, claim: &Claim) -> Vec<&Pod> {
        let mount_pod = objects::mount_pod_name(claim);
        let counts = |pod: &&Pod| !pod.finished && pod.meta.name() != mount_pod;
        self.pods_naming(&claim.meta.key).filter(counts).collect()
    }

    /// A pod that may have a hostPath volume mounted though its claim is gone, as when the claim's
    /// finalizer was removed by hand. The agent cannot see such a mount, and the pod's next
    /// container would get whatever is in the directory by then.
    pub fn pod_left_on(&self, node: &NodeName, record: &VolumeRecord) -> Option<&Pod> {
        if record.volume_type != VolumeType::HostPath {
            return None;
        }
        let key = Key::of_claim(&record.claim);
        let had_the_old_claim = |pod: &Pod| {
            self.claim(&key).is_none_or(|claim| {
                claim.meta.uid != record.claim.uid && pod.created < claim.created
            })
        };
        self.pods_naming(&key)
            .find(|pod| !pod.finished && pod.node.as_ref() == Some(node) && had_the_old_claim(pod))
    }

    /// The pods that take up the node's resources.
    pub fn pods_on(&self, node: &NodeName) -> impl Iterator<Item = &Pod> {
        self.pods_by_node.get(node).filter_map(|key| self.pod(key)).filter(|pod| !pod.finished)
    }

    /// Whether the node has an agent pod, and none that is Ready.
    pub fn agent_is_down(&self, node: &NodeName) -> bool {
        self.agents_on(node).map(|pod| pod.ready).max() == Some(false)
    }

    pub fn agents_on(&self, node: &NodeName) -> impl Iterator<Item = &Pod> {
        self.pods_on(node)
            .filter(|pod| pod.agent && pod.meta.key.namespace == self.install.namespace)
    }

    /// What the agents found on their disks without a PoolVolume.
    pub fn strays(&self) -> impl Iterator<Item = (&Site, &Stray)> {
        self.sites().flat_map(|site| self.strays_at(site).map(move |stray| (site, stray)))
    }

    /// An agent's list lags, so it can still name a volume that has just been restored.
    pub(crate) fn strays_at<'a>(&'a self, site: &'a Site) -> impl Iterator<Item = &'a Stray> {
        site.status.iter().flat_map(|status| &status.strays).filter(|stray| {
            self.volume(&stray.name).is_none_or(|volume| {
                volume.spec.node.as_str() != site.meta.name() || !volume.means(&stray.volume)
            })
        })
    }

    /// The volume in use, other than `name`, whose directory overlaps the one that `record` names.
    pub fn volume_over(
        &self,
        node: &NodeName,
        name: &str,
        record: &VolumeRecord,
    ) -> Option<&Volume> {
        self.volumes_on(node).find(|other| {
            other.meta.name() != name
                && (other.spec.intent, &other.spec.volume.disk) == (Intent::Keep, &record.disk)
                && overlap(&other.spec.volume.location(), &record.location())
        })
    }

    /// The directories of a path that are named after a volume of which nothing else is known.
    /// One with a PV is another provisioner's, or is reported with its claim. One with the name of
    /// a stray is somebody's copy of that.
    pub fn unrecorded_in<'a>(
        &'a self,
        site: &'a Site,
        path: &'a PathStatus,
    ) -> impl Iterator<Item = (&'a str, Origin<'a>)> {
        let named = path.unrecorded.iter().filter_map(|it| Some((it.as_str(), origin(it)?)));
        named.filter(|(_, origin)| {
            self.pv(origin.name).is_none()
                && self
                    .strays_at(site)
                    .all(|it| it.name != origin.name || it.volume.path != path.path)
        })
    }

    /// Whether a node that is Ready has last reported the volume's data as there.
    pub fn is_intact(&self, volume: &Volume) -> bool {
        self.node(&volume.spec.node).is_some_and(|node| node.not_ready_since.is_none())
            && (volume.in_phase(Phase::Ready) || volume.in_phase(Phase::Used))
    }

    pub fn volumes_on(&self, node: &NodeName) -> impl Iterator<Item = &Volume> {
        self.volumes_by_node.get(node).filter_map(|name| self.volume(name))
    }

    /// Our PVs on the node.
    pub fn pvs_on(&self, node: &NodeName) -> impl Iterator<Item = &Pv> {
        self.pvs_by_node.get(node).filter_map(|name| self.pv(name))
    }

    /// The object that a piece of work is about.
    pub fn subject(&self, work: &Work) -> Option<&Meta> {
        match work {
            Work::Claim(key) => self.claim(key).map(|claim| &claim.meta),
            Work::Volume(name) => self.pv(name).map(|pv| &pv.meta),
            Work::Node(name) => self.site(name).map(|site| &site.meta),
            Work::StatefulSet(key) => self.stateful_set(key).map(|set| &set.meta),
            Work::Config(name) => self.config(name).map(|config| &config.meta),
            Work::Pool(name) => self.pool(name).map(|pool| &pool.meta),
        }
    }

    pub fn claims_in_class(&self, class: &str) -> impl Iterator<Item = &Claim> {
        self.claims_by_class.get(class).filter_map(|key| self.claim(key))
    }

    pub fn classes_of(&self, pool: &str) -> impl Iterator<Item = &Class> {
        self.classes().filter(move |class| class.pool() == Some(pool))
    }

    /// The nodes that have a path or volumes of the pool.
    pub fn nodes_of(&self, pool: &str) -> impl Iterator<Item = &Node> {
        self.sites_by_pool.get(pool).filter_map(|name| self.node(name))
    }

    pub fn capacities_of(&self, node: &NodeName) -> impl Iterator<Item = &Capacity> {
        self.capacities_by_node.get(node).filter_map(|name| self.capacities.get(name)).map(|c| &**c)
    }

    pub fn budgets_in(&self, namespace: &str) -> impl Iterator<Item = &Budget> {
        let from_namespace = self.budgets.range(Key::new(namespace, "")..);
        from_namespace.take_while(move |(key, _)| key.namespace == namespace).map(|(_, b)| &**b)
    }

    /// The claims whose names begin with `prefix.name`.
    pub fn claims_from(&self, prefix: Key) -> impl Iterator<Item = &Claim> {
        let within = self.claims.range(prefix.clone()..).take_while(move |(key, _)| {
            key.namespace == prefix.namespace && key.name.starts_with(&prefix.name)
        });
        within.map(|(_, claim)| &**claim)
    }

    /// The StatefulSet with a size annotation that the claim belongs to, and its template.
    pub fn sized_by<'a>(&self, claim: &'a Key) -> Option<(&StatefulSet, &'a str)> {
        let (prefix, ordinal) = claim.name.rsplit_once('-')?;
        ordinal.parse::<u32>().ok()?;
        let set = self.sets_by_prefix.get(&claim.sibling(prefix)).next()?;
        let template = prefix.strip_suffix(set.as_str())?.strip_suffix('-')?;
        Some((self.stateful_set(&claim.sibling(set))?, template))
    }

    /// The nodes that may have data of an earlier claim of this name.
    pub(crate) fn sites_with_data_of(&self, claim: &Key) -> impl Iterator<Item = &Site> {
        self.orphans_by_claim.get(&claim.digest()).filter_map(|node| self.site(node))
    }

    /// The nodes whose agent has never reported.
    pub(crate) fn unheard_sites(&self) -> impl Iterator<Item = &Site> {
        self.unheard.iter().filter_map(|node| self.site(node))
    }
}
