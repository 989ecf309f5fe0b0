//! How the copies of one volume relate: which a move has replaced, and whether one is switching.

use std::fmt;

use localpool_api::{
    CopyPlace, MoveStage, NodeName, OutgoingStep, Phase, Reason, StrayKind, VolumeRecord,
};

use crate::model::{CopyName, Pv, Stage, VolumeCopy, VolumeName, World, salvage_advice};

/// A copy that is, or once was, the volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownCopy {
    pub name: CopyName,
    pub node: NodeName,
    pub path: String,
}

impl KnownCopy {
    fn new(name: &str, node: &NodeName, path: &str) -> Self {
        Self { name: name.into(), node: node.clone(), path: path.into() }
    }

    fn at(place: &CopyPlace) -> Self {
        Self::new(&place.name, &place.node, &place.path)
    }

    /// Whether an agent lists it as data without a PV, which `restore` can bring back.
    pub fn is_stray(&self, world: &World) -> bool {
        world.strays().any(|(_, stray)| {
            stray.name == self.name.as_str()
                && stray.superseded_by.is_none()
                && (stray.kind != StrayKind::Trash || stray.expires.is_some())
        })
    }
}

impl fmt::Display for KnownCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "copy {} at {}:{}", self.name, self.node, self.path)
    }
}

/// The copy with the highest epoch above this one's that anything in the cluster tells of. A target
/// that is still being filled does not count.
pub fn latest_after(world: &World, name: &CopyName) -> Option<KnownCopy> {
    let volume = name.volume();
    let mut known = Vec::new();
    let strays = world.strays().filter(|(_, stray)| stray.name.starts_with(volume.as_str()));
    let strays: Vec<_> = strays.collect();
    // Of equal epochs the last wins. Where a copy is now says more than where it was made.
    known.extend(strays.iter().filter_map(|(_, it)| it.superseded_by.as_ref()).map(KnownCopy::at));
    if let Some(pv) = world.pv(&volume).filter(|pv| pv.uncommitted.is_none()) {
        let ours = pv.ours.iter();
        known.extend(ours.map(|it| KnownCopy::new(pv.copy.as_str(), &it.node, &it.record.path)));
    }
    for copy in world.copies_of(&volume).filter(|copy| copy.stage() != Stage::Filling) {
        known.push(KnownCopy::new(copy.name.as_str(), &copy.spec.node, &copy.spec.volume.path));
    }
    for (pool_node, stray) in strays {
        known.push(KnownCopy::new(&stray.name, &pool_node.meta.name().into(), &stray.volume.path));
    }
    known.retain(|it| it.name.volume() == volume && it.name.epoch() > name.epoch());
    known.into_iter().max_by_key(|it| it.name.epoch())
}

/// Whether the agent last reported that a move has set the copy aside.
pub fn is_superseded(copy: &VolumeCopy) -> bool {
    copy.in_phase(Phase::SetAside) || copy.fault().is_some_and(|it| it.reason == Reason::Superseded)
}

/// Where the data of a PV of ours is. Until a move is committed, that is its source.
pub fn data_of(pv: &Pv) -> Option<(&NodeName, &VolumeRecord)> {
    match pv.uncommitted.as_deref().filter(|mark| !mark.source.name.is_empty()) {
        Some(mark) => Some((&mark.source.node, &mark.source.volume)),
        None => pv.ours.as_deref().map(|ours| (&ours.node, &ours.record)),
    }
}

/// Fails while a move may replace the volume's PV, so that no command may.
pub fn check_not_switching(world: &World, volume: &VolumeName) -> Result<(), String> {
    let record = world.pool_move_of(volume);
    let source = world.active_copy(volume);
    let is_marked = world.pv(volume).is_some_and(|pv| pv.uncommitted.is_some());
    let is_switching = match record {
        // The PoolMove may be there, and the user not allowed to read it.
        None => source
            .and_then(VolumeCopy::outgoing_step)
            .is_some_and(|step| matches!(step, OutgoingStep::Hold | OutgoingStep::SetAside)),
        Some(record) if record.is_switching_back() => {
            // A cancel may wait for a dead node or disk for ever.
            let answers = |source: &VolumeCopy| {
                world.is_node_ready(&source.spec.node) && !source.in_phase(Phase::Unavailable)
            };
            record.spec.saved_pvs.contains_key(volume.as_str()) || source.is_some_and(answers)
        }
        Some(record) => record.spec.stage == MoveStage::Switching,
    };
    if !is_marked && !is_switching {
        return Ok(());
    }
    Err(match record.map(|it| (it.spec.stage, it.volume_move().key)) {
        Some((MoveStage::Switching, key)) => {
            let target = record.and_then(|it| it.volume(volume)).map(|it| &it.target);
            let salvage =
                target.map(|it| format!("; if the source is lost, {}", salvage_advice(it)));
            format!(
                "VolumeMove {key} is switching volume {volume} to a new copy; wait for it, or cancel it with `kubectl delete volumemove -n {} {}`, and then run this again{}",
                key.namespace,
                key.name,
                salvage.unwrap_or_default()
            )
        }
        Some(_) => format!(
            "a move of volume {volume} is about to end; check that the controller is running, and \
             then run this again"
        ),
        None => format!(
            "a move is switching volume {volume} to a new copy; wait for it, or delete its VolumeMove to cancel it, and then run this again"
        ),
    })
}
