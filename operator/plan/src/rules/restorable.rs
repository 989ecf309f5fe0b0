//! The data that `restore` could bring back.

use localpool_api::{NodeName, Phase, Reason, StrayKind, VolumeRecord};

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
}

impl Candidate {
    pub fn claim_key(&self) -> Key {
        Key::of_claim(&self.record.claim)
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.node, self.record.path)
    }

    /// The node and path that the PV names, unless they are this candidate's.
    pub fn other_place(&self, pv: &Pv) -> Option<String> {
        let ActiveCopy { node, record } = pv.ours.as_deref()?;
        Some(format!("{node}:{}", record.path)).filter(|place| *place != self.place())
    }

    /// Whether the PV names this very directory.
    pub fn is_at(&self, pv: &Pv) -> bool {
        pv.ours.as_deref().is_some_and(|ActiveCopy { node, record: of }| {
            (node, &of.disk, of.location())
                == (&self.node, &self.record.disk, self.record.location())
        })
    }
}

pub fn candidates(world: &World) -> Vec<Candidate> {
    let strays = world.strays().filter_map(|(pool_node, stray)| {
        let in_trash = stray.kind == StrayKind::Trash;
        let is_being_erased = in_trash && stray.expires.is_none();
        (!is_being_erased).then(|| Candidate {
            name: stray.name.as_str().into(),
            node: pool_node.meta.name().into(),
            record: stray.volume.clone(),
            deleted: stray.kind != StrayKind::Orphan,
            in_trash,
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
    // A PV always names its volume's first copy, so no other could be given to a claim.
    all.retain(|candidate| world.active_copy_name(&candidate.name.volume()) == candidate.name);
    all
}

/// Fails if a volume that has a PV, and is no candidate, is not in order either.
pub fn check_needs_no_restore(world: &World, volume: &VolumeName) -> Result<(), String> {
    let copy = world.active_copy(volume);
    if let Some(fault) = copy.and_then(VolumeCopy::mendable_fault) {
        return Err(format!("{volume} has to be mended first: {}", fault.message));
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
    let in_trash = copy.fault().is_some_and(|fault| fault.reason == Reason::DirectoryTaken);
    let pv = world.pv(&volume);
    let was_interrupted = pv.is_none() && copy.stage().is_in_adoption();
    // Setting its PV to Retain saves it, even while its disk does not answer.
    let awaits_erasing = copy.stage() == Stage::Erasing && !copy.in_phase(Phase::Done);
    if !world.is_intact(copy) && !in_trash && !was_interrupted && !awaits_erasing {
        return None;
    }
    if copy.partly_erased().is_some() {
        return None;
    }
    let deleted = match pv {
        None => {
            let claim = world.claim(&copy.claim_key());
            claim.filter(|claim| claim.volume.as_ref() == Some(&volume)).map(|_| false)
        }
        Some(pv) if pv.phase == PvPhase::Released => Some(true),
        Some(pv) => (in_trash && pv.ours.is_some()).then_some(false),
    }?;
    let (node, mut record) = (copy.spec.node.clone(), copy.spec.volume.clone());
    // The spec may ask for a size that growth has not reached, which the new PV must not promise.
    record.size = copy.reached_size().unwrap_or(record.size);
    Some(Candidate { name, node, record, deleted, in_trash })
}
