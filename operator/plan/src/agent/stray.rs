//! Volumes on the disks that no PoolVolume means.

use localpool_api::NodeName;

use super::found::{Found, Stored};
use crate::model::{Pv, Timestamp, VolumeCopy};

/// How a stray goes. Either needs the API server's word that no PV or PoolVolume means it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// By `rmdir` alone, so nothing can be lost.
    Discard,
    Erase,
}

/// Anything else stays until a person restores or purges it.
pub fn sweep(found: &Found, now: Timestamp) -> Option<Sweep> {
    let manifest = &found.manifest;
    let never_had_a_pv =
        manifest.volume.pv_uid.is_none() && !manifest.released && !found.mounted_once;
    match found.state {
        Stored::Trashed { expires } => (expires <= now).then_some(Sweep::Erase),
        Stored::Erasing => Some(Sweep::Erase),
        Stored::Creating | Stored::Ready | Stored::Fenced => {
            never_had_a_pv.then_some(Sweep::Discard)
        }
    }
}

/// Who wants a copy to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remover {
    Agent,
    Person,
}

/// Whether the PoolVolume or the PV of a copy's name keeps that copy on `node` from being removed.
///
/// A PV that names the same disk at another node or path may mean this copy, if the disk was moved,
/// or another, if it was copied. Only a person can tell.
pub fn is_needed(
    node: &NodeName,
    found: &Found,
    (volume, pv): (Option<&VolumeCopy>, Option<&Pv>),
    remover: Remover,
) -> bool {
    let copy = &found.manifest.volume;
    // A person's purge that was cut short is finished by the agent.
    let by_place = remover == Remover::Person || found.state == Stored::Erasing;
    let means = |on: &NodeName, path: &String, disk: &String| {
        *disk == copy.disk && (!by_place || (on, path) == (node, &copy.path))
    };
    let of_volume = volume.map(|volume| (&volume.spec.node, &volume.spec.volume));
    of_volume.is_some_and(|(on, of)| means(on, &of.path, &of.disk) && of.path == copy.path)
        || pv.is_some_and(|pv| {
            pv.ours.as_deref().is_none_or(|it| means(&it.node, &it.record.path, &it.record.disk))
        })
}
