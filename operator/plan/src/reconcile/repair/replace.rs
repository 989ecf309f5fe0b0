//! `restore --replace`: gives a claim its earlier data, and puts the volume that it has in the trash.
//!
//! It is three repairs in a row: [`Release`] frees the claim, [`Restore`] binds it to the earlier
//! data, and [`Trashing`] lets the other volume go. That volume's PV is retained and marked from the
//! first step to the last, so a second run finds its place, and no interruption erases anything.

use std::time::Duration;

use localpool_api::{ReclaimPolicy, Span, names};
use serde_json::{Value, json};

use super::{
    planner::{Reads, RepairPlanner, RepairStep},
    release::Release,
    restore::Restore,
};
use crate::{
    effect::{
        Effect, Part,
        transition::{self, REPLACED_RETENTION},
    },
    model::{Binding, Claim, CopyName, Key, Pv, PvPhase, Target, Timestamp, World, after},
    rules::{
        place::Place,
        restorable::Candidate,
        restore_checks::check_claim,
        restore_choice::{Subject, choose},
    },
};

/// The trash must outlast the pods' grace period by this much, or the claim could end up with nothing.
const SPARE_TIME: Duration = Duration::from_secs(60);

/// Each part is `None` or empty if it is not needed, or an earlier run has done it.
#[derive(Clone, Debug)]
pub struct Replace {
    pub claim: Key,
    pub release: Option<Release>,
    pub restore: Option<Restore>,
    pub trashings: Vec<Trashing>,
}

impl Replace {
    /// Checks all that can be known beforehand. `None` if there is nothing to do.
    pub fn new(
        world: &World,
        subject: &Subject,
        from: Option<&Place>,
        namespace: &str,
        now: Timestamp,
    ) -> Result<Option<Self>, String> {
        let subject = earlier_data(world, subject);
        let candidate = choose(world, &subject, from)?;
        let restore = candidate
            .map(|it| Restore::once_claim_is_free(world, it, None, namespace))
            .transpose()?;
        let (claim, copy) = match (&restore, &subject) {
            (Some(Restore { candidate, .. }), _) => (candidate.claim_key(), candidate.name.clone()),
            (None, Subject::Name(name)) if let Some(pv) = world.pv(&name.volume()) => {
                (pv.claim_key(), pv.copy_name())
            }
            (None, _) => return Ok(None),
        };
        let mut replaced: Vec<&Pv> =
            pvs_being_replaced(world, &claim).filter(|pv| pv.name != copy.volume()).collect();
        let in_the_way = match (world.claim(&claim), &restore) {
            (Some(claim), Some(restore)) => present_volume(world, claim, &restore.candidate, now)?,
            // An earlier run has deleted the claim, and has yet to create it again.
            (None, Some(_)) => replaced.first().copied(),
            (_, None) => None,
        };
        replaced.extend(in_the_way.filter(|pv| !replaced.contains(pv)));
        let release = in_the_way.map(|pv| Release::making_way_for(world, pv, &copy));
        let trashings: Vec<_> =
            replaced.into_iter().map(|pv| Trashing::new(world, pv, &copy)).collect();
        Ok((restore.is_some() || !trashings.is_empty()).then_some(Self {
            claim,
            release,
            restore,
            trashings,
        }))
    }
}

/// The PVs that an unfinished run has taken from a claim of this name.
fn pvs_being_replaced<'a>(world: &'a World, claim: &'a Key) -> impl Iterator<Item = &'a Pv> {
    world.pvs_with_saved(claim).filter(|pv| {
        pv.is_being_replaced() && world.claim_bound_to(pv).is_none_or(|it| it.meta.terminating)
    })
}

/// What a claim's name stands for. Once that claim has got earlier data, it is that data. Otherwise
/// the name would mean the volume that was replaced, and a second run would undo the first.
fn earlier_data(world: &World, subject: &Subject) -> Subject {
    let Subject::Claim(key) = subject else { return subject.clone() };
    if let Some(copy) = pvs_being_replaced(world, key).find_map(|pv| pv.replaced_by.clone()) {
        return Subject::Name(copy);
    }
    match world.claim(key).filter(|claim| !claim.has_own_volume()) {
        Some(restored) => Subject::Name(world.active_copy_name(&restored.volume_name())),
        None => subject.clone(),
    }
}

/// The PV that has to make way for `candidate`, if the claim has another and may give that up.
fn present_volume<'a>(
    world: &'a World,
    claim: &Claim,
    candidate: &Candidate,
    now: Timestamp,
) -> Result<Option<&'a Pv>, String> {
    let (key, earlier, node) = (&claim.meta.key, &candidate.name, &candidate.node);
    let Some(volume) = claim.volume.as_ref().filter(|it| **it != earlier.volume()) else {
        return Ok(None);
    };
    if claim.binding == Binding::Pending {
        return check_claim(claim, &earlier.volume()).map(|()| None);
    }
    let pv = world.pv(volume).filter(|pv| pv.ours.is_some() && pv.claim.uid == claim.meta.uid);
    let grace = world.pods_of(claim).iter().map(|pod| pod.grace).max().unwrap_or_default();
    let expires = world
        .strays()
        .find(|(_, it)| it.name == earlier.as_str())
        .and_then(|(_, it)| it.expires.as_ref());
    let keep_both = format!(
        "`kubectl localpool restore {earlier} --claim NEW-NAME` restores it beside this claim"
    );
    let why = if pv.is_none() {
        format!("its PV {volume} is gone, is not bound to it, or is not localpool's; {keep_both}")
    } else if claim.is_ephemeral {
        format!("it is an ephemeral volume, which goes with its pod; {keep_both}")
    } else if claim.block != candidate.record.is_block() {
        format!("its volumeMode is not that of {earlier}; {keep_both}")
    } else if let Some(it) = world.unfinished_move_of(key) {
        format!(
            "VolumeMove {} is moving it; wait for that, or delete the VolumeMove",
            it.meta.name()
        )
    } else if claim.meta.terminating {
        // An earlier run has got this far, and only going on gives the claim a volume again.
        return Ok(pv);
    } else if !world.is_node_ready(node) || world.agent_is_down(node) {
        format!(
            "{node}, which has the earlier data, is NotReady or its agent is down; bring that \
             back first"
        )
    } else if world.is_node_lost(node) {
        format!(
            "{node}, which has the earlier data, is tainted as out of service; remove that taint first"
        )
    } else if expires.is_some_and(|time| time.0 < after(now, grace.saturating_add(SPARE_TIME))) {
        format!("{earlier} could expire from the trash while the pods stop; be quick: {keep_both}")
    } else {
        return Ok(pv);
    };
    Err(format!("claim {key} is not replaced, since {why}"))
}

/// Puts a replaced volume in the trash, by giving its Released PV the policy Delete.
#[derive(Clone, Debug)]
pub struct Trashing {
    pub copy: CopyName,
    /// How long it stays there.
    pub retention: Span,
    pv: Target,
}

impl Trashing {
    fn new(world: &World, pv: &Pv, replaced_by: &CopyName) -> Self {
        let marked = Pv { replaced_by: Some(replaced_by.clone()), ..pv.clone() };
        let retention = pv.ours.as_ref().and_then(|ours| {
            transition::trash_retention(&ours.record, &marked, world.pool(&ours.record.pool))
        });
        Self {
            copy: pv.copy_name(),
            retention: retention.unwrap_or(REPLACED_RETENTION),
            pv: pv.meta.target(),
        }
    }
}

impl RepairPlanner for Trashing {
    fn reads(&self) -> Reads {
        Reads { objects: vec![self.pv.clone(), self.copy.target()], pods_in: None }
    }

    fn next(&mut self, world: &World) -> RepairStep {
        let pv = world.pv(&self.copy.volume()).filter(|pv| pv.meta.target() == self.pv);
        // Without the mark, somebody has restored it meanwhile.
        let Some(pv) = pv.filter(|pv| pv.replaced_by.is_some()) else { return RepairStep::Done };
        if pv.reclaim_policy == ReclaimPolicy::Delete && pv.saved_claim.is_none() {
            return RepairStep::Done;
        }
        // The controller of an earlier release would erase it at once, in a pool without trash.
        let retention = world.copy(&self.copy).and_then(|copy| copy.spec.volume.trash_retention);
        let is_safe = retention.is_some_and(|it| it.duration() >= REPLACED_RETENTION.duration());
        if pv.phase != PvPhase::Released || !is_safe {
            return RepairStep::wait(format!(
                "the controller to take note that PV {} is replaced",
                pv.name
            ));
        }
        let patch = json!({
            "metadata": { "annotations": { names::REPLACEMENT: null } },
            "spec": { "persistentVolumeReclaimPolicy": ReclaimPolicy::Delete },
        });
        let write = Effect::Merge(pv.meta.unchanged(), Part::Object, patch);
        RepairStep::apply([write], format!("PV {} to go to the trash", pv.name))
    }

    fn applied(&mut self, _effect: &Effect, _saved: Option<&Value>) {}

    fn explain_refusal(&self, _effect: &Effect, refusal: &str) -> Option<String> {
        Some(refusal.into())
    }
}
