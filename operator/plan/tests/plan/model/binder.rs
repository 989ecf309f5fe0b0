//! Kubernetes' PV controller, which binds PVs and claims, and the two protection finalizers.
//!
//! Each call makes at most one write, so anything can happen in the middle of a binding.

use localpool_plan::model::{Binding, Claim, Key, Pv, PvPhase, Target, VolumeName};
use serde_json::{Value, json};

use super::{
    Cluster,
    api::{PV_PROTECTION, PVC_PROTECTION},
    milestone::Milestone,
};

type Write = (Target, Value);

fn set_phase(object: Target, phase: &str) -> Write {
    (object, json!({"status": {"phase": phase}}))
}

/// A PV without a claim UID is reserved for whichever claim has that name.
fn is_reserved_for(pv: &Pv, claim: &Claim) -> bool {
    pv.claim_key() == claim.meta.key && (pv.claim.uid.is_empty() || pv.claim.uid == claim.meta.uid)
}

impl Cluster {
    pub(super) fn sync_pv(&mut self, name: &VolumeName) {
        let Some(pv) = self.api.truth.pv(name) else { return };
        let is_protected = pv.finalizers.iter().any(|it| it == PV_PROTECTION);
        let is_released = self.api.truth.claim_bound_to(pv).is_none_or(|claim| {
            claim.volume.as_ref().is_some_and(|other| other != name) && pv.phase != PvPhase::Bound
        });
        let (target, patch) = if pv.claim.uid.is_empty() && pv.phase != PvPhase::Unbound {
            set_phase(pv.meta.target(), "Available")
        } else if !pv.claim.uid.is_empty() && is_released && pv.phase != PvPhase::Released {
            set_phase(pv.meta.target(), "Released")
        } else if pv.meta.terminating && pv.phase != PvPhase::Bound && is_protected {
            let others: Vec<_> = pv.finalizers.iter().filter(|it| *it != PV_PROTECTION).collect();
            (pv.meta.target(), json!({"metadata": {"finalizers": others}}))
        } else {
            return;
        };
        self.api.merge(&target, &patch).unwrap();
    }

    pub(super) fn sync_claim(&mut self, key: &Key) {
        let is_unused = self.api.truth.pods_naming(key).all(|pod| pod.node.is_none());
        let leaving = self.api.truth.claim(key).filter(|it| it.meta.terminating && is_unused);
        if let Some(claim) = leaving.map(|it| it.meta.clone())
            && self.api.hold(&claim, PVC_PROTECTION, false)
        {
            return;
        }
        let truth = &self.api.truth;
        let Some(claim) = truth.claim(key) else { return };
        let pv = match (&claim.volume, claim.binding) {
            (None, _) => truth.pvs().find(|pv| {
                // The search passes over a PV that is being deleted, unless binding it has begun.
                let is_on_offer = !pv.meta.terminating || pv.phase == PvPhase::Bound;
                is_on_offer && is_reserved_for(pv, claim) && pv.capacity >= claim.request
            }),
            (Some(name), Binding::Pending) => {
                truth.pv(name).filter(|pv| is_reserved_for(pv, claim))
            }
            // A claim that has been bound takes only a PV that has its UID.
            (Some(name), _) => truth.pv(name).filter(|pv| pv.claim.uid == claim.meta.uid),
        };
        let oracle = &mut self.executor.oracle;
        let (target, patch) = match pv {
            None if claim.binding == Binding::Bound => set_phase(claim.meta.target(), "Lost"),
            None => return,
            Some(pv) if pv.claim.uid.is_empty() => {
                oracle.reached.insert(Milestone::PvBoundByName);
                (pv.meta.target(), json!({"spec": {"claimRef": {"uid": claim.meta.uid}}}))
            }
            Some(pv) if pv.phase != PvPhase::Bound => {
                oracle.bound.insert(pv.meta.uid.clone());
                set_phase(pv.meta.target(), "Bound")
            }
            Some(pv) if claim.binding != Binding::Bound => {
                if claim.binding == Binding::Lost {
                    oracle.reached.insert(Milestone::LostClaimBoundAgain);
                }
                let status = json!({"phase": "Bound", "capacity": {"storage": pv.capacity}});
                (claim.meta.target(), json!({"spec": {"volumeName": pv.name}, "status": status}))
            }
            Some(_) => return,
        };
        self.api.merge(&target, &patch).unwrap();
    }
}
