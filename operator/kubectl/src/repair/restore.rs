//! `restore`: finds out which data the user means.

use localpool_plan::{
    agent::LISTED_STRAYS,
    model::{Key, Pv, World},
    reconcile::repair::restore::Restore,
    rules::restorable::{Candidate, candidates, check_needs_no_restore},
};

use super::drive::drive;
use crate::{
    cli::{self, claim_name},
    cluster::Cluster,
    consent::Task,
    error::{Error, Result},
    output::note,
};

impl Task for Restore {
    fn subject(&self) -> String {
        format!("claim {}", self.candidate.claim_key())
    }

    fn describe(&self) -> String {
        let Candidate { node, record, .. } = &self.candidate;
        let (subject, location) = (self.subject(), record.location());
        let abandoned = self.abandoned_place.as_ref().map(|place| {
            format!(" Whatever was written at {place} since this copy was made is left behind.")
        });
        format!(
            "Bind {subject} to {node}:{location} ({}), with the reclaim policy Retain.{}",
            record.size,
            abandoned.unwrap_or_default()
        )
    }
}

pub fn restore(cluster: &Cluster, options: &cli::Restore) -> Result {
    let cli::Restore { volumes, claim: rename, from, consent } = options;
    if rename.is_some() && volumes.len() != 1 {
        return Err(Error::Refused("--claim needs the name of exactly one volume".into()));
    }
    let world = cluster.snapshot()?;
    let mut all = candidates(&world);
    all.retain(|it| from.as_ref().is_none_or(|from| from.includes(&it.node, &it.record.path)));
    let chosen: Vec<Result<Candidate>> = match volumes.is_empty() {
        true => choose_all(cluster, &world, all, from.is_some()),
        false => {
            volumes.iter().filter_map(|it| choose(cluster, &world, &all, it).transpose()).collect()
        }
    };
    let restored = volumes
        .first()
        .and_then(|name| world.pv(&name.as_str().into()))
        .filter(|_| chosen.is_empty());
    if let Some((pv, new)) =
        restored.zip(rename.as_ref()).filter(|(pv, new)| pv.claim_key().name != **new)
    {
        return Err(Error::Refused(format!(
            "PV {} belongs to claim {}, so it cannot be restored as {new}",
            pv.name,
            pv.claim_key()
        )));
    }
    let plan = chosen.into_iter().map(|candidate| {
        Restore::new(&world, candidate?, rename.as_deref(), cluster.namespace())
            .map_err(Error::Refused)
    });
    consent.carry_out(plan.collect(), |restore| drive(cluster, restore.clone()))
}

fn choose_all(
    cluster: &Cluster,
    world: &World,
    all: Vec<Candidate>,
    place_is_named: bool,
) -> Vec<Result<Candidate>> {
    let in_namespace = all.into_iter().filter(|it| cluster.includes(&it.record.claim.namespace));
    let (deleted, wanted): (Vec<_>, Vec<_>) = in_namespace.partition(|it| it.deleted);
    for candidate in deleted {
        note(format!(
            "{} was deleted with claim {}; name it to restore it",
            candidate.name,
            candidate.claim_key()
        ));
    }
    if world
        .pool_nodes()
        .flat_map(|pool_node| &pool_node.status)
        .any(|it| it.strays.len() >= LISTED_STRAYS)
    {
        note("A node has more orphans than it lists at a time; run restore again afterwards.");
    }
    let if_unambiguous = |candidate: &Candidate| {
        let is_twin = |other: &&Candidate| {
            other.name == candidate.name
                || (other.claim_key() == candidate.claim_key()
                    && !other.record.claim.name.is_empty())
        };
        let pv = world.pv(&candidate.name.volume()).filter(|_| !place_is_named);
        let may_return =
            |pv: &&Pv| pv.ours.as_ref().is_some_and(|ours| world.node(&ours.node).is_some());
        if let Some(original) = pv.filter(may_return).and_then(|pv| candidate.other_place(pv)) {
            let (name, place) = (&candidate.name, candidate.place());
            return Err(Error::Refused(format!(
                "PV {name} has its data at {original}, and the copy at {place} may be older; only if that data is gone for good, run `kubectl localpool restore {name} --from {place}`"
            )));
        }
        only(wanted.iter().filter(is_twin).collect())
    };
    wanted.iter().map(if_unambiguous).collect()
}

/// The candidate that a volume's name or `pvc/NAME` stands for. `None` if it is restored already.
fn choose(
    cluster: &Cluster,
    world: &World,
    all: &[Candidate],
    name: &str,
) -> Result<Option<Candidate>> {
    let claim = claim_name(name).map(|name| Key::new(cluster.namespace(), name));
    let named = |candidate: &&Candidate| {
        candidate.name.as_str() == name || Some(candidate.claim_key()) == claim
    };
    let found: Vec<_> = all.iter().filter(named).collect();
    // The namespace of data that was recorded anew may be unknown. It then suits any.
    let is_foreign = |namespace: &str| !namespace.is_empty() && !cluster.includes(namespace);
    if let Some(other) = found.iter().find(|it| is_foreign(&it.record.claim.namespace)) {
        return Err(Error::Refused(format!(
            "{name} is the volume of claim {}, which is not in namespace {}",
            other.claim_key(),
            cluster.namespace()
        )));
    }
    let of_claim = claim.and_then(|key| world.claim(&key)?.volume.clone());
    let volume = world.pv(&name.into()).map(|pv| pv.name.clone()).or(of_claim);
    match (found.is_empty(), volume) {
        (false, _) => only(found).map(Some),
        (true, Some(volume)) => {
            check_needs_no_restore(world, &volume).map(|()| None).map_err(Error::Refused)
        }
        (true, None) => Err(Error::Refused(format!(
            "no node reports data of {name}; `kubectl localpool status` lists what can be restored, on the paths that a NodePathConfig names"
        ))),
    }
}

fn only(found: Vec<&Candidate>) -> Result<Candidate> {
    if let [only] = found.as_slice() {
        return Ok((*only).clone());
    }
    let each = found.iter().map(|it| format!("{} --from {}", it.name, it.place()));
    Err(Error::Refused(format!(
        "there are several volumes to choose from; name one of these: {}",
        each.collect::<Vec<_>>().join(", ")
    )))
}
