//! The controller's view of the cluster, and the watches that feed it: one for each kind.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    policy::v1::PodDisruptionBudget,
    storage::v1::{CSIStorageCapacity, StorageClass},
};
use kube::{Api, Resource, runtime::watcher::Config};
use localpool_api::{
    Cause, LocalStoragePool, NodePathConfig, PoolMove, PoolNode, PoolVolume, Reason, VolumeMove,
};
use localpool_client::Decoded;
use localpool_plan::{
    effect::{Effect, objects::CAPACITY_SELECTOR},
    model::{
        Event, Install, Key, Kind, Meta, Object, Wakes, Work, World,
        snapshot_api::{VolumeSnapshot, VolumeSnapshotClass, VolumeSnapshotContent},
    },
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{sync::watch::Sender, task::JoinSet};

use super::leader::Leader;
use crate::{
    queue::Queue,
    watch::{Change, watch},
};

/// The delay of work that can wait, so that a burst of changes costs one write.
const SOON: Duration = Duration::from_secs(1);
/// A pool's status sums over all copies. So it waits [`SOON`] once for every this many of them.
const COPIES_PER_DELAY: usize = 2000;
const CATCH_UP_LIMIT: Duration = Duration::from_secs(2);

/// The kinds that a cluster may lack.
const SNAPSHOT_API: [Kind; 3] = [Kind::Snapshot, Kind::Content, Kind::SnapshotClass];

pub struct Cache {
    pub world: Mutex<World>,
    pub queue: Queue<Work>,
    /// Those of [`SNAPSHOT_API`] that have been listed, and are still served.
    served: Mutex<BTreeSet<Kind>>,
    /// The resourceVersion that the world reflects, for each kind. `None` until its first list.
    versions: Sender<BTreeMap<Kind, Option<u64>>>,
}

impl Cache {
    pub fn new(install: Install) -> Self {
        Self {
            world: Mutex::new(World::new(install)),
            queue: Queue::new(),
            served: Mutex::default(),
            versions: Sender::default(),
        }
    }

    /// Dropping the result ends the watches.
    pub fn watch_all(self: &Arc<Self>, leader: &Arc<Leader>) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        macro_rules! all {
            ($($kind:ident: $type_:ty),+) => {$(
                let api = Api::all(leader.client.kube().clone());
                tasks.spawn(self.watch_kind::<$type_>(Kind::$kind, api, Config::default(), leader));
            )+};
        }
        all!(Pool: LocalStoragePool, Config: NodePathConfig, PoolNode: PoolNode, PoolVolume: PoolVolume);
        all!(Class: StorageClass, Claim: PersistentVolumeClaim, Pv: PersistentVolume, Node: Node);
        all!(Pod: Pod, Budget: PodDisruptionBudget, StatefulSet: StatefulSet);
        all!(Move: VolumeMove, PoolMove: PoolMove);
        all!(Snapshot: VolumeSnapshot, Content: VolumeSnapshotContent, SnapshotClass: VolumeSnapshotClass);
        let api =
            Api::namespaced(leader.client.kube().clone(), &self.world.lock().install.namespace);
        let ours = Config::default().labels(CAPACITY_SELECTOR);
        tasks.spawn(self.watch_kind::<CSIStorageCapacity>(Kind::Capacity, api, ours, leader));
        tasks
    }

    /// Watches one kind, and keeps the world in step with it.
    fn watch_kind<K>(
        self: &Arc<Self>,
        kind: Kind,
        api: Api<Decoded<K, Object>>,
        config: Config,
        leader: &Arc<Leader>,
    ) -> impl Future<Output = ()> + use<K>
    where
        K: Resource<DynamicType = ()>
            + Clone
            + DeserializeOwned
            + Debug
            + Send
            + Into<Object>
            + 'static,
    {
        self.versions.send_modify(|versions| versions.extend([(kind, None)]));
        let (cache, leader) = (self.clone(), leader.clone());
        watch(api, config, SNAPSHOT_API.contains(&kind), move |change, version| {
            cache.on_change(kind, change, version, &leader);
        })
    }

    fn on_change(&self, kind: Kind, change: Change<Object>, version: u64, leader: &Arc<Leader>) {
        let listed = matches!(change, Change::Listed(_) | Change::Absent);
        let mut world = self.world.lock();
        if listed && SNAPSHOT_API.contains(&kind) {
            let mut served = self.served.lock();
            match change {
                Change::Absent => served.remove(&kind),
                _ => served.insert(kind),
            };
            self.apply(&mut world, |world| {
                world.set_snapshot_api(served.len() == SNAPSHOT_API.len())
            });
        }
        match change {
            Change::Put(object) => self.apply(&mut world, |world| world.put(object)),
            Change::Removed(key) => self.apply(&mut world, |world| world.remove(kind, key)),
            Change::Listed(keys) => self.retain(&mut world, kind, &keys),
            Change::Absent => self.retain(&mut world, kind, &BTreeSet::new()),
            Change::Undecodable(metadata, error) => {
                tracing::warn!(?kind, object = %Key::of(&metadata), error, "cannot decode");
                let cause = Cause::new(
                    Reason::Undecodable,
                    format!("localpool ignores this version of the object: {error}"),
                );
                let event =
                    Effect::Event(Event { about: Meta::of(kind, &metadata).target(), cause });
                self.apply(&mut world, |world| {
                    world.put_undecodable(kind, Key::of(&metadata), error)
                });
                let leader = leader.clone();
                tokio::spawn(async move { leader.execute(&event).await });
            }
        }
        drop(world);
        self.versions.send_modify(|versions| {
            let known = versions.entry(kind).or_default();
            if listed || (known.is_some() && version > 0) {
                *known = Some(version);
            }
        });
    }

    fn retain(&self, world: &mut World, kind: Kind, keys: &BTreeSet<Key>) {
        for gone in world.keys(kind).into_iter().filter(|key| !keys.contains(key)) {
            self.apply(world, |world| world.remove(kind, gone));
        }
    }

    /// Changes the world, and queues the work that this calls for.
    pub fn apply(&self, world: &mut World, change: impl FnOnce(&mut World) -> Wakes) {
        let wakes = change(world);
        let pace = u32::try_from(world.copy_count() / COPIES_PER_DELAY).unwrap_or(1).max(1);
        self.queue.wake_in(Duration::ZERO, wakes.now);
        let (statuses, rest): (Vec<_>, Vec<_>) = wakes
            .soon
            .into_iter()
            .partition(|work| matches!(work, Work::Pool(_) | Work::Config(_)));
        self.queue.wake_in(SOON, rest);
        self.queue.wake_in(SOON * pace, statuses);
    }

    pub async fn synced(&self) {
        let mut versions = self.versions.subscribe();
        // Fails only when the sender is dropped, and that is part of `self`.
        let _ = versions.wait_for(|versions| versions.values().all(Option::is_some)).await;
    }

    /// The first lists wake everything, and nearly all of it is in order. Claims that wait for a
    /// volume, and whatever happens from now on, do not wait until all that has been planned.
    pub fn put_new_claims_first(&self) {
        let world = self.world.lock();
        self.queue.put_behind(|work| match work {
            Work::Claim(key) => world.claim(key).is_some_and(|claim| claim.volume.is_none()),
            Work::Volume(name) => world.pv(name).is_none(),
            Work::Node(name) => world.pool_node(name).is_none(),
            _ => true,
        });
    }

    pub fn version(&self, kind: Kind) -> u64 {
        self.versions.borrow().get(&kind).copied().flatten().unwrap_or(0)
    }

    /// Waits a bounded time for the world to show these writes, so that the next plan builds on them.
    pub async fn catch_up(&self, written: &[(Kind, u64)]) {
        let mut versions = self.versions.subscribe();
        let shown = versions.wait_for(|seen| {
            written.iter().all(|(kind, version)| seen.get(kind) >= Some(&Some(*version)))
        });
        if tokio::time::timeout(CATCH_UP_LIMIT, shown).await.is_err() {
            tracing::debug!(?written, "the cache is behind");
        }
    }
}
