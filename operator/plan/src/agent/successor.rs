//! When the trash that a finished move has left may expire: only while the volume is safe in a
//! later copy, or once that was deleted.

use localpool_api::{CopyPlace, Intent, NodeName, StrayKind};

use super::found::Found;
use crate::model::{CopyName, Key, Node, PoolNode, Pv, VolumeCopy};

/// What the API server itself has of the copy that [`successor_to_read`] names, read in this order.
#[derive(Clone, Debug, Default)]
pub struct LiveSuccessor {
    pub pool_volume: Option<VolumeCopy>,
    pub node: Option<Node>,
    pub pool_node: Option<PoolNode>,
}

/// The copy that has taken a superseded one's place, and its node. That is the one in the live PV,
/// since the volume may have moved on. `None` if neither the PV nor the record names one.
pub fn successor_to_read(found: &Found, pv: Option<&Pv>) -> Option<(CopyName, NodeName)> {
    let of_pv = pv.and_then(|pv| Some((pv.copy_name(), pv.ours.as_ref()?.node.clone())));
    of_pv.or_else(|| recorded(found).map(|it| (it.name.as_str().into(), it.node.clone())))
}

fn recorded(found: &Found) -> Option<&CopyPlace> {
    found.superseded.as_ref()?.successor.as_ref()
}

/// Whether the superseded copy `name` is certain not to be the volume's only good one.
pub(super) fn may_expire(
    name: &CopyName,
    found: &Found,
    pv: Option<&Pv>,
    live: &LiveSuccessor,
) -> bool {
    let is_node_ready = live.node.as_ref().is_some_and(|node| node.not_ready_since.is_none());
    is_node_ready
        && match (pv, &live.pool_volume, recorded(found), &live.pool_node) {
            (Some(pv), Some(later), ..) => is_served_later(name, pv, later),
            (None, None, Some(successor), Some(pool_node)) => {
                was_deleted(found, successor, pool_node)
            }
            _ => false,
        }
}

fn is_served_later(name: &CopyName, pv: &Pv, later: &VolumeCopy) -> bool {
    later.name.epoch() > name.epoch()
        && pv.is_committed_to(&later.name)
        && later.is_named_by(pv)
        && later.spec.intent == Intent::Keep
        && later.is_mountable()
        && later.fault().is_none()
}

/// Whether the successor's agent sees its disk, and has nothing there that somebody may still want.
fn was_deleted(found: &Found, successor: &CopyPlace, pool_node: &PoolNode) -> bool {
    let (Some(status), Some(path)) = (&pool_node.status, pool_node.report_on(&successor.path))
    else {
        return false;
    };
    let digest = Key::of_claim(&found.manifest.volume.claim).digest();
    let is_orphan = status.unlisted_orphans.contains(&digest)
        || (status.strays.iter())
            .any(|it| it.name == successor.name && it.kind == StrayKind::Orphan);
    let lacks_record =
        path.unreadable.iter().chain(&path.unrecorded).any(|it| it.contains(&successor.name));
    status.observed_generation == pool_node.generation
        && path.disk.as_ref() == Some(&successor.disk)
        && path.fault.is_none()
        && !is_orphan
        && !lacks_record
}
