//! A secondary index.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, btree_map::Entry},
};

/// Most keys have one value, so each holds a sorted vector, not a tree.
#[derive(Debug)]
pub(super) struct Index<K, V>(BTreeMap<K, Vec<V>>);

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V: Ord> Index<K, V> {
    pub fn get<'a, Q>(&'a self, key: &Q) -> std::slice::Iter<'a, V>
    where
        K: Borrow<Q>,
        Q: Ord + ?Sized,
    {
        self.0.get(key).map(Vec::as_slice).unwrap_or_default().iter()
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.values().flatten()
    }

    /// Moves an object's entries from what they were to what they are.
    pub fn update<T>(&mut self, change: [Option<&T>; 2], entries: impl Fn(&T) -> Vec<(K, V)>) {
        let [old, new] = change.map(|object| object.map(&entries).unwrap_or_default());
        if old == new {
            return;
        }
        for (key, value) in old {
            if let Entry::Occupied(mut values) = self.0.entry(key) {
                if let Ok(position) = values.get().binary_search(&value) {
                    values.get_mut().remove(position);
                }
                if values.get().is_empty() {
                    values.remove();
                }
            }
        }
        for (key, value) in new {
            let values = self.0.entry(key).or_insert_with(|| Vec::with_capacity(1));
            if let Err(position) = values.binary_search(&value) {
                values.insert(position, value);
            }
        }
    }
}
