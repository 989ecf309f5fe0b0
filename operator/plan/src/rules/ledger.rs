//! Counts a node's room and slots, and chooses paths for new copies.
//!
//! The controller and the agent do the same sums. Where they differ, the agent's count.

use std::cmp::Reverse;

use localpool_api::{
    Bytes, Cause, PoolNodeSpec, PoolNodeStatus, Reason, Reserve, VolumeRecord, WantedPath,
};

/// Bytes that are spoken for, whether written yet or not.
#[derive(Clone, Copy, Debug)]
pub struct Promise<'a> {
    pub pool: &'a str,
    pub path: &'a str,
    pub size: Bytes,
    /// How many volumes of it count against `volumeLimit`. Trash, orphans and snapshots do not.
    pub slots: u32,
}

impl<'a> Promise<'a> {
    pub fn of(record: &'a VolumeRecord, takes_slot: bool) -> Self {
        let slots = u32::from(takes_slot && record.snapshot.is_none());
        Self { pool: &record.pool, path: &record.path, size: record.size, slots }
    }
}

/// A new volume that needs a place.
#[derive(Clone, Copy, Debug)]
pub struct Need<'a> {
    pub pool: &'a str,
    pub size: Bytes,
    /// The one path that will do, if its class names one.
    pub path: Option<&'a str>,
}

/// A path that takes new volumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    pub path: &'a str,
    pub disk: &'a str,
    filesystem: usize,
}

#[derive(Clone, Debug)]
pub struct Ledger<'a> {
    spec: &'a PoolNodeSpec,
    status: &'a PoolNodeStatus,
    /// Real bytes left, for each of `status.filesystems`.
    left: Vec<Bytes>,
    /// The same for each of `status.zpools`.
    left_in_zpool: Vec<Bytes>,
    /// Bytes promised, for each of `spec.paths`.
    promised: Vec<Bytes>,
    slots_taken: u32,
    /// Paths that are chosen last, in this order.
    avoided: &'a [String],
    /// Paths that are not chosen, since a move is to leave them.
    left_behind: &'a [String],
}

/// The real bytes that a promise holds: less than its size in an overcommitted pool.
pub fn weight(spec: &PoolNodeSpec, pool: &str, size: Bytes) -> Bytes {
    let weight = (u128::from(size.0) * 100).div_ceil(overcommit(spec, pool).into());
    Bytes(u64::try_from(weight).unwrap_or(u64::MAX))
}

fn overcommit(spec: &PoolNodeSpec, pool: &str) -> u64 {
    let wanted = spec.paths.iter().find(|wanted| wanted.pool == pool);
    wanted.map_or(100, |wanted| wanted.overcommit_percent.max(100).into())
}

impl<'a> Ledger<'a> {
    pub fn new<'p>(
        spec: &'a PoolNodeSpec,
        status: &'a PoolNodeStatus,
        promises: impl IntoIterator<Item = Promise<'p>>,
    ) -> Self {
        let promised = vec![Bytes::ZERO; spec.paths.len()];
        let mut ledger = Self {
            spec,
            status,
            left: Vec::new(),
            left_in_zpool: status.zpools.iter().map(|zpool| zpool.usable).collect(),
            promised,
            slots_taken: 0,
            avoided: &[],
            left_behind: &[],
        };
        for (index, filesystem) in status.filesystems.iter().enumerate() {
            let default = Reserve::default_for(filesystem.holds_kubelet);
            let reserved = (spec.paths.iter())
                .filter(|wanted| ledger.filesystem_of(&wanted.path) == Some(index))
                .map(|wanted| wanted.reserved.unwrap_or(default).of(filesystem.total))
                .max();
            let reserved = reserved.unwrap_or(default.of(filesystem.total));
            ledger.left.push(filesystem.usable - reserved);
            if let Some(zpool) = ledger.zpool_of(index) {
                let left = &mut ledger.left_in_zpool[zpool];
                *left = (status.zpools[zpool].usable - reserved).min(*left);
            }
        }
        promises.into_iter().for_each(|promise| ledger.promise(promise));
        ledger
    }

    /// Has new volumes go to these paths only if no other will do, and then to the earliest of them.
    pub(crate) fn avoiding(self, paths: &'a [String]) -> Self {
        Self { avoided: paths, ..self }
    }

    /// Has no new volume go to these paths.
    pub(crate) fn leaving(self, paths: &'a [String]) -> Self {
        Self { left_behind: paths, ..self }
    }

    fn promise(&mut self, Promise { pool, path, size, slots }: Promise) {
        if let Some(filesystem) = self.filesystem_of(path) {
            let weight = weight(self.spec, pool, size);
            self.left[filesystem] = self.left[filesystem] - weight;
            if let Some(zpool) = self.zpool_of(filesystem) {
                self.left_in_zpool[zpool] = self.left_in_zpool[zpool] - weight;
            }
        }
        if let Some(wanted) = self.wanted(pool, path) {
            self.promised[wanted] += size;
        }
        self.slots_taken += slots;
    }

    fn wanted(&self, pool: &str, path: &str) -> Option<usize> {
        self.spec.paths.iter().position(|wanted| wanted.pool == pool && wanted.path == path)
    }

    fn filesystem_of(&self, path: &str) -> Option<usize> {
        let id = self.status.path(path)?.filesystem.as_ref()?;
        self.status.filesystems.iter().position(|filesystem| filesystem.id == *id)
    }

    fn zpool_of(&self, filesystem: usize) -> Option<usize> {
        let id = &self.status.filesystems[filesystem].id;
        self.status.zpools.iter().position(|zpool| zpool.datasets.contains(id))
    }

    /// Fails unless the agent has reported the path as working for its pool. A cordoned path passes.
    pub fn check(&self, wanted: &WantedPath) -> Result<Place<'a>, Cause> {
        let unreported =
            || Cause::new(Reason::WaitingForAgents, format!("has not reported on {}", wanted.path));
        let found = self.status.path(&wanted.path).ok_or_else(unreported)?;
        let for_pool = found.pools.iter().find(|used| used.pool == wanted.pool);
        if let Some(fault) = found.fault.as_ref().or(for_pool.and_then(|u| u.fault.as_ref())) {
            return Err(fault.clone());
        }
        match (for_pool, &found.disk, self.filesystem_of(&found.path)) {
            (Some(_), Some(disk), Some(filesystem)) => {
                Ok(Place { path: &found.path, disk, filesystem })
            }
            _ => Err(unreported()),
        }
    }

    fn configured(&self, pool: &str, only: Option<&str>) -> impl Iterator<Item = &'a WantedPath> {
        let paths = self.spec.paths.iter();
        paths.filter(move |wanted| {
            wanted.pool == pool && only.is_none_or(|path| path == wanted.path)
        })
    }

    /// The pool's paths that take new volumes, the roomiest first; or `only` that one, if it does.
    pub fn places(&self, pool: &str, only: Option<&str>) -> Vec<Place<'a>> {
        let open = self
            .configured(pool, only)
            .filter(|wanted| !wanted.cordon && !self.left_behind.contains(&wanted.path));
        let mut places: Vec<Place> = open.filter_map(|wanted| self.check(wanted).ok()).collect();
        places.sort_by_key(|place| Reverse(self.room(pool, place.path)));
        places
    }

    /// What the pool can still promise on a path, to a new volume or a growing one.
    pub fn room(&self, pool: &str, path: &str) -> Bytes {
        let on_disk = self.room_on_disk(pool, path);
        self.room_in_capacity(pool, path).map_or(on_disk, |cap| cap.min(on_disk))
    }

    /// Whether the path's `capacity` limits the pool there, so that more free disk would not help.
    pub(crate) fn is_limited_by_capacity(&self, pool: &str, path: &str) -> bool {
        self.room(pool, path) < self.room_on_disk(pool, path)
    }

    fn room_in_capacity(&self, pool: &str, path: &str) -> Option<Bytes> {
        let wanted = self.wanted(pool, path)?;
        Some(self.spec.paths[wanted].capacity? - self.promised[wanted])
    }

    fn room_on_disk(&self, pool: &str, path: &str) -> Bytes {
        self.filesystem_of(path).map_or(Bytes::ZERO, |fs| self.room_on(pool, fs))
    }

    fn room_on(&self, pool: &str, filesystem: usize) -> Bytes {
        let own = self.left[filesystem];
        let left =
            self.zpool_of(filesystem).map_or(own, |zpool| own.min(self.left_in_zpool[zpool]));
        left.scaled(overcommit(self.spec, pool), 100)
    }

    /// What the pool can still promise to new volumes, counting each filesystem and zpool once.
    pub fn free(&self, pool: &str, only: Option<&str>) -> Bytes {
        let places = self.places(pool, only);
        let free_on = |filesystem| {
            let sharing = places.iter().filter(|place| place.filesystem == filesystem);
            let capped: Bytes = sharing.map(|place| self.room(pool, place.path)).sum();
            capped.min(self.room_on(pool, filesystem))
        };
        let free_in = |zpool| -> Bytes {
            (0..self.left.len()).filter(|it| self.zpool_of(*it) == zpool).map(free_on).sum()
        };
        let in_zpools = self.left_in_zpool.iter().enumerate().map(|(zpool, left)| {
            free_in(Some(zpool)).min(left.scaled(overcommit(self.spec, pool), 100))
        });
        free_in(None) + in_zpools.sum()
    }

    /// The biggest new volume that fits.
    pub fn largest(&self, pool: &str, only: Option<&str>) -> Bytes {
        let roomiest = self.places(pool, only).into_iter().next().filter(|_| self.has_slots(1));
        roomiest.map_or(Bytes::ZERO, |place| self.room(pool, place.path))
    }

    pub fn has_slots(&self, count: usize) -> bool {
        self.spec.slots.is_none_or(|slots| count <= slots.saturating_sub(self.slots_taken) as usize)
    }

    /// A place for each of `needs`, in their order, or why not for all of them.
    ///
    /// Messages continue a sentence that begins with the node's name.
    pub fn place_all(&self, needs: &[Need]) -> Result<Vec<Place<'a>>, Cause> {
        if let Some(need) = needs.iter().find(|need| self.places(need.pool, need.path).is_empty()) {
            return Err(self.no_path(need));
        }
        if !self.has_slots(needs.len()) {
            return Err(self.no_slot());
        }
        let mut largest_first: Vec<(usize, Need)> = needs.iter().copied().enumerate().collect();
        largest_first.sort_by_key(|(_, need)| Reverse(need.size));
        let mut placed =
            self.search(&largest_first, &mut 2000).ok_or_else(|| self.no_room(needs))?;
        placed.sort_by_key(|(index, _)| *index);
        Ok(placed.into_iter().map(|(_, place)| place).collect())
    }

    /// Gives each need the roomiest path, and backtracks if a later need then fits nowhere. It gives
    /// up after `steps` tries.
    fn search(&self, needs: &[(usize, Need)], steps: &mut u32) -> Option<Vec<(usize, Place<'a>)>> {
        let Some((&(index, Need { pool, size, path }), rest)) = needs.split_first() else {
            return Some(Vec::new());
        };
        let mut places = self.places(pool, path);
        places.sort_by_key(|place| self.avoided.iter().position(|path| path == place.path));
        for place in places.into_iter().filter(|place| self.room(pool, place.path) >= size) {
            *steps = steps.checked_sub(1)?;
            let mut after = self.clone();
            after.promise(Promise { pool, path: place.path, size, slots: 1 });
            if let Some(mut placed) = after.search(rest, steps) {
                placed.push((index, place));
                return Some(placed);
            }
        }
        None
    }

    /// Whether one new volume may be made on the path that was chosen for it.
    pub fn admit(&self, record: &VolumeRecord) -> Result<(), Cause> {
        let need = Need { pool: &record.pool, size: record.size, path: Some(&record.path) };
        self.place_all(&[need]).map(drop)
    }

    /// Whether a volume may grow by `more`. A cordoned or retired path still lets it.
    pub fn admit_growth(&self, record: &VolumeRecord, more: Bytes) -> Result<(), Cause> {
        let VolumeRecord { pool, path, .. } = record;
        let room = self.room(pool, path);
        if more <= room {
            return Ok(());
        }
        Err(Cause::new(Reason::NoRoom, format!("has {room} free on {path} in pool {pool}")))
    }

    fn no_path(&self, &Need { pool, path, .. }: &Need) -> Cause {
        let closed: Vec<String> = (self.configured(pool, path))
            .map(|wanted| match self.check(wanted) {
                Ok(_) if wanted.cordon => format!("{} is cordoned", wanted.path),
                Ok(_) => format!("{} is being moved away from", wanted.path),
                Err(fault) => fault.message,
            })
            .collect();
        let message = match closed.as_slice() {
            [] => format!(
                "has no path{} in pool {pool}",
                path.map(|p| format!(" {p}")).unwrap_or_default()
            ),
            closed => format!("has no usable path in pool {pool} ({})", closed.join("; ")),
        };
        Cause::new(Reason::NoPath, message)
    }

    fn no_slot(&self) -> Cause {
        let (taken, slots) = (self.slots_taken, self.spec.slots.unwrap_or_default());
        Cause::new(Reason::NoSlot, format!("has {taken} of its {slots} volume slots in use"))
    }

    fn no_room(&self, needs: &[Need]) -> Cause {
        let pools: std::collections::BTreeSet<_> =
            needs.iter().map(|need| (need.pool, need.path)).collect();
        let amounts = pools.into_iter().map(|(pool, path)| {
            match (self.free(pool, path), self.largest(pool, path)) {
                (free, largest) if free == largest => format!("{free} free in pool {pool}"),
                (free, largest) => {
                    format!("{free} free in pool {pool}, at most {largest} for one volume")
                }
            }
        });
        Cause::new(Reason::NoRoom, format!("has {}", amounts.collect::<Vec<_>>().join(" and ")))
    }
}
