//! Data with no PV: how it comes about, and how it is restored or purged.

use super::volume::{self, Filled, Volume};
use crate::harness::*;
use crate::mistakes::force_away;

/// Fills the volumes, and deletes their claims.
pub fn trash(case: &Case, volumes: &[Volume]) -> Vec<Filled> {
    let trashed = volume::fill(case, volumes);
    volume::stop_pods(case, &trashed);
    trashed.iter().for_each(|filled| case.remove(CLAIM, filled.volume.name));
    trashed.iter().for_each(|filled| await_stray(case, filled, "Trash"));
    trashed
}

/// Fills the volume, and takes its objects out of the API as an etcd restore would.
pub fn orphan(case: &Case, volume: Volume) -> Filled {
    let orphan = volume::fill(case, &[volume]).remove(0);
    case.remove(POD, volume.name);
    scale_controller(0);
    case.remove(CLAIM, volume.name);
    force_away(case, PV, name_of(&orphan.pv));
    force_away(case, POOL_VOLUME, name_of(&orphan.pv));
    await_stray(case, &orphan, "Orphan");
    scale_controller(1);
    orphan
}

pub fn restore(case: &Case, strays: &[Filled]) {
    let names: Vec<_> = strays.iter().map(|filled| name_of(&filled.pv)).collect();
    case.kubectl(&format!("localpool restore --yes {}", names.join(" ")));
    for filled in strays {
        assert_eq!(name_of(&case.bound(filled.volume.name)), name_of(&filled.pv));
    }
}

pub fn purge_trash<'a>(case: &Case, trashed: impl Iterator<Item = &'a Filled>) {
    let mut names = Vec::new();
    for filled in trashed {
        await_stray(case, filled, "Trash");
        names.push(name_of(&filled.pv));
    }
    case.kubectl(&format!("localpool purge --yes {}", names.join(" ")));
}

fn await_stray(case: &Case, Filled { pv, .. }: &Filled, kind: &str) {
    case.gone(PV, name_of(pv));
    let is_it = |stray: &Value| stray["name"] == name_of(pv) && stray["kind"] == kind;
    case.wait(POOL_NODE, node_of(pv), |node| items(&node["status"]["strays"]).iter().any(is_it));
}
