//! `adopt`: swaps another provisioner's PV for one of ours, on the same directory.
//!
//! The PoolVolume comes first, so the agent checks the directory before the PV is touched.

use localpool_api::{ReclaimPolicy, names};
use serde_json::{Value, json};

use super::{
    planner::{Reads, RepairPlanner, RepairStep},
    steps::{Holding, await_bound, check_pv_finalizers, explain_pv_refusal, hold_directory},
};
use crate::{
    effect::{Effect, Part, objects, saved::Replacement, transition},
    model::{ActiveCopy, Claim, Key, Kind, Pv, Target, VolumeCopy, VolumeName, World},
    procedure::rebind::Rebind,
};

#[derive(Clone, Debug)]
pub struct Adoption {
    pub claim: Key,
    pub class: String,
    /// The directory, as it is to be recorded.
    pub place: ActiveCopy,
    /// The pool or the class keeps data, perhaps in place of a teardown script that did.
    pub must_retain: bool,
    volume: VolumeName,
    /// The other provisioner's PV.
    old_pv: Target,
    has_passed_dry_run: bool,
    has_created_pv: bool,
    /// The agent has been seen to hold the directory.
    is_held: bool,
    /// Why the agent has refused the directory. It is told once the PoolVolume has gone.
    refusal: Option<String>,
    /// Our PV. It is kept here too, in case somebody deletes the PoolVolume.
    saved: Option<String>,
}

impl Adoption {
    /// The adoption of a claim whose PV has passed [`check_adoptable`].
    pub fn new(world: &World, claim: &Claim, pv: &Pv, place: ActiveCopy) -> Self {
        Self { old_pv: pv.meta.target(), ..Self::without_pv(world, claim, place) }
    }

    /// The adoption that an earlier run began, if that run has removed the old PV.
    pub fn resumed(world: &World, claim: &Claim) -> Option<Self> {
        let copy = world.active_copy(&claim.volume_name())?;
        let is_begun = match world.pv(&claim.volume_name()) {
            // Only the binding is left.
            Some(pv) => pv.claim.uid == claim.meta.uid && copy.saved_pv.is_some(),
            None => pending_pv(copy, &claim.meta.uid).is_some(),
        };
        let place = ActiveCopy { node: copy.spec.node.clone(), record: copy.spec.volume.clone() };
        is_begun.then(|| Self::without_pv(world, claim, place))
    }

    fn without_pv(world: &World, claim: &Claim, place: ActiveCopy) -> Self {
        let of_pool = world.pool(&place.record.pool).map(|pool| pool.spec.reclaim_policy);
        let of_class = world.class(&claim.class).and_then(|it| it.object.reclaim_policy.as_deref());
        let volume = claim.volume_name();
        Self {
            claim: claim.meta.key.clone(),
            class: claim.class.clone(),
            place,
            must_retain: of_pool == Some(ReclaimPolicy::Retain) || of_class == Some("Retain"),
            old_pv: Target::with_uid(Kind::Pv, volume.key(), ""),
            volume,
            has_passed_dry_run: false,
            has_created_pv: false,
            is_held: false,
            refusal: None,
            saved: None,
        }
    }

    /// The write that lets the claim grow, since Kubernetes refuses a larger request unless the
    /// claim's class allows it. `None` if it needs none.
    pub fn allow_growth(&self, world: &World) -> Option<Effect> {
        match world.class(&self.class) {
            _ if self.class.is_empty() => None,
            Some(class) if class.object.allow_volume_expansion == Some(true) => None,
            Some(class) => {
                let patch = json!({ "allowVolumeExpansion": true });
                Some(Effect::Merge(class.meta.target(), Part::Object, patch))
            }
            None => Some(Effect::Create(
                Kind::Class,
                json!({
                    "apiVersion": "storage.k8s.io/v1",
                    "kind": "StorageClass",
                    "metadata": { "name": self.class },
                    "provisioner": names::DRIVER,
                    "parameters": { names::POOL_PARAMETER: self.place.record.pool },
                    "volumeBindingMode": "WaitForFirstConsumer",
                    "allowVolumeExpansion": true,
                }),
            )),
        }
    }

    fn rebind<'a>(&'a self, world: &'a World) -> Rebind<'a> {
        let ActiveCopy { node, record } = &self.place;
        let policy = if self.must_retain { ReclaimPolicy::Retain } else { ReclaimPolicy::Delete };
        let new = objects::persistent_volume(&self.volume.first_copy(), node, record, policy);
        Rebind::pv(
            world,
            &self.old_pv,
            Replacement::AdoptedPv(Box::new(new)),
            self.saved.as_deref(),
        )
    }

    fn remove_old_pv(&mut self, world: &World, pv: &Pv) -> RepairStep {
        let waiting_for = format!("PV {} to go", pv.name);
        if !self.has_passed_dry_run {
            return RepairStep::apply(
                [self.rebind(world).dry_run()],
                format!("a dry run of PV {}", pv.name),
            );
        }
        match hold_directory(world, &pv.copy_name(), &self.place, None, false) {
            Holding::NotYet(step) => step,
            Holding::Refused(copy, cause) => {
                self.refusal =
                    Some(format!("claim {} is left as it was: {}", self.claim, cause.message));
                RepairStep::apply([transition::forget(copy)], waiting_for)
            }
            // The next step gets to see the pods.
            Holding::Held(_) if !self.is_held => {
                self.is_held = true;
                RepairStep::wait(format!("the pods of claim {}", self.claim))
            }
            Holding::Held(_) => match check_adoptable(world, pv) {
                Ok(()) => RepairStep::apply(self.rebind(world).next([]), waiting_for),
                Err(why) => RepairStep::Refused(why),
            },
        }
    }

    fn create_pv(&mut self, world: &World) -> RepairStep {
        if self.saved.is_none() {
            let copy = world.active_copy(&self.volume);
            self.saved =
                copy.and_then(|copy| pending_pv(copy, &self.place.record.claim.uid)).cloned();
        }
        let create = self.rebind(world).next([]);
        if create.is_empty() || self.has_created_pv {
            return RepairStep::Refused(format!(
                "claim {} lost its PV meanwhile; run adopt again",
                self.claim
            ));
        }
        let effects = self.allow_growth(world).into_iter().chain(create);
        RepairStep::apply(effects, format!("PV {} to be created", self.volume))
    }
}

/// The PV that is saved for this claim and has yet to be created. One that was created once is not
/// created again, since it may have been edited or grown since it was saved.
fn pending_pv<'a>(copy: &'a VolumeCopy, claim_uid: &str) -> Option<&'a String> {
    let text = copy.saved_pv.as_ref().filter(|_| copy.stage().is_in_adoption())?;
    let pv: Value = serde_json::from_str(text).ok()?;
    (pv["spec"]["claimRef"]["uid"] == claim_uid).then_some(text)
}

/// Fails while another controller or a pod has the PV in use. kubelet would go on tracking a mounted
/// volume under the old PV's type.
pub fn check_adoptable(world: &World, pv: &Pv) -> Result<(), String> {
    check_pv_finalizers(pv)?;
    let claim = pv.claim_key();
    let user = world.pods_naming(&claim).find(|pod| pod.node.is_some() && !pod.finished);
    user.map_or(Ok(()), |pod| {
        Err(format!("claim {claim} is mounted by pod {}; stop it first", pod.meta.name()))
    })
}

impl RepairPlanner for Adoption {
    fn reads(&self) -> Reads {
        let objects = vec![
            self.volume.target(),
            self.volume.first_copy().target(),
            Target::named(Kind::Claim, self.claim.clone()),
            Target::named(Kind::Class, Key::global(&self.class)),
        ];
        // Once the old PV is being deleted, stopping would only leave the claim without one.
        let needs_pods = self.is_held && self.saved.is_none();
        Reads { objects, pods_in: needs_pods.then(|| self.claim.namespace.clone()) }
    }

    fn next(&mut self, world: &World) -> RepairStep {
        if let Some(refusal) = &self.refusal {
            return RepairStep::Refused(refusal.clone());
        }
        // Without its claim nothing holds the old PV, so what was saved of it may be out of date.
        let claim =
            world.claim(&self.claim).filter(|it| it.meta.uid == self.place.record.claim.uid);
        let Some(claim) = claim else {
            return RepairStep::Refused(format!("claim {} has been deleted meanwhile", self.claim));
        };
        match world.pv(&self.volume) {
            Some(pv) if pv.meta.target() == self.old_pv => self.remove_old_pv(world, pv),
            Some(_) => await_bound(claim).unwrap_or(RepairStep::Done),
            None => self.create_pv(world),
        }
    }

    fn applied(&mut self, effect: &Effect, saved: Option<&Value>) {
        match effect {
            Effect::DryRun(..) => self.has_passed_dry_run = true,
            Effect::Recreate(..) => self.has_created_pv = true,
            Effect::Save { .. } => self.saved = saved.map(Value::to_string),
            _ => {}
        }
    }

    fn explain_refusal(&self, effect: &Effect, refusal: &str) -> Option<String> {
        Some(explain_pv_refusal(&self.volume, effect, refusal))
    }
}
