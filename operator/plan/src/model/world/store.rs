//! Takes in additions, changes and deletions.

use localpool_api::NodeName;

use super::{
    observe::differs,
    tables::{Table, World},
    work::{Wakes, Work},
};
use crate::model::{
    names::{CopyName, VolumeName},
    object::{Key, Kind, Meta},
    view::{copy::VolumeCopy, object::Object},
};

fn names<K: ToString, V>(table: &Table<K, V>) -> Vec<Key> {
    table.keys().map(|name| Key::global(name.to_string())).collect()
}

/// Stores or removes an object and, if that changes anything, calls its handler.
macro_rules! store {
    ($world:ident.$table:ident[$key:expr] = $new:expr, $handler:ident) => {{
        let (key, new) = ($key, $new);
        let mut wakes = Wakes::default();
        if $world.$table.get(&key) != new.as_ref() {
            let old = match new.clone() {
                Some(new) => $world.$table.insert(key, new),
                None => $world.$table.remove(&key),
            };
            let change = [old.as_deref(), new.as_deref()];
            if let Some(old) = change[0]
                && differs(change, |object| &object.meta.uid)
            {
                $world.memory.forget_object(&old.meta.uid);
            }
            $world.$handler(change, &mut wakes);
        }
        wakes
    }};
}

impl World {
    /// Takes in an object that was added or changed.
    pub fn put(&mut self, object: impl Into<Object>) -> Wakes {
        let object = object.into();
        let unblocked = self.forget_decoding_error(object.meta().kind, &object.meta().key);
        self.store(object).and(unblocked)
    }

    /// Takes in a version of an object that cannot be decoded. That object is left alone from now on.
    pub fn put_undecodable(&mut self, kind: Kind, key: Key, error: String) -> Wakes {
        let wakes = self.wake_dependents(kind, &key);
        self.undecodable.insert((kind, key), error);
        wakes
    }

    fn forget_decoding_error(&mut self, kind: Kind, key: &Key) -> Wakes {
        match !self.undecodable.is_empty()
            && self.undecodable.remove(&(kind, key.clone())).is_some()
        {
            true => self.wake_dependents(kind, key),
            false => Wakes::default(),
        }
    }

    /// Wakes the work that leaves this object alone while it cannot be decoded.
    fn wake_dependents(&self, kind: Kind, key: &Key) -> Wakes {
        let mut wakes = Wakes::default();
        match kind {
            Kind::PoolNode => wakes.now.extend([Work::Node(key.name.as_str().into())]),
            Kind::PoolVolume => {
                let volume = CopyName::from(key.name.as_str()).volume();
                wakes.now.extend(self.pv(&volume).map(|pv| Work::Claim(pv.claim_key())));
                self.wake_moves_of(&volume, &mut wakes);
                wakes.now.extend([Work::Snapshot(volume.clone()), Work::Volume(volume)]);
            }
            Kind::Content => wakes
                .now
                .extend(self.contents().filter_map(|it| it.handle.clone()).map(Work::Snapshot)),
            Kind::PoolMove => wakes.now.extend([Work::Move(key.name.clone()), Work::MoveQueue]),
            _ => {}
        }
        wakes
    }

    fn store(&mut self, object: Object) -> Wakes {
        let name = |meta: &Meta| meta.name().to_owned();
        match object {
            Object::Pool(o) => store!(self.pools[name(&o.meta)] = Some(o), on_pool),
            Object::Config(o) => store!(self.configs[name(&o.meta)] = Some(o), on_config),
            Object::PoolNode(o) => {
                store!(self.pool_nodes[NodeName::from(o.meta.name())] = Some(o), on_pool_node)
            }
            Object::Copy(o) => self.store_copy(o.name.clone(), Some(o)),
            Object::Class(o) => store!(self.classes[name(&o.meta)] = Some(o), on_class),
            Object::Capacity(o) => store!(self.capacities[name(&o.meta)] = Some(o), on_capacity),
            Object::Claim(o) => store!(self.claims[o.meta.key.clone()] = Some(o), on_claim),
            Object::Pv(o) => store!(self.pvs[o.name.clone()] = Some(o), on_pv),
            Object::Node(o) => store!(self.nodes[o.name.clone()] = Some(o), on_node),
            Object::Pod(o) => store!(self.pods[o.meta.key.clone()] = Some(o), on_pod),
            Object::Budget(o) => store!(self.budgets[o.meta.key.clone()] = Some(o), on_budget),
            Object::StatefulSet(o) => {
                store!(self.stateful_sets[o.meta.key.clone()] = Some(o), on_stateful_set)
            }
            Object::Move(o) => store!(self.volume_moves[o.meta.key.clone()] = Some(o), on_move),
            Object::PoolMove(o) => store!(self.pool_moves[name(&o.meta)] = Some(o), on_pool_move),
            Object::Snapshot(o) => {
                store!(self.snapshots[o.meta.key.clone()] = Some(o), on_snapshot)
            }
            Object::Content(o) => store!(self.contents[name(&o.meta)] = Some(o), on_content),
            Object::SnapshotClass(o) => {
                store!(self.snapshot_classes[name(&o.meta)] = Some(o), on_snapshot_class)
            }
        }
    }

    /// Puts a PoolVolume in the table of volumes or of snapshots, and takes it out of the other.
    fn store_copy(&mut self, name: CopyName, copy: Option<Box<VolumeCopy>>) -> Wakes {
        let (snapshot, volume) = match copy {
            Some(copy) if copy.is_snapshot() => (Some(copy), None),
            other => (None, other),
        };
        let wakes = store!(self.snapshot_copies[name.clone()] = snapshot, on_snapshot_copy);
        wakes.and(store!(self.copies[name] = volume, on_copy))
    }

    /// Takes in a deletion.
    pub fn remove(&mut self, kind: Kind, key: Key) -> Wakes {
        let unblocked = self.forget_decoding_error(kind, &key);
        self.unstore(kind, key).and(unblocked)
    }

    fn unstore(&mut self, kind: Kind, key: Key) -> Wakes {
        match kind {
            Kind::Pool => store!(self.pools[key.name] = None, on_pool),
            Kind::Config => store!(self.configs[key.name] = None, on_config),
            Kind::PoolNode => {
                store!(self.pool_nodes[NodeName::from(key.name)] = None, on_pool_node)
            }
            Kind::PoolVolume => self.store_copy(key.name.into(), None),
            Kind::Class => store!(self.classes[key.name] = None, on_class),
            Kind::Capacity => store!(self.capacities[key.name] = None, on_capacity),
            Kind::Claim => store!(self.claims[key] = None, on_claim),
            Kind::Pv => store!(self.pvs[VolumeName::from(key.name)] = None, on_pv),
            Kind::Node => store!(self.nodes[NodeName::from(key.name)] = None, on_node),
            Kind::Pod => store!(self.pods[key] = None, on_pod),
            Kind::Budget => store!(self.budgets[key] = None, on_budget),
            Kind::StatefulSet => store!(self.stateful_sets[key] = None, on_stateful_set),
            Kind::Move => store!(self.volume_moves[key] = None, on_move),
            Kind::PoolMove => store!(self.pool_moves[key.name] = None, on_pool_move),
            Kind::Snapshot => store!(self.snapshots[key] = None, on_snapshot),
            Kind::Content => store!(self.contents[key.name] = None, on_content),
            Kind::SnapshotClass => {
                store!(self.snapshot_classes[key.name] = None, on_snapshot_class)
            }
        }
    }

    /// Everything known of a kind, to tell what a fresh list lacks.
    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        let mut keys = self.decoded_keys(kind);
        keys.extend(self.undecodable.keys().filter(|it| it.0 == kind).map(|(_, key)| key.clone()));
        keys
    }

    fn decoded_keys(&self, kind: Kind) -> Vec<Key> {
        match kind {
            Kind::Pool => names(&self.pools),
            Kind::Config => names(&self.configs),
            Kind::PoolNode => names(&self.pool_nodes),
            Kind::PoolVolume => [names(&self.copies), names(&self.snapshot_copies)].concat(),
            Kind::Class => names(&self.classes),
            Kind::Capacity => self.capacities.values().map(|c| c.meta.key.clone()).collect(),
            Kind::Claim => self.claims.keys().cloned().collect(),
            Kind::Pv => names(&self.pvs),
            Kind::Node => names(&self.nodes),
            Kind::Pod => self.pods.keys().cloned().collect(),
            Kind::Budget => self.budgets.keys().cloned().collect(),
            Kind::StatefulSet => self.stateful_sets.keys().cloned().collect(),
            Kind::Move => self.volume_moves.keys().cloned().collect(),
            Kind::PoolMove => names(&self.pool_moves),
            Kind::Snapshot => self.snapshots.keys().cloned().collect(),
            Kind::Content => names(&self.contents),
            Kind::SnapshotClass => names(&self.snapshot_classes),
        }
    }
}
