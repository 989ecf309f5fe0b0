//! The planners' questions that span several objects.

use localpool_api::{NodeName, OutgoingStep, PathStatus, Stray, VolumeRecord, VolumeType};

use super::{
    tables::{Table, World},
    work::Work,
};
use crate::model::{
    lifecycle::Stage,
    names::{CopyName, VolumeName},
    object::{Key, Meta},
    origin::{Origin, origin},
    paths::overlap,
    view::{
        capacity::Capacity,
        claim::Claim,
        class::Class,
        copy::VolumeCopy,
        custom::PoolNode,
        node::Node,
        pod::Pod,
        pv::Pv,
        snapshot::Snapshot,
        workload::{Budget, StatefulSet},
    },
};

impl World {
    /// The name of the copy that is the volume: the one that its PV names, or would name. Until a move
    /// is committed that is its source, though the PV names the target.
    pub fn active_copy_name(&self, volume: &VolumeName) -> CopyName {
        if let Some(pv) = self.pv(volume).filter(|pv| pv.uncommitted.is_none()) {
            return pv.copy_name();
        }
        let marked = self.pv(volume).and_then(|pv| pv.uncommitted.as_deref());
        let source = marked.map(|it| CopyName::from(it.source.name.as_str()));
        source.filter(|source| source.volume() == *volume).unwrap_or_else(|| {
            let whole = self.copies_of(volume).filter(|copy| {
                copy.stage() != Stage::Filling && copy.outgoing_step() != Some(OutgoingStep::Retire)
            });
            let latest = whole.max_by_key(|copy| {
                (copy.stage().is_in_adoption(), !copy.stage().is_new(), copy.name.epoch())
            });
            latest.map_or_else(|| volume.first_copy(), |copy| copy.name.clone())
        })
    }

    pub fn active_copy(&self, volume: &VolumeName) -> Option<&VolumeCopy> {
        self.copy(&self.active_copy_name(volume))
    }

    /// Every copy of the volume that has a PoolVolume.
    pub fn copies_of<'a>(
        &'a self,
        volume: &VolumeName,
    ) -> impl Iterator<Item = &'a VolumeCopy> + use<'a> {
        // The table is sorted by name, so it needs no index for this.
        let prefix = volume.later_copies_prefix();
        let from_prefix = self.copies.range(CopyName::from(prefix.as_str())..);
        let later = from_prefix.take_while(move |(name, _)| name.as_str().starts_with(&prefix));
        let first = self.copy(&volume.first_copy());
        let volume = volume.clone();
        let candidates = first.into_iter().chain(later.map(|(_, copy)| copy.as_ref()));
        candidates.filter(move |copy| copy.name.volume() == volume)
    }

    /// The claim that the copy was made for or last bound to, if it still exists.
    pub fn claim_of(&self, copy: &VolumeCopy) -> Option<&Claim> {
        self.claim(&copy.claim_key()).filter(|claim| claim.meta.uid == copy.spec.volume.claim.uid)
    }

    /// The claim that the PV refers to, if it still exists.
    pub fn claim_bound_to(&self, pv: &Pv) -> Option<&Claim> {
        self.claim(&pv.claim_key()).filter(|claim| claim.meta.uid == pv.claim.uid)
    }

    /// The copies that were made for, or last bound to, a claim of this name.
    pub fn copies_for(&self, claim: &Key) -> impl Iterator<Item = &VolumeCopy> {
        self.copies_by_claim.get(claim).filter_map(|name| self.copy(name))
    }

    /// The PVs in which `release` has saved a claim of this name.
    pub fn pvs_with_saved(&self, claim: &Key) -> impl Iterator<Item = &Pv> {
        self.pvs_by_saved_claim.get(claim).filter_map(|name| self.pv(name))
    }

    /// Every pod that names the claim, finished ones and the mount pod included.
    pub fn pods_naming<'a>(&'a self, claim: &Key) -> impl Iterator<Item = &'a Pod> {
        self.pods_by_claim.get(claim).filter_map(|name| self.pod(&claim.sibling(name)))
    }

    /// The pods that count as the claim's.
    pub fn pods_of(&self, claim: &Claim) -> Vec<&Pod> {
        let mount_pod = claim.mount_pod_name();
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
    pub fn strays(&self) -> impl Iterator<Item = (&PoolNode, &Stray)> {
        self.pool_nodes()
            .flat_map(|pool_node| self.strays_at(pool_node).map(move |stray| (pool_node, stray)))
    }

    /// The strays of one node. An agent's list lags, so it can still name a copy that has just been
    /// restored; that one is left out.
    pub(crate) fn strays_at<'a>(
        &'a self,
        pool_node: &'a PoolNode,
    ) -> impl Iterator<Item = &'a Stray> {
        pool_node.status.iter().flat_map(|status| &status.strays).filter(|stray| {
            self.copy(&stray.name.as_str().into()).is_none_or(|copy| {
                copy.spec.node.as_str() != pool_node.meta.name()
                    || !copy.is_same_copy(&stray.volume)
            })
        })
    }

    /// The copy in service, other than `name`, whose directory overlaps the one that `record` names.
    pub fn copy_over(
        &self,
        node: &NodeName,
        name: &CopyName,
        record: &VolumeRecord,
    ) -> Option<&VolumeCopy> {
        self.copies_on(node).find(|other| {
            other.name != *name
                && other.stage().is_in_service()
                && other.spec.volume.disk == record.disk
                && overlap(&other.spec.volume.location(), &record.location())
        })
    }

    /// The directories of a path that are named after a volume of which nothing else is known.
    /// One with a PV is another provisioner's, or is reported with its claim. One with the name of
    /// a stray is somebody's copy of that.
    pub fn unrecorded_in<'a>(
        &'a self,
        pool_node: &'a PoolNode,
        path: &'a PathStatus,
    ) -> impl Iterator<Item = (&'a str, Origin<'a>)> {
        let named = path.unrecorded.iter().filter_map(|it| Some((it.as_str(), origin(it)?)));
        named.filter(|(_, origin)| {
            self.pv(&CopyName::from(origin.name).volume()).is_none()
                && self
                    .strays_at(pool_node)
                    .all(|it| it.name != origin.name || it.volume.path != path.path)
        })
    }

    /// Whether the node exists and is Ready.
    pub fn is_node_ready(&self, name: &NodeName) -> bool {
        self.node(name).is_some_and(|node| node.not_ready_since.is_none())
    }

    /// Whether a node that is Ready has last reported the copy's data as there.
    pub fn is_intact(&self, copy: &VolumeCopy) -> bool {
        self.is_node_ready(&copy.spec.node) && copy.is_mountable()
    }

    pub fn copies_on(&self, node: &NodeName) -> impl Iterator<Item = &VolumeCopy> {
        self.copies_by_node.get(node).filter_map(|name| self.copy(name))
    }

    /// Our PVs on the node.
    pub fn pvs_on(&self, node: &NodeName) -> impl Iterator<Item = &Pv> {
        self.pvs_by_node.get(node).filter_map(|name| self.pv(name))
    }

    /// The object that a piece of work is about.
    pub fn object_of(&self, work: &Work) -> Option<&Meta> {
        match work {
            Work::Claim(key) => self.claim(key).map(|claim| &claim.meta),
            Work::Volume(name) => self.pv(name).map(|pv| &pv.meta),
            Work::Node(name) => self.pool_node(name).map(|pool_node| &pool_node.meta),
            Work::StatefulSet(key) => self.stateful_set(key).map(|set| &set.meta),
            Work::Config(name) => self.config(name).map(|config| &config.meta),
            Work::Pool(name) => self.pool(name).map(|pool| &pool.meta),
            Work::Move(name) => self.move_behind(self.pool_move(name)?).map(|it| &it.meta),
            Work::Snapshot(handle) => self.contents_of(handle).next().map(|content| &content.meta),
            Work::Release(workload) => {
                let is_begun = |pv: &&Pv| pv.releasing.as_deref() == Some(&workload.name);
                self.pvs_to_release(&workload.namespace).find(is_begun).map(|pv| &pv.meta)
            }
            Work::MoveQueue | Work::OwnMoves | Work::SnapshotClass => None,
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
        self.nodes_by_pool.get(pool).filter_map(|name| self.node(name))
    }

    pub fn capacities_of(&self, node: &NodeName) -> impl Iterator<Item = &Capacity> {
        self.capacities_by_node.get(node).filter_map(|name| self.capacities.get(name)).map(|c| &**c)
    }

    pub fn budgets_in(&self, namespace: &str) -> impl Iterator<Item = &Budget> {
        in_namespace(&self.budgets, namespace)
    }

    pub fn pods_in<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        in_namespace(&self.pods, namespace)
    }

    pub fn snapshots_in(&self, namespace: &str) -> impl Iterator<Item = &Snapshot> {
        in_namespace(&self.snapshots, namespace)
    }

    pub fn stateful_sets_in(&self, namespace: &str) -> impl Iterator<Item = &StatefulSet> {
        in_namespace(&self.stateful_sets, namespace)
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
        self.annotated_set_of(claim).filter(|(set, template)| set.sizes.contains_key(*template))
    }

    /// The StatefulSet that the claim belongs to, if that has an annotation for it, and its template.
    pub fn annotated_set_of<'a>(&self, claim: &'a Key) -> Option<(&StatefulSet, &'a str)> {
        let (prefix, ordinal) = claim.name.rsplit_once('-')?;
        ordinal.parse::<u32>().ok()?;
        let set = self.sets_by_prefix.get(&claim.sibling(prefix)).next()?;
        let template = prefix.strip_suffix(set.as_str())?.strip_suffix('-')?;
        Some((self.stateful_set(&claim.sibling(set))?, template))
    }

    /// The value of an annotation on the claim, or else on its StatefulSet.
    pub fn inherited_annotation<'a>(&'a self, claim: &'a Claim, name: &str) -> Option<&'a str> {
        claim.annotation(name).or_else(|| {
            let (set, _) = self.annotated_set_of(&claim.meta.key)?;
            set.for_claims.get(name).map(String::as_str)
        })
    }

    pub fn claims_in<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Claim> + use<'a> {
        in_namespace(&self.claims, namespace)
    }

    /// The nodes that may have data of an earlier claim of this name.
    pub(crate) fn pool_nodes_with_data_of(&self, claim: &Key) -> impl Iterator<Item = &PoolNode> {
        self.strays_by_claim.get(&claim.digest()).filter_map(|node| self.pool_node(node))
    }

    /// The nodes whose agent has never reported.
    pub(crate) fn unreported_pool_nodes(&self) -> impl Iterator<Item = &PoolNode> {
        self.unreported.iter().filter_map(|node| self.pool_node(node))
    }
}

fn in_namespace<'a, T>(
    table: &'a Table<Key, T>,
    namespace: &str,
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    // No namespace sorts between this one and this one with a NUL after it.
    let (first, beyond) = (Key::new(namespace, ""), Key::new(format!("{namespace}\0"), ""));
    table.range(first..beyond).map(|(_, object)| &**object)
}
