//! `adopt --directory`: makes a volume of a directory that no PV names.
//!
//! The agent checks and holds the directory before a PV names it. A new claim names the volume from
//! the start, so that a waiting pod gets no empty one. A claim that exists is changed only once the
//! directory is held, since its `volumeName` cannot be taken back.

use k8s_openapi::api::core::v1::PersistentVolume;
use localpool_api::{Reason, ReclaimPolicy, names};
use serde_json::{Value, json};

use super::{
    planner::{Reads, RepairPlanner, RepairStep},
    steps::{Holding, await_bound, claim_for, hold_directory},
};
use crate::{
    effect::{Check, Effect, Part, objects, transition},
    model::{ActiveCopy, Claim, Key, Kind, Target, Timestamp, VolumeName, World, overlap},
};

#[derive(Clone, Debug)]
pub struct DirectoryAdoption {
    /// The directory and its claim, as they are to be recorded.
    pub place: ActiveCopy,
    volume: VolumeName,
    has_passed_dry_run: bool,
    has_seen_claim: bool,
    /// The claim is this run's own, so it goes again if the directory is refused.
    has_created_claim: bool,
    /// Why the agent has refused the directory. It is told once all has been taken back.
    refusal: Option<String>,
}

impl DirectoryAdoption {
    /// Checks that the claim and the directory are free. `None` if the claim has the directory already.
    pub fn new(world: &World, place: ActiveCopy, now: Timestamp) -> Result<Option<Self>, String> {
        let key = Key::of_claim(&place.record.claim);
        let at = format!("{}:{}", place.node, place.record.location());
        // By this prefix a second run knows the volume of the first. The time keeps a name from being
        // used again for other data.
        let prefix = format!("adopted-{}-", names::digest(&format!("{at} {key}")));
        let claim = world.claim(&key);
        let held = world.copies_for(&key).filter(|copy| world.claim_of(copy).is_some());
        let mut earlier = claim
            .and_then(|it| it.volume.clone())
            .into_iter()
            .chain(held.map(|it| it.name.volume()));
        let volume = match earlier.next() {
            Some(volume) if volume.as_str().starts_with(&prefix) => volume,
            Some(volume) => return Err(has_other_volume(&key, &volume)),
            None => format!("{prefix}{}", now.as_second()).into(),
        };
        if let Some(pv) = world.pv(&volume) {
            if claim
                .is_some_and(|claim| claim.meta.uid == pv.claim.uid && await_bound(claim).is_none())
            {
                return Ok(None);
            }
        } else if claim.is_some_and(|claim| claim.capacity.0 > 0) {
            return Err(format!(
                "claim {key} has lost its PV; `kubectl localpool restore {volume}` brings it back"
            ));
        }
        check_unused(world, &place, &volume).map_err(|why| format!("{at} {why}"))?;
        Ok(Some(Self {
            place,
            volume,
            has_passed_dry_run: false,
            has_seen_claim: false,
            has_created_claim: false,
            refusal: None,
        }))
    }

    pub fn claim_key(&self) -> Key {
        Key::of_claim(&self.place.record.claim)
    }

    fn new_pv(&self, claim_uid: &str) -> PersistentVolume {
        let ActiveCopy { node, mut record } = self.place.clone();
        record.claim.uid = claim_uid.into();
        // The files were not made for the claim, so deleting the claim does not erase them.
        let mut pv = objects::persistent_volume(
            &self.volume.first_copy(),
            &node,
            &record,
            ReclaimPolicy::Retain,
        );
        let annotations = pv.metadata.annotations.get_or_insert_default();
        annotations.insert(names::ADOPTED_FROM.into(), "an administrator".into());
        pv
    }

    fn create_claim(&self) -> RepairStep {
        let key = self.claim_key();
        match self.has_seen_claim {
            true => RepairStep::Refused(format!(
                "claim {key} has been deleted meanwhile; run adopt again"
            )),
            false => RepairStep::apply(
                [Effect::Create(Kind::Claim, claim_for(&self.place.record, &self.volume))],
                format!("claim {key} to be created"),
            ),
        }
    }

    fn provide_pv(&mut self, world: &World, claim: &Claim) -> RepairStep {
        let (mut place, pv) = (self.place.clone(), json!(self.new_pv(&claim.meta.uid)));
        place.record.claim = claim.record();
        match hold_directory(world, &self.volume.first_copy(), &place, Some(&pv), false) {
            Holding::NotYet(step) => step,
            Holding::Refused(_, cause) => {
                let (node, location) = (&place.node, place.record.location());
                // The agent's words are about a volume that has lost its data.
                let why = match cause.reason {
                    Reason::DataMissing => {
                        "there is no such directory; a symlink or a file does not count"
                    }
                    _ => &cause.message,
                };
                self.refusal = Some(format!("{node}:{location} is not adopted: {why}"));
                self.next(world)
            }
            Holding::Held(_) if claim.volume.is_none() => {
                let patch = json!({ "spec": { "volumeName": self.volume } });
                let edit = Effect::Merge(claim.meta.unchanged(), Part::Object, patch);
                RepairStep::apply([edit], format!("claim {} to name its volume", claim.meta.key))
            }
            Holding::Held(copy) => RepairStep::apply(
                [Effect::Confirm(Check::Present(copy.meta.target())), Effect::Create(Kind::Pv, pv)],
                format!("PV {} to be created", self.volume),
            ),
        }
    }

    /// Removes what this run has created. That touches no file of the directory.
    fn take_back(&self, world: &World, refusal: &str) -> RepairStep {
        let claim = world.claim(&self.claim_key()).filter(|it| {
            self.has_created_claim
                && !it.meta.terminating
                && it.volume.as_ref() == Some(&self.volume)
        });
        let copy = world.copy(&self.volume.first_copy());
        match (claim, copy) {
            (None, None) => RepairStep::Refused(refusal.into()),
            _ => RepairStep::apply(
                claim
                    .map(|it| Effect::Delete(it.meta.target()))
                    .into_iter()
                    .chain(copy.map(transition::forget)),
                format!("PoolVolume {} to go", self.volume),
            ),
        }
    }
}

fn has_other_volume(claim: &Key, volume: &VolumeName) -> String {
    format!("claim {claim} has the volume {volume}; give --claim a name that is free")
}

/// Fails if the cluster knows of another volume there. The agent has the last word.
fn check_unused(
    world: &World,
    ActiveCopy { node, record }: &ActiveCopy,
    own: &VolumeName,
) -> Result<(), String> {
    let is_there = |name: &str, location: String| {
        name != own.as_str() && overlap(&location, &record.location())
    };
    if let Some(copy) =
        world.copies_on(node).find(|it| is_there(it.name.as_str(), it.spec.volume.location()))
    {
        return Err(format!("overlaps volume {}, of claim {}", copy.name, copy.claim_key()));
    }
    let mut strays = world.pool_node(node).into_iter().flat_map(|it| world.strays_at(it));
    match strays.find(|it| {
        it.expires.is_none()
            && it.superseded_by.is_none()
            && is_there(&it.name, it.volume.location())
    }) {
        Some(stray) => Err(format!(
            "overlaps volume {name}, which has no PV; `kubectl localpool restore {name}` gives it one",
            name = stray.name
        )),
        None => Ok(()),
    }
}

impl RepairPlanner for DirectoryAdoption {
    fn reads(&self) -> Reads {
        let claim = Target::named(Kind::Claim, self.claim_key());
        Reads {
            objects: vec![self.volume.target(), self.volume.first_copy().target(), claim],
            pods_in: None,
        }
    }

    fn next(&mut self, world: &World) -> RepairStep {
        if let Some(refusal) = &self.refusal {
            return self.take_back(world, refusal);
        }
        if !self.has_passed_dry_run {
            let dry_run = Effect::DryRunNew(Kind::Pv, json!(self.new_pv("")));
            return RepairStep::apply([dry_run], format!("a dry run of PV {}", self.volume));
        }
        let Some(claim) = world.claim(&self.claim_key()) else { return self.create_claim() };
        self.has_seen_claim = true;
        if let Some(other) = claim.volume.as_ref().filter(|it| **it != self.volume) {
            self.refusal = Some(has_other_volume(&claim.meta.key, other));
            return self.next(world);
        }
        if claim.meta.terminating {
            return RepairStep::Refused(format!("claim {} is being deleted", claim.meta.key));
        }
        match world.pv(&self.volume) {
            Some(_) => await_bound(claim).unwrap_or(RepairStep::Done),
            None => self.provide_pv(world, claim),
        }
    }

    fn applied(&mut self, effect: &Effect, _saved: Option<&Value>) {
        match effect {
            Effect::DryRunNew(..) => self.has_passed_dry_run = true,
            Effect::Create(Kind::Claim, _) => self.has_created_claim = true,
            _ => {}
        }
    }

    fn explain_refusal(&self, _effect: &Effect, refusal: &str) -> Option<String> {
        Some(refusal.into())
    }
}
