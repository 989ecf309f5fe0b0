//! `restore`: gives data on a disk its PV and claim again.
//!
//! The claim names the volume before the PV exists, so that nobody makes it an empty one meanwhile.
//! The agent holds the directory before the PV exists, so that the PV never names another's data.
//! Where the old PV names a copy with another epoch, that PV goes only once the directory is held.

use k8s_openapi::api::core::v1::PersistentVolume;
use localpool_api::{Reason, ReclaimPolicy, names};
use serde_json::{Value, json};

use super::{
    planner::{Reads, RepairPlanner, RepairStep},
    steps::{Holding, await_bound, check_pv_finalizers, explain_pv_refusal, hold_directory},
};
use crate::{
    effect::{Check, Effect, Part, objects, saved::Replacement, transition},
    model::{ActiveCopy, Binding, Claim, Key, Kind, Pv, Target, VolumeCopy, VolumeName, World},
    procedure::rebind::Rebind,
    rules::{
        agent_version::check_agent_version,
        lineage::is_superseded,
        request::default_directory,
        restorable::Candidate,
        restore_checks::{check_claim, check_no_rival, check_others_are_lost, is_taken},
    },
};

#[derive(Clone, Debug)]
pub struct Restore {
    /// With the claim and the directory that it is to have.
    pub candidate: Candidate,
    /// Where the old PV has the data, if that is elsewhere.
    pub abandoned_place: Option<String>,
    volume: VolumeName,
    /// A PV of this name that has no claim, or points to where the data no longer is.
    old_pv: Target,
    /// The PoolVolume and the Node of the copy that it names, if that has another epoch.
    old_copy: Vec<Target>,
    /// That PV only needs to be bound again.
    reuses_pv: bool,
    has_passed_dry_run: bool,
    has_seen_claim: bool,
    /// What the old PV is to become. It is kept here too, since the PoolVolume is replaced.
    saved: Option<String>,
}

impl Restore {
    /// Checks that the candidate can be restored, perhaps under a new claim name. `namespace` is for
    /// data whose own is unknown.
    pub fn new(
        world: &World,
        mut candidate: Candidate,
        rename: Option<&str>,
        namespace: &str,
    ) -> Result<Self, String> {
        let (name, volume) = (candidate.name.clone(), candidate.name.volume());
        let claim = &mut candidate.record.claim;
        let is_renamed = rename.is_some_and(|new| new != claim.name);
        claim.name = rename.unwrap_or(&claim.name).into();
        if claim.name.is_empty() {
            return Err(format!(
                "the claim of {name} is unknown; run `kubectl localpool restore {name} --claim NAME --namespace NAMESPACE`"
            ));
        }
        if claim.namespace.is_empty() {
            claim.namespace = namespace.into();
        }
        // A directory that a pathPattern named after the old claim is left to the next claim of that name.
        let is_named_after_claim = !candidate.record.directory.contains(name.as_str());
        if candidate.in_trash
            && ((is_renamed && is_named_after_claim) || is_taken(world, &candidate))
        {
            check_agent_version(world, &candidate.node)?;
            candidate.record.directory = default_directory(&name, &candidate.claim_key());
        }
        world.claim(&candidate.claim_key()).map(|claim| check_claim(claim, &volume)).transpose()?;
        check_no_rival(world, &candidate)?;

        let pv = world.pv(&volume);
        let is_served = world.copy(&name).is_some_and(|it| {
            world.is_intact(it) && it.stage().is_in_service() && it.is_status_recent()
        });
        let reuses_pv = is_served
            && !candidate.in_trash
            && pv.is_some_and(|pv| {
                !pv.is_deletable() && !pv.meta.terminating && candidate.is_at(pv)
            });
        pv.filter(|_| !reuses_pv).map(check_pv_finalizers).transpose()?;
        let old_copy = pv.filter(|pv| pv.copy != name).and_then(|pv| {
            let node = Key::global(pv.ours.as_ref()?.node.as_str());
            Some(vec![pv.copy.target(), Target::named(Kind::Node, node)])
        });
        Ok(Self {
            old_copy: old_copy.unwrap_or_default(),
            abandoned_place: pv.and_then(|pv| candidate.other_place(pv)),
            old_pv: Target::with_uid(Kind::Pv, volume.key(), pv.map_or("", |pv| &pv.meta.uid)),
            candidate,
            volume,
            reuses_pv,
            has_passed_dry_run: false,
            has_seen_claim: false,
            saved: None,
        })
    }

    /// The new PV, without what it takes over from the old one.
    fn new_pv(&self, claim_uid: &str) -> PersistentVolume {
        let Candidate { node, mut record, .. } = self.candidate.clone();
        record.claim.uid = claim_uid.into();
        objects::persistent_volume(&self.candidate.name, &node, &record, ReclaimPolicy::Retain)
    }

    fn new_claim(&self) -> Value {
        let (record, key) = (&self.candidate.record, self.candidate.claim_key());
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": { "namespace": key.namespace, "name": key.name, "labels": record.claim.labels },
            "spec": {
                "storageClassName": record.storage_class,
                "accessModes": record.claim.access_modes,
                "volumeMode": if record.is_block() { "Block" } else { "Filesystem" },
                "resources": { "requests": { "storage": record.size } },
                "volumeName": self.volume,
            },
        })
    }

    /// The claim, once it names the volume; until then, the step that creates or edits it.
    fn claim_naming_volume<'a>(&mut self, world: &'a World) -> Result<&'a Claim, RepairStep> {
        let key = self.candidate.claim_key();
        let waiting_for = format!("claim {key} to name its volume");
        let Some(claim) = world.claim(&key) else {
            let create = [
                Effect::CreateNamespace(key.namespace.clone()),
                Effect::Create(Kind::Claim, self.new_claim()),
            ];
            return Err(match self.has_seen_claim {
                true => RepairStep::Refused(format!(
                    "claim {key} has just been deleted; run restore again"
                )),
                false => RepairStep::apply(create, waiting_for),
            });
        };
        self.has_seen_claim = true;
        check_claim(claim, &self.volume).map_err(RepairStep::Refused)?;
        if claim.volume.is_none() {
            let patch = json!({ "spec": { "volumeName": self.volume } });
            let edit = Effect::Merge(claim.meta.unchanged(), Part::Object, patch);
            return Err(RepairStep::apply([edit], waiting_for));
        }
        Ok(claim)
    }

    /// The next step towards a PV that names the data and the claim. `None` once there is one.
    fn provide_pv(&mut self, world: &World, claim: &Claim) -> Option<RepairStep> {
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
                "metadata": { "annotations": { names::REPLACEMENT: null } },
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

    fn await_served(&self, world: &World) -> RepairStep {
        let Candidate { name, node, record, .. } = &self.candidate;
        let is_served = world.copy(name).is_some_and(|copy| {
            (&copy.spec.node, &copy.spec.volume.path) == (node, &record.path)
                && copy.stage().is_in_service()
                && copy.is_mountable()
        });
        match is_served {
            true => RepairStep::Done,
            false => RepairStep::wait(format!("the agent on {node} to serve {name}")),
        }
    }
}

impl RepairPlanner for Restore {
    fn reads(&self) -> Reads {
        let claim = Target::named(Kind::Claim, self.candidate.claim_key());
        let mut objects = vec![self.volume.target(), self.candidate.name.target(), claim];
        objects.extend(self.old_copy.iter().cloned());
        Reads { objects, pods_in: None }
    }

    fn next(&mut self, world: &World) -> RepairStep {
        let volume = &self.volume;
        let copy = world.copy(&self.candidate.name).filter(|it| {
            it.spec.node == self.candidate.node && it.is_same_copy(&self.candidate.record)
        });
        if !self.candidate.superseded && copy.is_some_and(is_superseded) {
            return RepairStep::Refused(format!(
                "a move has replaced {}, so it is left as it is; run restore again",
                self.candidate.name
            ));
        }
        if !self.reuses_pv && !self.has_passed_dry_run {
            let dry_run = Effect::DryRunNew(Kind::Pv, json!(self.new_pv("")));
            return RepairStep::apply([dry_run], format!("a dry run of PV {volume}"));
        }
        let old_pv = world.pv(volume).filter(|pv| pv.meta.target() == self.old_pv);
        if let Some(pv) = old_pv.filter(|pv| pv.reclaim_policy != ReclaimPolicy::Retain) {
            return RepairStep::apply([Effect::retain(pv)], format!("PV {volume} to be retained"));
        }
        match self.claim_naming_volume(world) {
            Ok(claim) => (self.provide_pv(world, claim))
                .or_else(|| await_bound(claim))
                .unwrap_or_else(|| self.await_served(world)),
            Err(step) => step,
        }
    }

    fn applied(&mut self, effect: &Effect, saved: Option<&Value>) {
        match effect {
            Effect::DryRunNew(..) => self.has_passed_dry_run = true,
            Effect::Save { .. } => self.saved = saved.map(Value::to_string),
            _ => {}
        }
    }

    fn explain_refusal(&self, effect: &Effect, refusal: &str) -> Option<String> {
        Some(explain_pv_refusal(&self.volume, effect, refusal))
    }
}
