//! Takes a snapshot off a disk that is being emptied. It never changes, so it is simply copied, and
//! the old copy is erased once the new one is whole.

use std::cmp::Reverse;

use localpool_api::{Cause, NodeName, Phase, Reason, VolumeRecord};

use super::{group::check_node, target::next_name};
use crate::{
    model::{CopyName, Stage, Timestamp, VolumeCopy, World, first_few},
    rules::{data_source::check_readable, offer, place::Place},
};

/// The new copy of a snapshot.
#[derive(Clone, Debug)]
pub struct SnapshotTarget {
    pub name: CopyName,
    pub node: NodeName,
    pub record: VolumeRecord,
}

/// A snapshot as a message names it.
pub fn describe(copy: &VolumeCopy) -> String {
    describe_record(copy.name.as_str(), &copy.spec.volume)
}

pub fn describe_record(name: &str, record: &VolumeRecord) -> String {
    match record.snapshot.as_ref().filter(|it| !it.name.is_empty()) {
        Some(snapshot) => format!(
            "snapshot {}/{} of claim {}",
            record.claim.namespace, snapshot.name, record.claim.name
        ),
        None => format!("snapshot {name}"),
    }
}

/// The copy that is taking, or has taken, this one's place.
pub fn successor<'a>(world: &'a World, copy: &VolumeCopy) -> Option<&'a VolumeCopy> {
    world
        .copies_of_snapshot(&copy.name.volume())
        .find(|other| other.name.epoch() > copy.name.epoch())
}

/// Whether the copy is a finished snapshot that nothing is being done to yet.
pub fn awaits_move(world: &World, copy: &VolumeCopy) -> bool {
    copy.stage() == Stage::InService && world.copies_of_snapshot(&copy.name.volume()).count() == 1
}

/// Why the copy that is to replace this one gets no further.
pub fn obstacle(world: &World, copy: &VolumeCopy) -> Option<Cause> {
    let later = successor(world, copy)?;
    let node = &later.spec.node;
    let of_node = check_node(world, node)
        .err()
        .map(|it| Cause::new(it.reason, format!("{node} {}", it.message)));
    let of_agent =
        later.fault().map(|it| Cause::new(it.reason, format!("on {node}: {}", it.message)));
    let of_source = check_readable(world, copy).err().filter(|_| !later.in_phase(Phase::Ready));
    of_source.or(of_node).or(of_agent)
}

/// Chooses a path of the snapshot's pool outside `leaving`. Its claim's node comes first, since a
/// rollback is quickest there, and then the roomiest.
pub fn choose_target(
    world: &World,
    copy: &VolumeCopy,
    leaving: &Place,
    now: Timestamp,
) -> Result<SnapshotTarget, Cause> {
    check_readable(world, copy)?;
    let old = &copy.spec.volume;
    let of_claim =
        world.claim(&copy.claim_key()).and_then(|it| world.active_copy(&it.volume_name()));
    let (mut places, mut refusals) = (Vec::new(), Vec::new());
    for node in
        world.nodes_of(&old.pool).filter(|node| leaving.path.is_some() || node.name != leaving.node)
    {
        let name = &node.name;
        match check_node(world, name).and_then(|()| offer::live_ledger(world, node)) {
            Err(cause) => refusals.push(format!("{name} {}", cause.message)),
            Ok(ledger) => {
                let open = ledger
                    .places(&old.pool, None)
                    .into_iter()
                    .filter(|it| !leaving.includes(name, it.path));
                let is_home = of_claim.is_some_and(|it| it.spec.node == *name);
                for place in open {
                    let room = ledger.room(&old.pool, place.path);
                    match room >= old.size {
                        true => {
                            places.push(((node.cordoned, !is_home, Reverse(room)), name, place))
                        }
                        false => refusals.push(format!("{name} has {room} free on {}", place.path)),
                    }
                }
            }
        }
    }
    let Some((_, node, place)) = places.into_iter().min_by_key(|(rank, ..)| *rank) else {
        let nodes = if refusals.is_empty() {
            "it has no other usable path".into()
        } else {
            first_few(refusals)
        };
        let message = format!(
            "it needs {} in pool {}: {nodes}; add space to the pool, or delete the VolumeSnapshot, \
             which can lose the snapshot's data",
            old.size, old.pool
        );
        return Err(Cause::new(Reason::NoRoom, message));
    };
    let name = next_name(world, &copy.name, now);
    let record = VolumeRecord {
        path: place.path.into(),
        disk: place.disk.into(),
        directory: name.to_string(),
        ..old.clone()
    };
    Ok(SnapshotTarget { name, node: node.clone(), record })
}
