//! `release`: chooses the claims of a dead node or disk, or those that are named, and checks every
//! one before the first is changed.

use std::collections::{BTreeMap, BTreeSet};

use localpool_plan::{
    model::{Key, Owner, Pod, Pv, VolumeCopy, World},
    reconcile::repair::release::Release,
    rules::{
        lineage::is_superseded,
        releasable::{arriving_volumes, lost_volume_of, lost_volumes},
        restorable::superseded_candidates,
        restore_choice::only_by_name,
    },
};

use super::drive::{apply, drive};
use crate::{
    cli::{Place, claim_name},
    cluster::Cluster,
    consent::{Consent, Task},
    error::{Error, Result},
    output::note,
};

impl Task for Release {
    fn subject(&self) -> String {
        format!("claim {}", self.claim.key)
    }

    fn describe(&self) -> String {
        let pods = self.pods.iter().map(|pod| format!("\n{}", pod_deletion(pod)));
        format!(
            "Create {} again, empty. Volume {} stays on its disk.{}",
            self.subject(),
            self.volume,
            pods.collect::<String>()
        )
    }
}

pub fn release(cluster: &Cluster, subjects: &[String], consent: Consent) -> Result {
    let world = cluster.read_world()?;
    let claims: Option<BTreeSet<Key>> = subjects
        .iter()
        .map(|text| Some(Key::new(cluster.namespace(), claim_name(text)?)))
        .collect();
    let lost = match (claims, subjects) {
        (Some(claims), _) => of_claims(&world, &claims)?,
        (None, [place]) => {
            let Ok(place) = place.parse();
            in_place(cluster, &world, &place)?
        }
        (None, _) => {
            return Err(Error::Refused("name one NODE[:PATH], or claims as pvc/NAME".into()));
        }
    };
    lost.iter().for_each(|pv| warn_if_not_gone(&world, pv));
    let releases = lost.into_iter().map(|pv| Release::new(&world, pv)).collect();
    consent.carry_out(check_all(cluster, &world, releases)?, |it| drive(cluster, it.clone()))
}

fn in_place<'a>(cluster: &Cluster, world: &'a World, place: &Place) -> Result<Vec<&'a Pv>> {
    let includes = |namespace: &str| cluster.includes(namespace);
    let lost = lost_volumes(world, place, includes).map_err(Error::Refused)?;
    for pv in arriving_volumes(world, place).filter(|pv| includes(&pv.claim.namespace)) {
        let claim = pv.claim_key();
        note(format!("Claim {claim} is left alone: its move to {place} is not committed."));
    }
    Ok(lost)
}

fn of_claims<'a>(world: &'a World, claims: &BTreeSet<Key>) -> Result<Vec<&'a Pv>> {
    let lost = claims.iter().map(|claim| lost_volume_of(world, claim).map_err(Error::Refused));
    let lost: Vec<&Pv> = lost.collect::<Result<_>>()?;
    let pods = claims.iter().flat_map(|claim| world.pods_naming(claim));
    let others: BTreeSet<Key> =
        pods.flat_map(Pod::claim_keys).filter(|it| !claims.contains(it)).collect();
    for other in others.iter().filter(|other| lost_volume_of(world, other).is_ok()) {
        note(format!(
            "warning: the same pod needs claim {other}, whose data cannot be reached either; it starts only once pvc/{} is released too",
            other.name
        ));
    }
    Ok(lost)
}

/// A claim is lost while a file of ours is damaged too, or its PV names a copy from before a move, and
/// need not be given up for that. A move may also have left an older copy, which beats an empty one.
fn warn_if_not_gone(world: &World, pv: &Pv) {
    let (claim, copy) = (pv.claim_key(), world.active_copy(&pv.name));
    let of_move = copy.filter(|it| is_superseded(it)).and_then(VolumeCopy::why_unavailable);
    if let Some(fault) = copy.and_then(VolumeCopy::mendable_fault).or(of_move) {
        return note(format!("warning: the data of claim {claim} is not gone: {}", fault.message));
    }
    let older = superseded_candidates(world).into_iter().filter(|it| it.name.volume() == pv.name);
    if let Some(old) = older.max_by_key(|it| it.name.epoch()).filter(|it| it.name != pv.copy) {
        note(format!("warning: claim {claim} has an older copy: {}", only_by_name(world, &old)));
    }
}

/// Leaves out each claim that fails its check, and with it the other claims of its pods: a pod
/// with some of its claims released could run nowhere.
fn check_all(
    cluster: &Cluster,
    world: &World,
    mut releases: Vec<Release>,
) -> Result<Vec<Result<Release>>> {
    let mut refusals: BTreeMap<Key, String> = BTreeMap::new();
    for release in &mut releases {
        let dry_run = release.check(world).map_err(Error::Refused);
        match dry_run.and_then(|dry_run| apply(cluster, release, dry_run.as_slice())) {
            Ok(()) => {}
            Err(Error::Refused(why)) => drop(refusals.insert(release.claim.key.clone(), why)),
            Err(error) => return Err(error),
        }
    }
    let mut to_follow: Vec<Key> = refusals.keys().cloned().collect();
    while let Some(refused) = to_follow.pop() {
        for pod in world.pods_naming(&refused) {
            for sibling in pod.claim_keys() {
                let is_planned = releases.iter().any(|it| it.claim.key == sibling);
                if is_planned && !refusals.contains_key(&sibling) {
                    let why = format!(
                        "claim {sibling} is not released, since pod {} also needs claim {refused}",
                        pod.meta.name()
                    );
                    refusals.insert(sibling.clone(), why);
                    to_follow.push(sibling);
                }
            }
        }
    }
    let checked = releases.into_iter().map(|release| {
        let claim = world.claim(&release.claim.key).filter(|it| it.meta.target() == release.claim);
        match claim.and_then(|claim| refusals.get(&claim.meta.key)) {
            Some(why) => Err(Error::Refused(why.clone())),
            None => Ok(release),
        }
    });
    Ok(checked.collect())
}

/// The line of a plan that announces a pod's deletion.
pub(super) fn pod_deletion(pod: &Pod) -> String {
    let fate = if pod.owner == Owner::None { ", which nothing will create again" } else { "" };
    format!("  delete pod {}{fate}", pod.meta.name())
}
