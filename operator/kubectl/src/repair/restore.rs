//! `restore`: finds out which data the user means.

use localpool_plan::{
    agent::LISTED_STRAYS,
    model::{CopyName, Key, World},
    reconcile::repair::restore::Restore,
    rules::{
        restorable::Candidate,
        restore_choice::{self, Subject},
    },
};

use super::{
    drive::drive,
    restore_snapshot::{self, SnapshotRestore},
};
use crate::{
    cli::{self, Place, claim_name},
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
        let Candidate { node, record, superseded, .. } = &self.candidate;
        let (subject, location) = (self.subject(), record.location());
        let abandoned = self.abandoned_place.as_ref().map(|place| {
            format!(" Whatever was written at {place} since this copy was made is left behind.")
        });
        let outdated = superseded.then(|| {
            "\n  warning: a move has replaced this copy, and nothing that was written since the move is in it".to_owned()
        });
        format!(
            "Bind {subject} to {node}:{location} ({}), with the reclaim policy Retain.{}",
            record.size,
            outdated.or(abandoned).unwrap_or_default()
        )
    }
}

enum Restoring {
    Volume(Box<Restore>),
    Snapshot(SnapshotRestore),
}

impl Task for Restoring {
    fn subject(&self) -> String {
        match self {
            Self::Volume(it) => it.subject(),
            Self::Snapshot(it) => it.subject(),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Volume(it) => it.describe(),
            Self::Snapshot(it) => it.describe(),
        }
    }
}

pub fn restore(cluster: &Cluster, options: &cli::Restore) -> Result {
    let cli::Restore { volumes, claim: rename, from, consent, .. } = options;
    if rename.is_some() && volumes.len() != 1 {
        return Err(Error::Refused("--claim needs the name of exactly one volume".into()));
    }
    let world = cluster.read_world()?;
    let from = from.as_ref();
    let mut snapshots = restore_snapshot::candidates(cluster, &world, from);
    let names =
        |text: &String, it: &SnapshotRestore| CopyName::from(text.as_str()).volume() == it.handle;
    snapshots.retain(|it| volumes.is_empty() || volumes.iter().any(|text| names(text, it)));
    let is_unnamed = volumes.is_empty();
    let is_snapshot = |text: &&String| {
        snapshots.iter().any(|it| names(text, it))
            || world.contents_of(&text.as_str().into()).next().is_some()
    };
    let volumes: Vec<&String> = volumes.iter().filter(|text| !is_snapshot(text)).collect();
    if rename.is_some() && volumes.is_empty() {
        return Err(Error::Refused("--claim is for a volume; restore the snapshot without it, and name that in a new claim's dataSource".into()));
    }
    let chosen: Vec<Result<Candidate>> = match is_unnamed {
        true => choose_all(cluster, &world, from),
        false => {
            volumes.iter().filter_map(|it| choose(cluster, &world, it, from).transpose()).collect()
        }
    };
    let restored = volumes
        .first()
        .and_then(|name| world.pv(&CopyName::from(name.as_str()).volume()))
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
            .map(|it| Restoring::Volume(Box::new(it)))
            .map_err(Error::Refused)
    });
    let snapshots = snapshots
        .into_iter()
        .map(|it| cluster.require_snapshot_api().map(|()| Restoring::Snapshot(it)));
    consent.carry_out(plan.chain(snapshots).collect(), |task| match task {
        Restoring::Volume(restore) => drive(cluster, (**restore).clone()),
        Restoring::Snapshot(restore) => restore.carry_out(cluster),
    })
}

fn choose_all(cluster: &Cluster, world: &World, from: Option<&Place>) -> Vec<Result<Candidate>> {
    let unnamed = restore_choice::choose_all(world, from, |namespace| cluster.includes(namespace));
    unnamed.notes.iter().for_each(note);
    if world
        .pool_nodes()
        .flat_map(|pool_node| &pool_node.status)
        .any(|it| it.strays.len() >= LISTED_STRAYS)
    {
        note("A node has more orphans than it lists at a time; run restore again afterwards.");
    }
    unnamed.chosen.into_iter().map(|it| it.map_err(Error::Refused)).collect()
}

/// The candidate that a name or `pvc/NAME` stands for. `None` if it is restored already.
fn choose(
    cluster: &Cluster,
    world: &World,
    name: &str,
    from: Option<&Place>,
) -> Result<Option<Candidate>> {
    let chosen =
        restore_choice::choose(world, &subject(cluster, name), from).map_err(Error::Refused)?;
    chosen.iter().try_for_each(|it| check_namespace(cluster, name, &it.claim_key()))?;
    Ok(chosen)
}

pub(super) fn subject(cluster: &Cluster, name: &str) -> Subject {
    match claim_name(name) {
        Some(claim) => Subject::Claim(Key::new(cluster.namespace(), claim)),
        None => Subject::Name(name.into()),
    }
}

/// The namespace of data that was recorded anew may be unknown. It then suits any.
pub(super) fn check_namespace(cluster: &Cluster, name: &str, claim: &Key) -> Result {
    if claim.namespace.is_empty() || cluster.includes(&claim.namespace) {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "{name} is the volume of claim {claim}, which is not in namespace {}",
        cluster.namespace()
    )))
}
