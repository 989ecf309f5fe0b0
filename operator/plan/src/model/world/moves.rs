//! The planners' questions about moves, and the work for moves that each change calls for.

use localpool_api::NodeName;

use super::{
    observe::differs,
    tables::World,
    work::{Wakes, Work},
};
use crate::model::{
    names::VolumeName,
    object::Key,
    view::{
        custom::Config,
        moves::{Move, PoolMove},
    },
};

impl World {
    /// The move under way that has this volume.
    pub fn pool_move_of(&self, volume: &VolumeName) -> Option<&PoolMove> {
        self.pool_moves_by_volume.get(volume).find_map(|name| self.pool_move(name))
    }

    /// The VolumeMove that a PoolMove carries out, unless that has been deleted.
    pub fn move_behind(&self, pool_move: &PoolMove) -> Option<&Move> {
        let wanted = pool_move.volume_move();
        self.volume_move(&wanted.key).filter(|it| it.meta.target() == wanted)
    }

    /// The VolumeMoves that are neither Done nor Failed.
    pub fn unfinished_moves(&self) -> impl Iterator<Item = &Move> {
        self.unfinished_moves.iter().filter_map(|key| self.volume_move(key))
    }

    /// The unfinished VolumeMove that has the claim. One that is under way comes first.
    pub fn unfinished_move_of(&self, claim: &Key) -> Option<&Move> {
        let of_claim = self.unfinished_moves().filter(|it| it.claim_keys().any(|it| it == *claim));
        of_claim.max_by_key(|it| it.phase())
    }

    /// Whether any config has a path with `evacuate`.
    pub fn has_evacuation(&self) -> bool {
        !self.evacuating_configs.is_empty()
    }

    pub(super) fn on_move(&mut self, change: [Option<&Move>; 2], wakes: &mut Wakes) {
        for volume_move in change.into_iter().flatten() {
            self.unfinished_moves.remove(&volume_move.meta.key);
            wakes.now.insert(Work::Move(volume_move.pool_move_name()));
        }
        let unfinished = change[1].filter(|it| !it.phase().is_final());
        self.unfinished_moves.extend(unfinished.map(|it| it.meta.key.clone()));
        let [before, after] = change.map(|it| {
            it.map(|it| (&it.meta.uid, it.generation, it.status.phase, it.status.reason))
        });
        // Progress alone concerns nobody else.
        if before != after {
            wakes.now.insert(Work::MoveQueue);
            wakes.soon.insert(Work::OwnMoves);
            let claims = change.into_iter().flatten().flat_map(Move::claim_keys);
            wakes.soon.extend(claims.map(Work::Claim));
        }
        // A config's status repeats the message. And a write that arrives late can bring back an old one.
        if before != after || differs(change, |it| &it.status.message) {
            self.wake_evacuation(wakes);
            wakes.soon.insert(Work::MoveQueue);
        }
    }

    pub(super) fn on_pool_move(&mut self, change: [Option<&PoolMove>; 2], wakes: &mut Wakes) {
        self.pool_moves_by_volume.update(change, |pool_move| {
            pool_move.volume_names().map(|name| (name, pool_move.meta.name().into())).collect()
        });
        for pool_move in change.into_iter().flatten() {
            wakes.now.insert(Work::Move(pool_move.meta.name().into()));
            wakes.now.extend(pool_move.volume_names().map(Work::Volume));
            wakes.now.extend(pool_move.claim_keys().map(Work::Claim));
        }
        // One that was rebuilt may have lacked some of its volumes, which have waited for it to end.
        if let [Some(ended), None] = change {
            let own = self.copies().filter(|copy| copy.pool_move() == Some(ended.meta.name()));
            wakes.now.extend(own.map(|copy| Work::Volume(copy.name.volume())));
        }
        if differs(change, |it| it.spec.stage) {
            let claims = change.into_iter().flatten().flat_map(PoolMove::claim_keys);
            claims.for_each(|claim| self.wake_readers_of(&claim, wakes));
        }
        if change.iter().any(Option::is_none) {
            // A stranded claim cannot be rescued while another claim of its pod is being moved.
            self.wake_waiting_claims(wakes);
            wakes.now.insert(Work::MoveQueue);
            wakes.soon.insert(Work::OwnMoves);
        }
    }

    pub(super) fn note_evacuation(&mut self, [old, new]: [Option<&Config>; 2], wakes: &mut Wakes) {
        let was_evacuating = old.is_some_and(|it| self.evacuating_configs.remove(it.meta.name()));
        let evacuating = new.filter(|it| it.spec.paths.iter().any(|path| path.evacuate));
        self.evacuating_configs.extend(evacuating.map(|it| it.meta.name().to_owned()));
        if was_evacuating || evacuating.is_some() {
            wakes.soon.insert(Work::OwnMoves);
        }
    }

    /// For a change of a volume's PV, claim or copies.
    pub(super) fn wake_moves_of(&self, volume: &VolumeName, wakes: &mut Wakes) {
        wakes.now.extend(self.pool_moves_by_volume.get(volume).cloned().map(Work::Move));
        self.wake_waiting_moves(wakes);
        self.wake_evacuation(wakes);
    }

    /// For a change of a claim, a pod, a budget or a StatefulSet.
    pub(super) fn wake_moves_in(&self, namespace: &str, wakes: &mut Wakes) {
        self.wake_moves(|it| it.spec.claim_namespace == namespace, wakes);
    }

    /// For a change of a node or of its agent.
    pub(super) fn wake_moves_on(&self, node: &NodeName, wakes: &mut Wakes) {
        self.wake_moves(|it| it.is_on(node), wakes);
        self.wake_evacuation(wakes);
    }

    pub(super) fn wake_moves(&self, is_concerned: impl Fn(&PoolMove) -> bool, wakes: &mut Wakes) {
        let concerned = self.pool_moves().filter(|it| is_concerned(it));
        wakes.now.extend(concerned.map(|it| Work::Move(it.meta.name().into())));
        self.wake_waiting_moves(wakes);
    }

    /// Almost any change can clear the way for a move that waits.
    pub(super) fn wake_waiting_moves(&self, wakes: &mut Wakes) {
        if !self.unfinished_moves.is_empty() {
            wakes.soon.extend([Work::MoveQueue, Work::OwnMoves]);
        }
    }

    pub(super) fn wake_evacuation(&self, wakes: &mut Wakes) {
        if self.has_evacuation() {
            wakes.soon.insert(Work::OwnMoves);
            wakes.soon.extend(self.evacuating_configs.iter().cloned().map(Work::Config));
        }
    }
}
