//! Volumes on the disks that no PoolVolume means.

use super::{Found, Stored};
use crate::Timestamp;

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
