//! Takes in what the agent's two watches deliver, and says what work each event calls for.

use std::collections::BTreeSet;

use localpool_api::NodeName;

use super::{found::CopyOnPath, inventory::Inventory};
use crate::model::{CopyName, Key, PoolNode, VolumeCopy};

#[derive(Clone, Debug)]
pub enum Event<T> {
    Put(T),
    Removed(Key),
    /// A list is complete. Whatever it lacks was deleted while nobody watched.
    Listed(BTreeSet<Key>),
}

/// The work that an event calls for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wakes {
    /// The paths to probe.
    pub paths: BTreeSet<String>,
    /// The copies to reconcile.
    pub copies: BTreeSet<CopyOnPath>,
    /// The IDs of the commands and repairs to answer.
    pub requests: Vec<String>,
}

impl Inventory {
    /// Takes in an event about this node's PoolNode. Only a list or a new spec calls for work.
    pub fn note_pool_node(&mut self, event: Event<PoolNode>) -> Wakes {
        let spec_of = |node: &PoolNode| (node.meta.uid.clone(), node.generation);
        let before = self.pool_node.as_ref().map(spec_of);
        let is_list = matches!(event, Event::Listed(_));
        match event {
            Event::Put(pool_node) => self.pool_node = Some(pool_node),
            Event::Listed(keys) if !keys.is_empty() => {}
            Event::Removed(_) | Event::Listed(_) => self.pool_node = None,
        }
        self.synced.pool_node |= is_list;
        // A PoolNode that is gone will be rebuilt, so the advertised slots stay as they were.
        if let Some(pool_node) = &self.pool_node {
            self.synced.slots = pool_node.spec.slots;
            // A request stays in the spec until it expires. One that an earlier agent answered is done.
            for answer in pool_node.status.iter().flat_map(|status| &status.answers) {
                self.answers.entry(answer.id.clone()).or_insert_with(|| answer.clone());
            }
        }
        if !is_list && before == self.pool_node.as_ref().map(spec_of) {
            return Wakes::default();
        }
        let mut paths = self.require_thorough_probes();
        paths.extend(self.spec().known_disks.iter().map(|known| known.path.clone()));
        Wakes { paths, requests: self.request_ids().cloned().collect(), ..Wakes::default() }
    }

    /// Takes in an event about a PoolVolume. One whose spec names another node counts as removed.
    pub fn note_pool_volume(&mut self, node: &NodeName, event: Event<VolumeCopy>) -> Wakes {
        let (name, after) = match event {
            Event::Put(copy) => (copy.name.clone(), Some(copy).filter(|it| it.spec.node == *node)),
            Event::Removed(key) => (key.name.into(), None),
            Event::Listed(keys) => return self.note_pool_volume_list(&keys),
        };
        let before = match after {
            Some(copy) => self.pool_volumes.insert(name.clone(), copy),
            None => self.pool_volumes.remove(&name),
        };
        let copies = self.places_of(&name).chain(before.as_ref().map(CopyOnPath::of)).collect();
        Wakes { copies, ..Wakes::default() }
    }

    fn note_pool_volume_list(&mut self, keys: &BTreeSet<Key>) -> Wakes {
        self.pool_volumes.retain(|name, _| keys.contains(&name.key()));
        self.synced.pool_volumes = true;
        // A thorough probe protects the directories of copies that have lost their records.
        let paths = self.require_thorough_probes();
        let names = self.pool_volumes.keys().chain(self.entries().map(|(name, _)| name));
        let copies = names.flat_map(|name| self.places_of(name)).collect();
        Wakes { paths, copies, ..Wakes::default() }
    }

    /// Each path on which a copy of this name is, or is meant to be.
    fn places_of(&self, name: &CopyName) -> impl Iterator<Item = CopyOnPath> {
        let recorded = self.paths.iter().filter(|(_, state)| state.entries.contains_key(name));
        let meant = self.pool_volumes.get(name).map(CopyOnPath::of);
        recorded.map(|(path, _)| CopyOnPath::new(path, name)).chain(meant)
    }

    /// Makes each path's next probe a thorough one, and returns the known and the configured paths.
    fn require_thorough_probes(&mut self) -> BTreeSet<String> {
        self.paths.values_mut().for_each(|state| state.generation = 0);
        let configured = self.spec().paths.iter().map(|wanted| &wanted.path);
        configured.chain(self.paths.keys()).cloned().collect()
    }
}
