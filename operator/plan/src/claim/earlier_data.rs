//! Keeps a claim from getting an empty volume while a disk has the data of an earlier one of its name.

use localpool_api::{Cause, NodeName, Reason, StrayKind};

use crate::{
    World,
    agent::mend_advice,
    view::{Key, Site},
};

/// Why the claim has to wait, if there is such data that no PV refers to and nobody has released.
pub(super) fn holds_name(world: &World, claim: &Key) -> Option<Cause> {
    let message = world.sites_with_data_of(claim).find_map(|site| {
        (in_orphan(world, site, claim))
            .or_else(|| in_unlisted_orphan(site, claim))
            .or_else(|| without_record(world, site, claim))
    })?;
    Some(Cause::new(Reason::OrphanHoldsName, message))
}

fn in_orphan(world: &World, site: &Site, claim: &Key) -> Option<String> {
    let orphan = site.status.as_ref()?.strays.iter().find(|stray| {
        stray.kind == StrayKind::Orphan
            && Key::of_claim(&stray.volume.claim) == *claim
            && world.pv(&stray.name).is_none()
    })?;
    let (node, path, name) = (site.meta.name(), &orphan.volume.path, &orphan.name);
    Some(format!(
        "{node}:{} holds the data of an earlier claim of this name, so no empty volume is made; `kubectl localpool restore {name} --from {node}:{path}` brings it back, and `kubectl localpool purge {name} --from {node}:{path}` erases it",
        orphan.volume.location(),
    ))
}

fn in_unlisted_orphan(site: &Site, claim: &Key) -> Option<String> {
    site.status.as_ref()?.unlisted_orphans.contains(&claim.digest()).then(|| {
        format!(
            "{} holds the data of an earlier claim of this name, so no empty volume is made; the node has more orphans than it lists at a time, so run `kubectl localpool restore` until this one is back",
            site.meta.name()
        )
    })
}

fn without_record(world: &World, site: &Site, claim: &Key) -> Option<String> {
    let node = NodeName::from(site.meta.name());
    site.status.as_ref()?.paths.iter().find_map(|found| {
        let mut unrecorded = world.unrecorded_in(site, found);
        let (directory, _) = unrecorded.find(|(_, it)| it.claim_key().as_ref() == Some(claim))?;
        Some(format!(
            "{node}:{}/{directory} holds the data of an earlier claim of this name, so no empty volume is made; it can be restored or purged once it has a record, and {}",
            found.path,
            mend_advice(&node, &found.path)
        ))
    })
}
