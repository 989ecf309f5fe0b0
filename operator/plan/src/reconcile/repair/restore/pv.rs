//! The PV of a restored volume: the old one is bound again or replaced, or a new one is created.

use k8s_openapi::api::core::v1::PersistentVolume;
use localpool_api::{Reason, ReclaimPolicy, names};
use serde_json::{Value, json};

use super::Restore;
use crate::{
    effect::{Check, Effect, Part, objects, saved::Replacement, transition},
    model::{ActiveCopy, Binding, Claim, Pv, VolumeCopy, World},
    procedure::rebind::Rebind,
    reconcile::repair::{
        planner::RepairStep,
        steps::{Holding, check_pv_finalizers, hold_directory},
    },
    rules::{
        request::default_directory, restorable::Candidate, restore_checks::check_others_are_lost,
    },
};

impl Restore {
    /// The new PV, without what it takes over from the old one.
    pub(super) fn new_pv(&self, claim_uid: &str) -> PersistentVolume {
        let Candidate { node, mut record, .. } = self.candidate.clone();
        record.claim.uid = claim_uid.into();
        objects::persistent_volume(&self.candidate.name, &node, &record, ReclaimPolicy::Retain)
    }

    /// The next step towards a PV that names the data and the claim. `None` once there is one.
    pub(super) fn provide_pv(&mut self, world: &World, claim: &Claim) -> Option<RepairStep> {
        // A UID that no claim has would make the PV Released. Only a claim that was bound insists on one.
        let uid = if claim.binding == Binding::Pending { "" } else { &claim.meta.uid };
        let replacement = Replacement::RestoredPv(Box::new(self.new_pv(uid)));
        let Some(pv) = world.pv(&self.volume) else {
            return Some(self.create_pv(world, claim, uid));
        };
        if pv.meta.target() != self.old_pv {
            let message = format!("PV {} has been replaced meanwhile; run restore again", pv.name);
            return (pv.copy != self.candidate.name).then_some(RepairStep::Refused(message));
        }
        if self.reuses_pv && !pv.meta.terminating {
            let is_for_claim = pv.claim.name == claim.meta.name()
                && [uid, &claim.meta.uid].contains(&pv.claim.uid.as_str());
            let uid = Some(uid).filter(|uid| !uid.is_empty());
            let reference =
                json!({ "name": claim.meta.name(), "uid": uid, "resourceVersion": null });
            // An interrupted `release` may have saved a claim here, which must not come back later.
            let patch = json!({
                "metadata": { "annotations": { names::REPLACEMENT: null, names::REPLACED_BY: null, names::RELEASING: null } },
                "spec": { "claimRef": reference },
            });
            let edit = Effect::Merge(pv.meta.unchanged(), Part::Object, patch);
            return (!is_for_claim)
                .then(|| RepairStep::apply([edit], format!("PV {} to name its claim", pv.name)));
        }
        if let Err(why) = check_pv_finalizers(pv) {
            return Some(RepairStep::Refused(why));
        }
        if pv.copy != self.candidate.name {
            return Some(self.remove_pv_of_other_copy(world, pv, claim, uid));
        }
        let effects = match world.copy(&self.candidate.name) {
            Some(_) => Rebind::pv(world, &self.old_pv, replacement, None).next([]),
            // The new PV is saved in the PoolVolume.
            None => transition::rebuild(pv).into_iter().collect(),
        };
        Some(RepairStep::apply(effects, format!("PV {} to go", pv.name)))
    }

    /// Nothing is saved on the other copy's PoolVolume: its agent would take that for a restore.
    fn remove_pv_of_other_copy(
        &mut self,
        world: &World,
        pv: &Pv,
        claim: &Claim,
        bound_uid: &str,
    ) -> RepairStep {
        // Its node may have returned. Once the PV is being deleted, stopping would help nobody.
        if !pv.meta.terminating
            && let Err(why) = check_others_are_lost(world, &self.candidate)
        {
            return RepairStep::Refused(why);
        }
        let new = self.new_pv(bound_uid);
        match self.hold(world, claim, &json!(new)) {
            Ok(copy) => {
                let replacement = Replacement::RestoredPv(Box::new(new));
                let rebind = Rebind::pv(world, &self.old_pv, replacement, None);
                let effects = rebind.saved_in(&copy.meta).next([]);
                RepairStep::apply(effects, format!("PV {} to go", pv.name))
            }
            Err(step) => step,
        }
    }

    fn create_pv(&mut self, world: &World, claim: &Claim, bound_uid: &str) -> RepairStep {
        if self.saved.is_none() {
            self.saved = world.copy(&self.candidate.name).and_then(|copy| copy.saved_pv.clone());
        }
        let replacement = Replacement::RestoredPv(Box::new(self.new_pv(bound_uid)));
        let old = self.saved.as_deref().and_then(|text| serde_json::from_str(text).ok());
        let new = replacement.build(&old.unwrap_or_else(|| json!({})));
        match self.hold(world, claim, &new) {
            Ok(copy) => {
                let text = new.to_string();
                let rebind = Rebind::pv(world, &self.old_pv, replacement, Some(&text));
                let effects = rebind.next([Check::Present(copy.meta.target())]);
                RepairStep::apply(effects, format!("PV {} to be created", self.volume))
            }
            Err(step) => step,
        }
    }

    /// The PoolVolume, once its agent holds the directory; until then, the next step towards that.
    fn hold<'a>(
        &mut self,
        world: &'a World,
        claim: &Claim,
        new_pv: &Value,
    ) -> Result<&'a VolumeCopy, RepairStep> {
        let Candidate { name, node, mut record, in_trash, .. } = self.candidate.clone();
        // The controller keeps a PoolVolume that has no PV only while this claim lives.
        record.claim.uid.clone_from(&claim.meta.uid);
        let own_directory = default_directory(&name, &claim.meta.key);
        let place = ActiveCopy { node, record };
        Err(match hold_directory(world, &name, &place, Some(new_pv), self.candidate.superseded) {
            Holding::Held(copy) => return Ok(copy),
            Holding::NotYet(step) => step,
            Holding::Refused(_, cause)
                if cause.reason == Reason::DirectoryTaken
                    && in_trash
                    && place.record.directory != own_directory =>
            {
                let note = format!(
                    "{} is taken, so the volume goes to {own_directory}.",
                    place.record.location()
                );
                self.candidate.record.directory = own_directory;
                RepairStep::Note(note)
            }
            Holding::Refused(_, cause) if cause.reason == Reason::PartlyErased => {
                RepairStep::Refused(format!("{name} cannot be restored: {}", cause.message))
            }
            // The PoolVolume stays for as long as the claim does, and keeps the trash from expiring.
            Holding::Refused(_, cause) => RepairStep::Refused(format!(
                "the agent on {} cannot serve {name}, so no PV was written: {}; mend that and run restore again",
                place.node, cause.message
            )),
        })
    }
}
