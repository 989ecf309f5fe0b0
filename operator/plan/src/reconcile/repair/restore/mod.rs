//! `restore`: gives data on a disk its PV and claim again.
//!
//! The claim names the volume before the PV exists, so that nobody makes it an empty one meanwhile.
//! The agent holds the directory before the PV exists, so that the PV never names another's data.
//! Where the old PV names a copy with another epoch, that PV goes only once the directory is held.

mod pv;

use localpool_api::ReclaimPolicy;
use serde_json::{Value, json};

use super::{
    planner::{Reads, RepairPlanner, RepairStep},
    steps::{await_bound, check_pv_finalizers, claim_for, explain_pv_refusal},
};
use crate::{
    effect::{Effect, Part},
    model::{Claim, Key, Kind, Target, VolumeName, World},
    rules::{
        agent_version::check_agent_version,
        lineage::is_superseded,
        request::default_directory,
        restorable::Candidate,
        restore_checks::{check_claim, check_no_rival, is_taken},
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
        candidate: Candidate,
        rename: Option<&str>,
        namespace: &str,
    ) -> Result<Self, String> {
        let restore = Self::once_claim_is_free(world, candidate, rename, namespace)?;
        let claim = world.claim(&restore.candidate.claim_key());
        claim.map(|claim| check_claim(claim, &restore.volume)).transpose()?;
        Ok(restore)
    }

    /// The same for a claim that may still have another volume.
    pub(super) fn once_claim_is_free(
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

    /// Asks the API server whether it would take the new PV.
    pub fn dry_run(&self) -> Effect {
        Effect::DryRunNew(Kind::Pv, json!(self.new_pv("")))
    }

    /// The claim, once it names the volume; until then, the step that creates or edits it.
    fn claim_naming_volume<'a>(&mut self, world: &'a World) -> Result<&'a Claim, RepairStep> {
        let key = self.candidate.claim_key();
        let waiting_for = format!("claim {key} to name its volume");
        let Some(claim) = world.claim(&key) else {
            let create = [
                Effect::CreateNamespace(key.namespace.clone()),
                Effect::Create(Kind::Claim, claim_for(&self.candidate.record, &self.volume)),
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
            return RepairStep::apply([self.dry_run()], format!("a dry run of PV {volume}"));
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
