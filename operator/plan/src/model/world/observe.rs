//! What a change of each kind means for the indexes, and which work it calls for.

use std::collections::BTreeSet;

use localpool_api::{NodeName, names};

use super::{
    tables::World,
    work::{Wakes, Work},
};
use crate::model::{
    lifecycle::Stage,
    names::CopyName,
    object::Key,
    origin::origin,
    view::{
        capacity::Capacity,
        claim::Claim,
        class::Class,
        copy::VolumeCopy,
        custom::{Config, Pool, PoolNode},
        node::Node,
        pod::Pod,
        pv::Pv,
        workload::{Budget, StatefulSet},
    },
};

/// An object before and after.
type Change<'a, T> = [Option<&'a T>; 2];

fn sides<T>(change: Change<'_, T>) -> impl Iterator<Item = &T> {
    change.into_iter().flatten()
}

pub(super) fn differs<'a, T, V: PartialEq>(
    change: Change<'a, T>,
    aspect: impl Fn(&'a T) -> V,
) -> bool {
    change[0].map(&aspect) != change[1].map(&aspect)
}

impl World {
    pub(super) fn on_pool(&mut self, change: Change<Pool>, wakes: &mut Wakes) {
        let Some(name) = sides(change).next().map(|pool| pool.meta.name()) else { return };
        if !differs(change, |pool| (&pool.meta.uid, &pool.spec)) {
            wakes.soon.insert(Work::Pool(name.into()));
            return;
        }
        wakes.now.insert(Work::Pool(name.into()));
        self.wake_nodes(wakes);
        self.wake_statuses(wakes);
        self.wake_unfinished_copies(wakes);
        self.wake_waiting_moves(wakes);
        self.classes_of(name).for_each(|class| self.wake_class(class.meta.name(), wakes));
        let copies = self
            .copies()
            .filter(|copy| copy.spec.volume.pool == name || copy.spec.volume.storage_class == name);
        for copy in copies {
            wakes.now.extend([Work::Volume(copy.name.volume()), Work::Claim(copy.claim_key())]);
        }
    }

    pub(super) fn on_config(&mut self, change: Change<Config>, wakes: &mut Wakes) {
        wakes.soon.extend(sides(change).map(|config| Work::Config(config.meta.name().into())));
        if differs(change, |config| &config.spec) {
            self.wake_nodes(wakes);
            self.note_evacuation(change, wakes);
            wakes.soon.extend(sides(change).map(|config| Work::Pool(config.spec.pool.clone())));
        }
    }

    pub(super) fn on_pool_node(&mut self, change: Change<PoolNode>, wakes: &mut Wakes) {
        let node = |pool_node: &PoolNode| NodeName::from(pool_node.meta.name());
        self.nodes_by_pool.update(change, |pool_node| {
            let found = pool_node.status.iter().flat_map(|status| &status.paths);
            let pools = found.flat_map(|path| &path.pools).map(|used| &used.pool);
            let wanted = pool_node.spec.paths.iter().map(|path| &path.pool);
            pools.chain(wanted).map(|pool| (pool.clone(), node(pool_node))).collect()
        });
        self.strays_by_claim.update(change, |pool_node| {
            let Some(status) = &pool_node.status else { return Vec::new() };
            let listed = status.strays.iter();
            let directories = status.paths.iter().flat_map(|path| &path.unrecorded);
            let unrecorded = directories.filter_map(|directory| origin(directory)?.claim_key());
            (listed.map(|stray| Key::of_claim(&stray.volume.claim)).chain(unrecorded))
                .map(|claim| claim.digest())
                .chain(status.unlisted_orphans.iter().cloned())
                .map(|digest| (digest, node(pool_node)))
                .collect()
        });
        let Some(node) = sides(change).next().map(node) else { return };
        let was_unreported = self.unreported.remove(&node);
        if change[1].is_some_and(|pool_node| pool_node.status.is_none()) {
            self.unreported.insert(node.clone());
        } else if was_unreported {
            let unbound = self.claims().filter(|claim| claim.volume.is_none());
            unbound.for_each(|claim| self.wake_with_siblings(&claim.meta.key, wakes));
        }
        // The next claim of a stray's name is told of it, and held up by an orphan.
        if differs(change, |pool_node| pool_node.status.as_ref().map(|status| &status.strays)) {
            for stray in sides(change).flat_map(|it| &it.status).flat_map(|it| &it.strays) {
                let claim = Key::of_claim(&stray.volume.claim);
                self.wake_siblings_soon(&claim, wakes);
                wakes.soon.insert(Work::Claim(claim));
            }
        }
        if differs(change, |pool_node| pool_node.status.as_ref().map(|status| &status.snapshots)) {
            let found = change[1].iter().flat_map(|it| &it.status).flat_map(|it| &it.snapshots);
            wakes
                .now
                .extend(found.map(|it| Work::Snapshot(CopyName::from(it.name.as_str()).volume())));
        }
        if differs(change, |pool_node| &pool_node.spec.paths) {
            let retaining = self.copies_on(&node).filter(|it| it.stage() == Stage::Retaining);
            wakes.now.extend(retaining.map(|copy| Work::Volume(copy.name.volume())));
        }
        self.wake_moves_on(&node, wakes);
        self.wake_unfinished_copies(wakes);
        wakes.now.insert(Work::Node(node));
        self.wake_statuses(wakes);
        self.wake_waiting_claims(wakes);
    }

    pub(super) fn on_copy(&mut self, change: Change<VolumeCopy>, wakes: &mut Wakes) {
        self.copies_by_node
            .update(change, |copy| vec![(copy.spec.node.clone(), copy.name.clone())]);
        self.copies_by_claim.update(change, |copy| vec![(copy.claim_key(), copy.name.clone())]);
        self.copies_over_threshold.update(change, |copy| {
            copy.over_threshold()
                .map(|_| (copy.claim_key(), copy.name.clone()))
                .into_iter()
                .collect()
        });
        self.note_reader(change, wakes);
        let [before, after] = change.map(|copy| copy.map(VolumeCopy::promised));
        for copy in sides(change) {
            wakes.now.insert(Work::Volume(copy.name.volume()));
            self.wake_with_siblings(&copy.claim_key(), wakes);
            self.wake_moves_of(&copy.name.volume(), wakes);
            self.wake_releases_in(&copy.spec.volume.claim.namespace, wakes);
            self.wake_readers_of(&copy.claim_key(), wakes);
            wakes.soon.insert(Work::Pool(copy.spec.volume.pool.clone()));
            let pace = if after < before { &mut wakes.now } else { &mut wakes.soon };
            pace.insert(Work::Node(copy.spec.node.clone()));
        }
        if after > before {
            wakes.soon.extend(self.refused_on(change.map(|it| Some(&it?.spec.node))));
        }
        // An adoption can take the last slot of a node that has no room, and no capacity changes.
        let is_adopted = before.is_none() && sides(change).any(|copy| !copy.stage().is_new());
        if after < before || is_adopted {
            self.wake_waiting_claims(wakes);
        }
    }

    pub(super) fn on_class(&mut self, change: Change<Class>, wakes: &mut Wakes) {
        for class in sides(change) {
            wakes.now.insert(Work::Pool(class.meta.name().into()));
            wakes.soon.extend(class.pool().map(|pool| Work::Pool(pool.into())));
            self.wake_class(class.meta.name(), wakes);
        }
        let [before, after] = change.map(|class| class?.annotations().get(names::RELEASE_AFTER));
        if before != after {
            let claims = sides(change).flat_map(|it| self.claims_by_class.get(it.meta.name()));
            claims.for_each(|claim| self.wake_volumes_of(claim, wakes));
            self.wake_releases(wakes);
        }
        if sides(change).any(Class::is_ours) {
            self.wake_waiting_moves(wakes);
            self.wake_nodes(wakes);
        }
    }

    pub(super) fn on_capacity(&mut self, change: Change<Capacity>, wakes: &mut Wakes) {
        self.capacities_by_node.update(change, |c| vec![(c.node.clone(), c.meta.name().into())]);
        wakes.soon.extend(sides(change).map(|capacity| Work::Node(capacity.node.clone())));
        // A refused claim is handed back once the scheduler has been told.
        wakes.now.extend(self.refused_on(change.map(|it| Some(&it?.node))));
        wakes.now.extend(self.memory.lowered_capacities.keys().cloned().map(Work::Claim));
        // Another claim may have taken the room that one without a node was counting on.
        self.wake_waiting_claims(wakes);
    }

    pub(super) fn on_claim(&mut self, change: Change<Claim>, wakes: &mut Wakes) {
        self.claims_by_class.update(change, |c| vec![(c.class.clone(), c.meta.key.clone())]);
        self.turn_holders.update(change, |claim| {
            let workloads = claim.restart().into_iter().flat_map(|restart| restart.workloads);
            workloads.map(|uid| (claim.meta.key.sibling(&uid), claim.meta.key.clone())).collect()
        });
        self.unbound_claims_by_source.update(change, |claim| {
            let source = claim.source_key.as_deref().filter(|_| claim.volume.is_none());
            source.map(|source| (source.clone(), claim.meta.key.clone())).into_iter().collect()
        });
        let Some(key) = sides(change).next().map(|claim| &claim.meta.key) else { return };
        self.wake_readers_of(key, wakes);
        if sides(change).any(|claim| claim.is_copied()) {
            self.wake_rollbacks(wakes);
        }
        if differs(change, |claim| &claim.meta.uid) {
            self.memory.forget_claim(key);
        }
        self.memory.carry_released_source(change);
        if differs(change, |claim| (claim.restart(), claim.annotation(names::RELEASED_SOURCE))) {
            self.wake_waiting_claims(wakes);
        }
        self.wake_with_siblings(key, wakes);
        self.wake_volumes_of(key, wakes);
        // It may be another claim of a pod that is being moved.
        self.wake_moves_in(&key.namespace, wakes);
        self.wake_releases_in(&key.namespace, wakes);
        for claim in sides(change) {
            wakes.now.extend(claim.volume.clone().map(Work::Volume));
            self.wake_moves_of(&claim.volume_name(), wakes);
            let pool = self.class(&claim.class).and_then(Class::pool);
            wakes.soon.extend(pool.map(|pool| Work::Pool(pool.into())));
        }
        // An adopted claim's class may be none of the pool's.
        let copies = self.copies_for(key);
        wakes.soon.extend(copies.map(|copy| Work::Pool(copy.spec.volume.pool.clone())));
        let set = self.sized_by(key).map(|(set, _)| set.meta.key.clone());
        wakes.soon.extend(set.map(Work::StatefulSet));
    }

    pub(super) fn on_pv(&mut self, change: Change<Pv>, wakes: &mut Wakes) {
        self.pvs_by_node.update(change, |pv| {
            pv.ours.iter().map(|ours| (ours.node.clone(), pv.name.clone())).collect()
        });
        self.pvs_by_saved_claim.update(change, |pv| {
            pv.saved_claim.iter().map(|_| (pv.claim_key(), pv.name.clone())).collect()
        });
        self.note_release(change, wakes);
        for pv in sides(change) {
            wakes.soon.extend(pv.ours.iter().map(|ours| Work::Node(ours.node.clone())));
            wakes.now.insert(Work::Volume(pv.name.clone()));
            self.wake_moves_of(&pv.name, wakes);
            self.wake_readers_of(&pv.claim_key(), wakes);
            self.wake_with_siblings(&pv.claim_key(), wakes);
        }
    }

    pub(super) fn on_node(&mut self, change: Change<Node>, wakes: &mut Wakes) {
        let Some(name) = sides(change).next().map(|node| &node.name) else { return };
        wakes.now.insert(Work::Node(name.clone()));
        self.wake_moves_on(name, wakes);
        self.wake_snapshots_on(name, wakes);
        self.wake_releases(wakes);
        self.wake_unfinished_copies(wakes);
        for copy in self.copies_on(name) {
            wakes.now.insert(Work::Volume(copy.name.volume()));
            wakes.now.insert(Work::Claim(copy.claim_key()));
        }
        self.wake_statuses(wakes);
        self.wake_waiting_claims(wakes);
    }

    pub(super) fn on_pod(&mut self, change: Change<Pod>, wakes: &mut Wakes) {
        self.pods_by_claim.update(change, |pod| {
            pod.claim_keys().map(|claim| (claim, pod.meta.name().to_owned())).collect()
        });
        self.pods_by_node.update(change, |pod| {
            pod.node.iter().map(|node| (node.clone(), pod.meta.key.clone())).collect()
        });
        for pod in sides(change) {
            for claim in pod.claim_keys() {
                self.wake_volumes_of(&claim, wakes);
                self.wake_readers_of(&claim, wakes);
                wakes.now.insert(Work::Claim(claim));
            }
            self.wake_moves_in(&pod.meta.key.namespace, wakes);
            self.wake_releases_in(&pod.meta.key.namespace, wakes);
            if pod.agent {
                pod.node.iter().for_each(|node| self.wake_moves_on(node, wakes));
                wakes.now.extend(pod.node.clone().map(Work::Node));
                self.wake_unfinished_copies(wakes);
                self.wake_statuses(wakes);
            }
            if pod.agent || pod.finished || change[1].is_none() {
                self.wake_waiting_claims(wakes);
            }
        }
    }

    pub(super) fn on_budget(&mut self, change: Change<Budget>, wakes: &mut Wakes) {
        sides(change).for_each(|budget| self.wake_moves_in(&budget.meta.key.namespace, wakes));
        self.wake_waiting_claims(wakes);
    }

    pub(super) fn on_stateful_set(&mut self, change: Change<StatefulSet>, wakes: &mut Wakes) {
        let prefixes = |set: &StatefulSet| {
            let (key, name) = (&set.meta.key, set.meta.name());
            let entry = |template| (key.sibling(&format!("{template}-{name}")), name.to_owned());
            let all = set.templates.keys().filter(|_| !set.for_claims.is_empty());
            BTreeSet::from_iter(set.sizes.keys().chain(all))
                .into_iter()
                .map(entry)
                .collect::<Vec<_>>()
        };
        self.sets_by_prefix.update(change, prefixes);
        for set in sides(change) {
            wakes.now.insert(Work::StatefulSet(set.meta.key.clone()));
            self.wake_moves_in(&set.meta.key.namespace, wakes);
            self.wake_releases_in(&set.meta.key.namespace, wakes);
            let claims = prefixes(set).into_iter().flat_map(|(prefix, _)| self.claims_from(prefix));
            for claim in claims {
                wakes.now.insert(Work::Claim(claim.meta.key.clone()));
                if differs(change, |set| &set.for_claims) {
                    self.wake_volumes_of(&claim.meta.key, wakes);
                }
            }
        }
    }

    /// The claims that wait on one of `nodes`, which is chosen for them or holds their volume.
    fn refused_on(&self, nodes: Change<NodeName>) -> impl Iterator<Item = Work> {
        let is_there = move |key: &&Key| {
            let chosen = self.claim(key).and_then(Claim::selected_node);
            let mut copies = self.copies_by_claim.get(key).filter_map(|name| self.copy(name));
            let is_among = |name: &NodeName| sides(nodes).any(|node| node == name);
            chosen.as_ref().is_some_and(is_among) || copies.any(|it| is_among(&it.spec.node))
        };
        self.memory.waiting_claims.iter().filter(is_there).cloned().map(Work::Claim)
    }
}
