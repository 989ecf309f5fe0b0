//! The data that `restore` could bring back.

use localpool_api::{NodeName, Phase, Reason, StrayKind, VolumeRecord};

use super::{
    claim::terminating,
    lineage::{check_not_switching, is_superseded},
};
use crate::model::{ActiveCopy, CopyName, Key, Pv, PvPhase, Stage, VolumeCopy, VolumeName, World};

/// Data that no claim can reach.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: CopyName,
    pub node: NodeName,
    pub record: VolumeRecord,
    /// Somebody deleted its claim, so it comes back only when it is named.
    pub deleted: bool,
    /// It holds no directory, so it can be given another than the one that it had.
    pub in_trash: bool,
    /// A move has replaced it, so it lacks whatever was written since.
    pub superseded: bool,
}

impl Candidate {
    pub fn claim_key(&self) -> Key {
        Key::of_claim(&self.record.claim)
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.node, self.record.path)
    }

    /// The command that restores this copy and no other.
    pub fn command(&self) -> String {
        format!("kubectl localpool restore {} --from {}", self.name, self.place())
    }

    /// The node and path that the PV names, unless it names this copy there.
    pub fn other_place(&self, pv: &Pv) -> Option<String> {
        let ActiveCopy { node, record } = pv.ours.as_deref()?;
        let place = format!("{node}:{}", record.path);
        (place != self.place() || pv.copy != self.name).then_some(place)
    }

    /// Whether the PV names this very directory.
    pub fn is_at(&self, pv: &Pv) -> bool {
        pv.copy == self.name
            && pv.ours.as_deref().is_some_and(|ActiveCopy { node, record: of }| {
                (node, &of.disk, of.location())
                    == (&self.node, &self.record.disk, self.record.location())
            })
    }
}

/// The copies that are committed, and that no move has replaced.
pub fn candidates(world: &World) -> Vec<Candidate> {
    whole_copies(world).into_iter().filter(|it| !it.superseded).collect()
}

/// The sources that moves have set aside or put in the trash.
pub fn superseded_candidates(world: &World) -> Vec<Candidate> {
    whole_copies(world).into_iter().filter(|it| it.superseded).collect()
}

fn whole_copies(world: &World) -> Vec<Candidate> {
    let strays = world.strays().filter_map(|(pool_node, stray)| {
        let in_trash = stray.kind == StrayKind::Trash;
        let is_being_erased = in_trash && stray.expires.is_none();
        (!is_being_erased).then(|| Candidate {
            name: stray.name.as_str().into(),
            node: pool_node.meta.name().into(),
            record: stray.volume.clone(),
            deleted: stray.kind != StrayKind::Orphan,
            in_trash: in_trash || stray.superseded_by.is_some(),
            superseded: stray.superseded_by.is_some(),
        })
    });
    let mut all: Vec<Candidate> = strays.collect();
    for candidate in world.copies().filter_map(|copy| of_pool_volume(world, copy)) {
        let is_restoring =
            world.copy(&candidate.name).is_some_and(|it| it.stage().is_in_adoption());
        match all.iter_mut().find(|it| it.name == candidate.name && it.place() == candidate.place())
        {
            None => all.push(candidate),
            // An interrupted restore has left its PoolVolume. The agent may take the data out of the
            // trash for it at any moment, or has done so and not reported it. So this run must ask
            // for the directory that the PoolVolume names.
            Some(trash) if trash.in_trash && is_restoring => {
                trash.record.directory = candidate.record.directory;
            }
            Some(_) => {}
        }
    }
    all
}

/// Fails if a volume that has a PV, and is no candidate, is not in order either.
pub fn check_needs_no_restore(world: &World, volume: &VolumeName) -> Result<(), String> {
    check_not_switching(world, volume)?;
    if let Some(claim) =
        world.pv(volume).and_then(|pv| world.claim_bound_to(pv)).filter(|it| it.meta.terminating)
    {
        return Err(format!("claim {} {}", claim.meta.key, terminating::describe(world, claim)));
    }
    let copy = world.active_copy(volume);
    if let Some(fault) = copy.and_then(VolumeCopy::mendable_fault) {
        return Err(format!("{volume} has to be repaired first: {}", fault.message));
    }
    if let Some(fault) = copy.and_then(VolumeCopy::why_unavailable) {
        return Err(format!("{volume} cannot be restored: {}", fault.message));
    }
    match world
        .pv(volume)
        .filter(|pv| pv.phase == PvPhase::Released)
        .and_then(|it| it.ours.as_ref())
    {
        Some(ours) => Err(format!(
            "{volume} cannot be restored until {} is Ready and its agent reports the data",
            ours.node
        )),
        None => Ok(()),
    }
}

fn of_pool_volume(world: &World, copy: &VolumeCopy) -> Option<Candidate> {
    let (name, volume) = (copy.name.clone(), copy.name.volume());
    if copy.stage() == Stage::Filling || copy.partly_erased().is_some() {
        return None;
    }
    let (node, mut record) = (copy.spec.node.clone(), copy.spec.volume.clone());
    // The spec may ask for a size that growth has not reached, which the new PV must not promise.
    record.size = copy.reached_size().unwrap_or(record.size);
    let pv = world.pv(&volume);
    if is_superseded(copy) {
        let deleted = world.claim_of(copy).is_none();
        let is_reachable = world.is_node_ready(&node);
        let candidate = Candidate { name, node, record, deleted, in_trash: true, superseded: true };
        return is_reachable.then_some(candidate);
    }

    let in_trash = copy.fault().is_some_and(|fault| fault.reason == Reason::DirectoryTaken);
    let is_named = |pv: &Pv| pv.copy == name || copy.saved_pv.is_none();
    let was_interrupted = !pv.is_some_and(is_named) && copy.stage().is_in_adoption();
    // Setting its PV to Retain saves it, even while its disk does not answer.
    let awaits_erasing = copy.stage() == Stage::Erasing && !copy.in_phase(Phase::Done);
    if !world.is_intact(copy) && !in_trash && !was_interrupted && !awaits_erasing {
        return None;
    }
    // Any other is about to be a stray, and its agent then says what it is.
    if world.active_copy_name(&volume) != name && !was_interrupted {
        return None;
    }
    let deleted = match pv.filter(|_| !was_interrupted) {
        None => {
            let claim = world.claim(&copy.claim_key());
            claim.filter(|claim| claim.volume.as_ref() == Some(&volume)).map(|_| false)
        }
        Some(pv) if pv.phase == PvPhase::Released => Some(true),
        Some(pv) => (in_trash && pv.ours.is_some()).then_some(false),
    }?;
    Some(Candidate { name, node, record, deleted, in_trash, superseded: false })
}
