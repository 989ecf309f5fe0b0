//! The data of an earlier claim with the same name. If nobody meant to give it up, the new claim
//! waits. If somebody deleted it, the new claim starts empty and is told.

use std::collections::BTreeSet;

use localpool_api::{Cause, NodeName, Reason, Stray, StrayKind, VolumeRecord};

use super::facts::ClaimFacts;
use crate::{
    model::{
        Claim, CopyName, Key, Pod, PoolNode, Pv, Timestamp, VolumeCopy, World, first_few,
        mend_advice,
    },
    rules::lineage::latest_after,
};

/// Why the claim has to wait, if there is such data that no PV refers to and nobody has released.
pub(super) fn holds_name(world: &World, claim: &Key) -> Option<Cause> {
    let pool_nodes = || world.pool_nodes_with_data_of(claim);
    // A copy that a move has replaced is named last, so that nobody restores it for its successor.
    let message = pool_nodes()
        .find_map(|pool_node| {
            (in_orphan(world, pool_node, claim))
                .or_else(|| in_unlisted_orphan(pool_node, claim))
                .or_else(|| without_record(world, pool_node, claim))
        })
        .or_else(|| pool_nodes().find_map(|pool_node| in_set_aside(world, pool_node, claim)))?;
    Some(Cause::new(Reason::OrphanHoldsName, message))
}

fn orphans<'a>(
    world: &'a World,
    pool_node: &'a PoolNode,
    claim: &'a Key,
) -> impl Iterator<Item = &'a Stray> {
    pool_node.status.iter().flat_map(|status| &status.strays).filter(move |stray| {
        let name = CopyName::from(stray.name.as_str());
        stray.kind == StrayKind::Orphan
            && Key::of_claim(&stray.volume.claim) == *claim
            && world.pv(&name.volume()).is_none_or(|pv| pv.copy != name)
    })
}

fn in_orphan(world: &World, pool_node: &PoolNode, claim: &Key) -> Option<String> {
    let orphan = orphans(world, pool_node, claim).find(|it| it.superseded_by.is_none())?;
    let (node, path, name) = (pool_node.meta.name(), &orphan.volume.path, &orphan.name);
    let location = orphan.volume.location();
    Some(match latest_after(world, &name.as_str().into()) {
        Some(later) => format!(
            "{node}:{location} holds the data of an earlier claim of this name, so no empty volume is made; {later} may be newer, and `kubectl localpool doctor` says how to choose"
        ),
        None => format!(
            "{node}:{location} holds the data of an earlier claim of this name, so no empty volume is made; `kubectl localpool restore {name} --from {node}:{path}` brings it back, and `kubectl localpool purge {name} --from {node}:{path}` erases it",
        ),
    })
}

fn in_set_aside(world: &World, pool_node: &PoolNode, claim: &Key) -> Option<String> {
    let source = orphans(world, pool_node, claim).next()?;
    let (node, path, name) = (pool_node.meta.name(), &source.volume.path, &source.name);
    let successor = latest_after(world, &name.as_str().into());
    Some(format!(
        "{node}:{path} holds the data of an earlier claim of this name as it was before a move, so no empty volume is made; restore {}, or only if that is gone for good, run `kubectl localpool restore {name} --from {node}:{path}`; `kubectl localpool purge {name} --from {node}:{path}` erases it",
        successor.map_or("the later copy".into(), |it| it.to_string())
    ))
}

fn in_unlisted_orphan(pool_node: &PoolNode, claim: &Key) -> Option<String> {
    pool_node.status.as_ref()?.unlisted_orphans.contains(&claim.digest()).then(|| {
        format!(
            "{} holds the data of an earlier claim of this name, so no empty volume is made; the node has more orphans than it lists at a time, so run `kubectl localpool restore` until this one is back",
            pool_node.meta.name()
        )
    })
}

fn without_record(world: &World, pool_node: &PoolNode, claim: &Key) -> Option<String> {
    let node = NodeName::from(pool_node.meta.name());
    pool_node.status.as_ref()?.paths.iter().find_map(|found| {
        let mut unrecorded = world.unrecorded_in(pool_node, found);
        let (directory, _) = unrecorded.find(|(_, it)| it.claim_key().as_ref() == Some(claim))?;
        Some(format!(
            "{node}:{}/{directory} holds the data of an earlier claim of this name, so no empty volume is made; it can be restored or purged once it has a record, and {}",
            found.path,
            mend_advice(&node, &found.path)
        ))
    })
}

/// Why the claim has to wait, if `restore --replace` has deleted its predecessor and not finished.
pub(super) fn awaits_replacement(world: &World, claim: &Claim) -> Option<Cause> {
    let mut saved = world.pvs_with_saved(&claim.meta.key);
    let pv = saved.find(|pv| pv.is_being_replaced() && pv.claim.uid != claim.meta.uid)?;
    let message = format!(
        "the claim is to get its earlier data, so no empty volume is made; if that was \
         interrupted, run `{}` again. To go back to the volume that it had, run `kubectl \
         localpool restore {}`",
        replace_command(world, &claim.meta.key),
        pv.name
    );
    Some(Cause::new(Reason::EarlierData, message))
}

/// A volume whose claim has been deleted, and which can still be restored.
struct Deleted<'a> {
    name: CopyName,
    node: &'a str,
    record: &'a VolumeRecord,
    expires: Option<Timestamp>,
}

impl Deleted<'_> {
    fn describe(&self) -> String {
        let Self { name, node, .. } = self;
        match self.expires {
            Some(time) => format!("volume {name}, in the trash on {node} until {time}"),
            None => format!("volume {name}, retained on {node}"),
        }
    }
}

fn deleted<'a>(world: &'a World, claim: &Claim) -> Vec<Deleted<'a>> {
    let key = &claim.meta.key;
    if !claim.has_own_volume() || claim.source.is_some() || claim.is_ephemeral {
        return Vec::new();
    }
    let is_retained = |copy: &&VolumeCopy| {
        world.pv(&copy.name.volume()).is_some_and(|pv| pv.is_retained() && copy.is_named_by(pv))
    };
    let retained = world.copies_for(key).filter(|copy| copy.is_mountable()).filter(is_retained);
    let retained = retained.map(|copy| Deleted {
        name: copy.name.clone(),
        node: copy.spec.node.as_str(),
        record: &copy.spec.volume,
        expires: None,
    });
    // A claim waits for an orphan, unless it is a released replica's or the disk was away.
    let is_passed_over = |stray: &Stray| {
        stray.kind == StrayKind::Orphan
            && claim.volume.is_some()
            && world.pv(&CopyName::from(stray.name.as_str()).volume()).is_none()
    };
    let is_restorable = |stray: &&Stray| {
        Key::of_claim(&stray.volume.claim) == *key
            && stray.superseded_by.is_none()
            && (stray.kind == StrayKind::Released
                || stray.expires.is_some()
                || is_passed_over(stray))
    };
    let strays = world.pool_nodes_with_data_of(key).flat_map(|pool_node| {
        world.strays_at(pool_node).filter(is_restorable).map(|stray| Deleted {
            name: stray.name.as_str().into(),
            node: pool_node.meta.name(),
            record: &stray.volume,
            expires: stray.expires.as_ref().map(|time| time.0),
        })
    });
    retained.chain(strays).collect()
}

/// The claims of this one's pods that have earlier data too. They go back together: a pod needs its
/// claims on one node, and a database needs its data and its log from one time.
pub fn siblings_with_earlier_data(world: &World, claim: &Key) -> BTreeSet<Key> {
    let has_some = |key: &Key| {
        world.pvs_with_saved(key).any(Pv::is_being_replaced)
            || world.claim(key).is_some_and(|claim| !deleted(world, claim).is_empty())
    };
    world
        .pods_naming(claim)
        .flat_map(Pod::claim_keys)
        .filter(|key| key != claim && has_some(key))
        .collect()
}

/// The command that gives the claim and those siblings their earlier data.
pub fn replace_command(world: &World, claim: &Key) -> String {
    let mut claims = siblings_with_earlier_data(world, claim);
    claims.insert(claim.clone());
    let names: Vec<String> = claims.iter().map(|key| format!("pvc/{}", key.name)).collect();
    format!("kubectl localpool restore {} -n {} --replace", names.join(" "), claim.namespace)
}

/// Tells a claim that starts empty of the data which its name had, as when git has created it again.
pub(super) fn warning(facts: &ClaimFacts) -> Option<Cause> {
    let ClaimFacts { world, claim, .. } = *facts;
    let namespace = &claim.meta.key.namespace;
    let effect = "That restarts the claim's pods, and puts its present volume in the trash";
    let message = match deleted(world, claim).as_slice() {
        [] => return None,
        _ if awaits_replacement(world, claim).is_some() => return None,
        [only] => {
            format!(
                "this claim starts empty, but an earlier claim of its name left data: {}. To use \
                 that, run `{}`. {effect}",
                only.describe(),
                replace_command(world, &claim.meta.key)
            )
        }
        several => format!(
            "this claim starts empty, but earlier claims of its name left data: {}. To use one, \
             run `kubectl localpool restore VOLUME -n {namespace} --replace`. {effect}",
            first_few(several.iter().map(Deleted::describe))
        ),
    };
    Some(Cause::new(Reason::EarlierData, message))
}

/// The end of a refusal, if the directory that a pathPattern gives the claim holds its earlier data.
pub(super) fn advice_if_in_the_way(
    world: &World,
    claim: &Claim,
    directory: &str,
) -> Option<String> {
    let all = deleted(world, claim);
    let name =
        &all.iter().find(|it| it.expires.is_none() && it.record.directory == directory)?.name;
    Some(format!(
        "{directory} holds the data of an earlier claim of this name; to use that data, run \
         `kubectl localpool restore {name}`"
    ))
}
