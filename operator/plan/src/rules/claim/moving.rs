//! Whether a claim is between two copies of its volume, so that no pod can start on it.

use localpool_api::{Cause, MoveStage, Reason};

use super::facts::ClaimFacts;

/// Why the claim is `moving`, if it is. One whose data cannot be reached is lost, move or no move.
pub(super) fn cause(facts: &ClaimFacts) -> Option<Cause> {
    let (world, volume) = (facts.world, facts.claim.volume.as_ref()?);
    let record = world.pool_move_of(volume)?;
    let moved =
        record.volume(volume).filter(|it| it.source.volume.claim.uid == facts.claim.meta.uid)?;
    let (copy, doing) = match record.spec.stage {
        MoveStage::Switching => (&moved.source, "switches it from"),
        MoveStage::Cancelling if record.is_switching_back() => {
            (&moved.source, "switches it back to")
        }
        MoveStage::Committed if !is_served(facts, &moved.target.name) => {
            (&moved.target, "switches it to")
        }
        _ => return None,
    };
    let node = world.node(&copy.node)?;
    if world.copy(&copy.name.as_str().into()).is_some_and(|it| it.why_unavailable().is_some()) {
        return None;
    }
    let fault = world.copy(&copy.name.as_str().into()).and_then(|it| it.fault());
    let taken = fault.filter(|fault| fault.reason == Reason::DirectoryTaken);
    let (name, path) = (&record.spec.volume_move, &copy.volume.path);
    let message = format!("VolumeMove {name} {doing} {}:{path}", node.name);
    Some(match node.not_ready_since {
        None if let Some(fault) = taken => {
            Cause::new(fault.reason, format!("{message}: {}", fault.message))
        }
        None => Cause::new(Reason::Switching, message),
        Some(_) => {
            Cause::new(Reason::NodeNotReady, format!("{message}, and {} is NotReady", node.name))
        }
    })
}

fn is_served(facts: &ClaimFacts, target: &str) -> bool {
    facts.copy.is_some_and(|copy| copy.name.as_str() == target && copy.is_mountable())
}
