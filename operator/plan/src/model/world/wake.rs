//! The sets of work that several kinds of change call for.

use super::{
    tables::World,
    work::{Wakes, Work},
};
use crate::model::{
    object::{Key, Kind, Target},
    view::pod::Pod,
};

impl World {
    /// Wakes a claim and the other claims of its pods. They are placed and re-placed together, until
    /// the pod has started.
    pub(super) fn wake_with_siblings(&self, claim: &Key, wakes: &mut Wakes) {
        let waiting = self.pods_naming(claim).filter(|pod| !pod.started);
        wakes.now.extend(waiting.flat_map(Pod::claim_keys).map(Work::Claim));
        wakes.now.insert(Work::Claim(claim.clone()));
        self.wake_siblings_soon(claim, wakes);
    }

    /// Wakes the other claims of a claim's pods, also of those that have started. Their advice for
    /// `restore --replace` names this claim while it has earlier data.
    pub(super) fn wake_siblings_soon(&self, claim: &Key, wakes: &mut Wakes) {
        let siblings = self.pods_naming(claim).flat_map(Pod::claim_keys).filter(|it| it != claim);
        wakes.soon.extend(siblings.map(Work::Claim));
    }

    pub(super) fn wake_volumes_of(&self, claim: &Key, wakes: &mut Wakes) {
        wakes.now.extend(self.copies_by_claim.get(claim).map(|copy| Work::Volume(copy.volume())));
    }

    /// Wakes a claim, or the claims of a pod, together with their volumes.
    pub(super) fn wake_claims_behind(&self, object: &Target) -> Wakes {
        let claims = match object.kind {
            Kind::Pod => self.pod(&object.key).iter().flat_map(|pod| pod.claim_keys()).collect(),
            _ => vec![object.key.clone()],
        };
        let mut wakes = Wakes::default();
        self.wake_moves(|_| true, &mut wakes);
        self.wake_releases_in(&object.key.namespace, &mut wakes);
        for claim in &claims {
            self.wake_with_siblings(claim, &mut wakes);
            self.wake_volumes_of(claim, &mut wakes);
        }
        wakes
    }

    pub(super) fn wake_class(&self, class: &str, wakes: &mut Wakes) {
        wakes.now.extend(self.claims_by_class.get(class).cloned().map(Work::Claim));
    }

    pub(super) fn wake_nodes(&self, wakes: &mut Wakes) {
        wakes.now.extend(self.nodes.keys().cloned().map(Work::Node));
    }

    pub(super) fn wake_statuses(&self, wakes: &mut Wakes) {
        wakes.soon.extend(self.pools.keys().cloned().map(Work::Pool));
        wakes.soon.extend(self.configs.keys().cloned().map(Work::Config));
    }

    pub(super) fn wake_waiting_claims(&self, wakes: &mut Wakes) {
        // They may be waiting for room.
        wakes.soon.extend(self.copies_over_threshold.keys().cloned().map(Work::Claim));
        for claim in &self.memory.waiting_claims {
            // What keeps this claim from a volume can strand the other claims of its pod.
            let unscheduled = self.pods_naming(claim).filter(|pod| pod.node.is_none());
            wakes.soon.extend(unscheduled.flat_map(Pod::claim_keys).map(Work::Claim));
            wakes.soon.insert(Work::Claim(claim.clone()));
        }
    }
}
