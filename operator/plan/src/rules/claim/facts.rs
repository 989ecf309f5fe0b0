//! A claim, with the objects that belong to it.

use std::time::Duration;

use localpool_api::{Bytes, ClaimState};

use crate::model::{Claim, Class, Clock, Pod, Pool, Pv, Restart, VolumeCopy, World, after};

pub(crate) struct ClaimFacts<'a> {
    pub world: &'a World,
    pub clock: &'a Clock,
    pub claim: &'a Claim,
    pub class: Option<&'a Class>,
    pub pods: Vec<&'a Pod>,
    pub pv: Option<&'a Pv>,
    /// The active copy of its volume.
    pub copy: Option<&'a VolumeCopy>,
}

impl<'a> ClaimFacts<'a> {
    pub fn gather(world: &'a World, claim: &'a Claim, clock: &'a Clock) -> Self {
        let name = claim.volume_name();
        // Anybody can write another claim's PV into spec.volumeName.
        let copy = world.active_copy(&name).filter(|copy| copy.claim_key() == claim.meta.key);
        let pv = world.pv(&name).filter(|pv| pv.claim_key() == claim.meta.key);
        let (class, pods) = (world.class(&claim.class), world.pods_of(claim));
        Self { world, clock, claim, class, pods, pv, copy }
    }

    pub fn is_ours(&self) -> bool {
        match self.pv {
            Some(pv) => pv.ours.is_some(),
            None => self.copy.is_some() || self.class.is_some_and(Class::is_ours),
        }
    }

    /// The larger of its request and the size that its volume is to grow to by itself.
    pub fn wanted_size(&self) -> Bytes {
        let target = self.copy.and_then(|copy| copy.spec.growth_target);
        self.claim.request.max(target.unwrap_or_default())
    }

    /// What its storage has while the filesystem has yet to follow. That stays, even if less is wanted since.
    pub fn size_of_storage(&self) -> Bytes {
        let growth = self.copy.and_then(|copy| copy.status.as_ref()?.growth.as_ref());
        growth.map_or(self.wanted_size().max(self.claim.allocated), |growth| growth.storage)
    }

    /// The tries to recreate its pods that were made for the size that is wanted now.
    pub fn restart(&self) -> Option<Restart> {
        self.claim.restart().filter(|restart| restart.size == self.wanted_size())
    }

    /// The pool of its volume.
    pub fn pool(&self) -> Option<&'a Pool> {
        self.world.pool(&self.copy?.spec.volume.pool)
    }

    /// Why its PoolVolume cannot be decoded, if it cannot.
    pub fn decoding_error(&self) -> Option<&'a str> {
        let copy = self.world.active_copy_name(&self.claim.volume_name());
        self.world.decoding_error(&copy.target())
    }

    /// Whether the claim has been in `state` for `wait`. A state that has just begun counts from now.
    pub fn has_been(&self, state: ClaimState, wait: Duration) -> bool {
        let last = self.world.last_verdict(&self.claim.meta.key).filter(|it| it.state == state);
        self.clock.reached(after(last.map_or(self.clock.now, |last| last.state_since), wait))
    }
}
