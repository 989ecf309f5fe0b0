//! `release`: gives up the volume of a dead node or disk, and creates its claim again. It erases
//! nothing.
//!
//! The claim is saved on the PV, and the PV goes last, so a second run takes up any step.

use std::collections::BTreeMap;

use localpool_api::{ReclaimPolicy, names};
use serde_json::{Value, json};

use super::planner::{Reads, RepairPlanner, RepairStep};
use crate::{
    effect::{Check, Effect, saved::Replacement},
    model::{Claim, CopyName, Kind, Owner, Pod, Pv, Target, VolumeName, World, admission_advice},
    procedure::rebind::Rebind,
    rules::{
        admission::quota::is_over_quota,
        claim::released::inherited_settings,
        lineage::{check_not_switching, data_of},
        releasable::{check_finalizers, is_dead, pods_holding},
        request::grown_to,
    },
};

#[derive(Clone, Debug)]
pub struct Release {
    pub volume: VolumeName,
    pv_uid: String,
    pub claim: Target,
    /// The pods that keep the claim from being deleted, and have yet to be deleted themselves.
    pub pods: Vec<Pod>,
    /// No kubelet is there to confirm that a pod has stopped.
    node_is_dead: bool,
    /// The claim goes with its pod, and so is not created again.
    is_ephemeral: bool,
    /// The new claim. It is kept here too, since a PV that is being deleted goes with its claim.
    saved: Option<String>,
    is_recreated: bool,
    /// The claim is being deleted and `pods` have gone, so any pod that still keeps it is a new one.
    looks_for_new_pods: bool,
    /// The copy that `restore --replace` gives the new claim. The PV then stays, for the trash.
    replaced_by: Option<CopyName>,
}

impl Release {
    pub fn new(world: &World, pv: &Pv) -> Self {
        let key = pv.claim_key();
        let pods =
            world.claim_bound_to(pv).into_iter().flat_map(|claim| pods_holding(world, claim));
        let pods: Vec<Pod> = pods.cloned().collect();
        Self {
            volume: pv.name.clone(),
            pv_uid: pv.meta.uid.clone(),
            is_ephemeral: pods.iter().any(|pod| pod.ephemeral.contains(&key.name)),
            claim: Target::with_uid(Kind::Claim, key, &pv.claim.uid),
            pods,
            node_is_dead: data_of(pv).is_some_and(|(node, _)| is_dead(world, node)),
            saved: None,
            is_recreated: false,
            looks_for_new_pods: false,
            replaced_by: None,
        }
    }

    /// For the controller, which remembers nothing from one step to the next.
    pub(crate) fn as_far_as_it_got(world: &World, pv: &Pv) -> Self {
        Self { saved: pv.saved_claim.clone(), ..Self::new(world, pv) }
    }

    /// Takes the volume from its claim for `restore --replace`. While the PV names `copy` and has the
    /// claim saved, the controller gives no claim of that name an empty volume.
    pub(super) fn making_way_for(world: &World, pv: &Pv, copy: &CopyName) -> Self {
        Self { replaced_by: Some(copy.clone()), ..Self::new(world, pv) }
    }

    fn refusal(&self, why: String) -> String {
        let verb = if self.replaced_by.is_some() { "replaced" } else { "released" };
        format!("claim {} is not {verb}, since {why}", self.claim.key)
    }

    /// Fails unless the claim and its pods would go. Returns the dry run that shows whether the claim
    /// could come back, unless it is not meant to: it is being deleted, or goes with its pod.
    pub fn check(&self, world: &World) -> Result<Option<Effect>, String> {
        let Some(claim) = self.old_claim(world) else { return Ok(None) };
        check_not_switching(world, &self.volume)?;
        let pods = self.pods.iter().filter_map(|pod| world.pod(&pod.meta.key));
        check_finalizers(claim, pods).map_err(|why| self.refusal(why))?;
        let comes_back = !self.is_ephemeral && !claim.meta.terminating;
        Ok(comes_back.then(|| self.rebind(world).dry_run()))
    }

    /// Replacements that were scheduled before the claim was deleted, and keep it. On a lost volume
    /// they cannot start. A bare pod is left alone, since the user has not agreed to lose it.
    fn pods_scheduled_meanwhile(&self, world: &World) -> Vec<Pod> {
        let may_go =
            |pod: &&Pod| pod.is_waiting() || (self.replaced_by.is_some() && !pod.meta.terminating);
        let scheduled = world.pods_naming(&self.claim.key).filter(|pod| pod.node.is_some());
        scheduled.filter(|pod| pod.owner != Owner::None).filter(may_go).cloned().collect()
    }

    fn old_claim<'a>(&self, world: &'a World) -> Option<&'a Claim> {
        world.claim(&self.claim.key).filter(|claim| claim.meta.target() == self.claim)
    }

    fn pv<'a>(&self, world: &'a World) -> Option<&'a Pv> {
        world.pv(&self.volume).filter(|pv| pv.meta.uid == self.pv_uid)
    }

    fn rebind<'a>(&'a self, world: &'a World) -> Rebind<'a> {
        Rebind::released_claim(world, &self.claim, self.pv(world), self.saved.as_deref())
    }

    /// Gives `claim` those of these annotations that the saved one has, unless it has them.
    fn pass_on(&self, world: &World, claim: &Claim, names: &[&str]) -> Option<Effect> {
        let saved = self.rebind(world).saved()?;
        let of_saved = |name| saved["metadata"]["annotations"][name].as_str();
        let missing: BTreeMap<&str, &str> = (names.iter())
            .filter_map(|name| Some((*name, of_saved(*name)?)))
            .filter(|(name, value)| claim.annotation(name) != Some(value))
            .collect();
        (!missing.is_empty()).then(|| Effect::annotate(claim.meta.target(), json!(missing)))
    }

    fn delete_claim(&self, world: &World, claim: &Claim) -> RepairStep {
        let waiting_for = format!("PersistentVolumeClaim {} to go", self.claim.key);
        let Some(pv) = self.pv(world) else {
            return RepairStep::Refused(
                self.refusal(format!("PV {} has gone meanwhile", self.volume)),
            );
        };
        if self.is_ephemeral {
            let is_retained = Effect::Confirm(Check::Present(pv.meta.unchanged()));
            return RepairStep::apply(
                [is_retained, Effect::Delete(claim.meta.target())],
                waiting_for,
            );
        }
        // The controller passes this mark on at once to a namesake that somebody else creates.
        let mark = self.pass_on(world, claim, &[names::RELEASED_SOURCE]).map(|mark| vec![mark]);
        RepairStep::apply(mark.unwrap_or_else(|| self.rebind(world).next([])), waiting_for)
    }

    fn create_claim(&self, world: &World) -> Option<RepairStep> {
        let key = &self.claim.key;
        let effects = match world.claim(key) {
            // A StatefulSet, or git, may have been quicker.
            Some(namesake) => {
                let mut missing = inherited_settings(world, namesake);
                let size = grown_to(world, namesake)
                    .filter(|_| namesake.annotation(names::GROWN_TO).is_none());
                missing.extend(size.map(|size| (names::GROWN_TO, size.into())));
                let target = namesake.meta.target();
                let settings =
                    (!missing.is_empty()).then(|| Effect::annotate(target, json!(missing)));
                let marks =
                    self.pass_on(world, namesake, &[names::RELEASED_SOURCE, names::RELEASED_AT]);
                settings.into_iter().chain(marks).collect()
            }
            None if self.is_recreated => Vec::new(),
            None => self.rebind(world).next([]),
        };
        // A quota goes on counting the old claim for a moment.
        let waiting_for = format!("a ResourceQuota to have room for claim {key}");
        (!effects.is_empty()).then(|| RepairStep::apply(effects, waiting_for))
    }
}

impl RepairPlanner for Release {
    fn reads(&self) -> Reads {
        let pods = self.pods.iter().map(|pod| pod.meta.target());
        let objects = [self.volume.target(), self.claim.clone()].into_iter().chain(pods).collect();
        Reads {
            objects,
            pods_in: self.looks_for_new_pods.then(|| self.claim.key.namespace.clone()),
        }
    }

    fn next(&mut self, world: &World) -> RepairStep {
        let dry_run = match self.check(world) {
            Ok(dry_run) => dry_run,
            Err(why) => return RepairStep::Refused(why),
        };
        let (pv, claim) = (self.pv(world), self.old_claim(world));
        if let Some(pv) = pv.filter(|pv| pv.reclaim_policy != ReclaimPolicy::Retain) {
            let effects = dry_run.into_iter().chain([Effect::retain(pv)]);
            return RepairStep::apply(effects, format!("PV {} to be retained", pv.name));
        }
        if let Some((pv, copy)) = pv.zip(self.replaced_by.as_ref())
            && pv.replaced_by.as_ref() != Some(copy)
        {
            let mark = format!("{copy}/{}", pv.claim.uid);
            let mark = Effect::annotate(pv.meta.unchanged(), json!({ names::REPLACED_BY: mark }));
            return RepairStep::apply([mark], format!("PV {} to be marked", pv.name));
        }
        if let Some(claim) = claim.filter(|claim| !claim.meta.terminating) {
            return self.delete_claim(world, claim);
        }

        // An interrupted run may have saved the claim. Version 0.1.0 saved it with its data source, so
        // it is built again.
        let stored = pv.and_then(|pv| serde_json::from_str(pv.saved_claim.as_ref()?).ok());
        if let Some(stored) = stored {
            self.saved = Some(Replacement::ReleasedClaim.build(&stored).to_string());
        }
        self.pods
            .retain(|pod| world.pod(&pod.meta.key).is_some_and(|it| it.meta.uid == pod.meta.uid));
        if self.looks_for_new_pods && claim.is_some() {
            self.pods = self.pods_scheduled_meanwhile(world);
        }
        self.looks_for_new_pods = claim.is_some() && self.pods.is_empty();
        if claim.is_some() || !self.pods.is_empty() {
            let delete = if self.node_is_dead { Effect::ForceDelete } else { Effect::Delete };
            let deletions = self.pods.iter().map(|pod| delete(pod.meta.target()));
            return RepairStep::apply(
                deletions,
                format!("PersistentVolumeClaim {} to go", self.claim.key),
            );
        }
        if let Some(step) = self.create_claim(world) {
            return step;
        }
        match pv.filter(|pv| !pv.meta.terminating && self.replaced_by.is_none()) {
            Some(pv) => RepairStep::apply(
                [Effect::Delete(pv.meta.unchanged())],
                format!("PV {} to go", pv.name),
            ),
            None => RepairStep::Done,
        }
    }

    fn applied(&mut self, effect: &Effect, saved: Option<&Value>) {
        match effect {
            Effect::Save { .. } => self.saved = saved.map(Value::to_string),
            Effect::Recreate(..) => self.is_recreated = true,
            Effect::Delete(target) | Effect::ForceDelete(target) => {
                self.pods.retain(|pod| pod.meta.target() != *target);
            }
            _ => {}
        }
    }

    fn explain_refusal(&self, effect: &Effect, refusal: &str) -> Option<String> {
        match effect {
            Effect::DryRun(..) => {
                Some(self.refusal(format!(
                    "it could not be created again; {}",
                    admission_advice(refusal)
                )))
            }
            Effect::Recreate(..) if is_over_quota(refusal) => None,
            _ => Some(refusal.into()),
        }
    }
}
