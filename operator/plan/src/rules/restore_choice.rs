//! Which data a `restore` means. A copy that may be outdated is taken only if it is named exactly.

use localpool_api::Reason;

use super::{
    lineage::{check_not_switching, is_superseded, latest_after},
    place::Place,
    restorable::{Candidate, candidates, check_needs_no_restore, superseded_candidates},
};
use crate::model::{CopyName, Key, Pv, VolumeName, World};

/// What a person has named.
#[derive(Clone, Debug)]
pub enum Subject {
    /// A volume, or one copy of it. `VOLUME.localpool-copy-0` is the first copy and not the volume.
    Name(CopyName),
    Claim(Key),
}

impl Subject {
    /// The copy that it names, if it cannot be meant as a volume's name.
    fn exact_copy(&self) -> Option<CopyName> {
        let Self::Name(name) = self else { return None };
        (name.as_str() != name.volume().as_str()).then(|| name.volume().copy(name.epoch()))
    }

    fn matches(&self, candidate: &Candidate) -> bool {
        match (self, self.exact_copy()) {
            (_, Some(copy)) => candidate.name == copy,
            (Self::Name(name), None) => candidate.name.volume() == name.volume(),
            (Self::Claim(key), None) => candidate.claim_key() == *key,
        }
    }

    /// The volume that it stands for in the cluster.
    fn volume(&self, world: &World) -> Option<VolumeName> {
        match self {
            Self::Name(name) => (world.pv(&name.volume()))
                .filter(|pv| self.exact_copy().is_none_or(|copy| pv.copy == copy))
                .map(|pv| pv.name.clone()),
            Self::Claim(key) => world.claim(key)?.volume.clone(),
        }
    }
}

fn is_in(from: Option<&Place>, candidate: &Candidate) -> bool {
    from.is_none_or(|from| from.includes(&candidate.node, &candidate.record.path))
}

/// The candidate that `subject` stands for. `None` if it is restored already.
pub fn choose(
    world: &World,
    subject: &Subject,
    from: Option<&Place>,
) -> Result<Option<Candidate>, String> {
    let all = candidates(world);
    let is_meant = |it: &&Candidate| subject.matches(it) && is_in(from, it);
    let current: Vec<&Candidate> = all.iter().filter(is_meant).collect();
    let superseded = superseded_candidates(world);
    let superseded: Vec<&Candidate> = superseded.iter().filter(is_meant).collect();

    let has_path = from.is_some_and(|from| from.path.is_some());
    let by_name = superseded.iter().find(|it| match subject {
        Subject::Name(name) => has_path && it.name.epoch() == name.epoch(),
        Subject::Claim(_) => false,
    });
    match (by_name, current.first()) {
        (Some(old), None) => return Ok(Some((*old).clone())),
        (Some(old), Some(new)) => {
            return Err(format!(
                "{} has two copies of {}; `{}` brings back the newer, and `kubectl localpool restore {} --from {}` the one that a move has replaced",
                old.place(),
                old.name.volume(),
                new.command(),
                old.name.unmistakable(),
                old.place()
            ));
        }
        (None, Some(_)) => {
            let candidate = only(&current)?;
            if from.is_none() && subject.exact_copy().is_none() {
                check_is_the_volume(world, &all, &candidate)?;
            }
            return Ok(Some(candidate));
        }
        (None, None) => {}
    }

    let volume = subject.volume(world);
    volume.iter().try_for_each(|volume| check_not_switching(world, volume))?;
    let active = volume.as_ref().and_then(|volume| world.active_copy(volume));
    let is_there = active.is_some_and(|it| world.is_intact(it) || it.mendable_fault().is_some());
    match (superseded.iter().max_by_key(|it| it.name.epoch()), volume) {
        (Some(old), _) if !is_there => Err(only_by_name(world, old)),
        (_, Some(volume)) => {
            check_needs_no_restore(world, &volume)?;
            let place = active.map(|it| (&it.spec.node, &it.spec.volume.path));
            match from.zip(place).filter(|(from, (node, path))| !from.includes(node, path)) {
                Some((from, (node, path))) if superseded.is_empty() => {
                    Err(format!("{from} has no copy of {volume}, which is in use at {node}:{path}"))
                }
                _ => Ok(None),
            }
        }
        (_, None) => {
            let name = match subject {
                Subject::Name(name) => name.to_string(),
                Subject::Claim(key) => format!("pvc/{}", key.name),
            };
            Err(format!(
                "no node reports data of {name}; `kubectl localpool status` lists what can be restored, on the paths that a NodePathConfig names"
            ))
        }
    }
}

/// What a `restore` without a name does.
#[derive(Debug, Default)]
pub struct Unnamed {
    /// Each candidate, or why it is left out.
    pub chosen: Vec<Result<Candidate, String>>,
    /// About the data that somebody has deleted.
    pub notes: Vec<String>,
}

/// Every orphan and every claim whose PV is gone, in the namespaces that `includes` accepts.
pub fn choose_all(world: &World, from: Option<&Place>, includes: impl Fn(&str) -> bool) -> Unnamed {
    let all = candidates(world);
    let is_meant = |it: &&Candidate| is_in(from, it) && includes(&it.record.claim.namespace);
    let (deleted, wanted): (Vec<_>, Vec<_>) =
        all.iter().filter(is_meant).partition(|it| it.deleted);
    let if_unambiguous = |candidate: &&Candidate| {
        let is_twin = |other: &&Candidate| {
            other.name.volume() == candidate.name.volume()
                || (other.claim_key() == candidate.claim_key()
                    && !other.record.claim.name.is_empty())
        };
        if from.is_none() {
            check_is_no_clone(world, candidate)?;
        }
        let chosen = only(&wanted.iter().copied().filter(is_twin).collect::<Vec<_>>())?;
        if from.is_none() {
            check_is_the_volume(world, &all, candidate)?;
        }
        Ok(chosen)
    };
    let mut unnamed = Unnamed {
        chosen: wanted.iter().map(if_unambiguous).collect(),
        notes: (deleted.iter())
            .map(|it| {
                format!(
                    "{} was deleted with claim {}; name it to restore it",
                    it.name,
                    it.claim_key()
                )
            })
            .collect(),
    };
    for old in superseded_candidates(world).iter().filter(is_meant) {
        let volume = old.name.volume();
        let has_successor = all.iter().any(|it| it.name.volume() == volume)
            || world.active_copy(&volume).is_some_and(|it| world.is_intact(it))
            || check_not_switching(world, &volume).is_err();
        match (has_successor, old.deleted) {
            (true, _) => {}
            // Its successor may have been deleted with its claim.
            (false, true) => unnamed.notes.push(only_by_name(world, old)),
            (false, false) => unnamed.chosen.push(Err(only_by_name(world, old))),
        }
    }
    unnamed
}

/// Why a superseded copy is not taken for its volume, and the command that takes it all the same.
pub fn only_by_name(world: &World, old: &Candidate) -> String {
    let (name, place, command) = (&old.name, old.place(), old.command());
    let successor = latest_after(world, name).map_or("a later copy".into(), |it| it.to_string());
    format!(
        "a move has replaced {name} at {place} with {successor}; only if that is gone for good, run `{command}`, which lacks whatever was written since the move"
    )
}

/// Fails if the PV names a copy of this name in another place, on a node that may return.
fn check_is_no_clone(world: &World, candidate: &Candidate) -> Result<(), String> {
    let pv = world.pv(&candidate.name.volume()).filter(|pv| pv.copy == candidate.name);
    let may_return = |pv: &&Pv| pv.ours.as_ref().is_some_and(|it| world.node(&it.node).is_some());
    match pv.filter(may_return).and_then(|pv| candidate.other_place(pv)) {
        Some(original) => Err(may_be_older(candidate, &original)),
        None => Ok(()),
    }
}

fn may_be_older(candidate: &Candidate, original: &str) -> String {
    format!(
        "PV {} has its data at {original}, and the copy at {} may be older; only if that data is gone for good, run `{}`",
        candidate.name.volume(),
        candidate.place(),
        candidate.command()
    )
}

/// Fails if a copy with another epoch may have newer data. The epochs do not settle that: an earlier
/// copy that is no longer superseded has been restored, and may have been written to since.
fn check_is_the_volume(
    world: &World,
    all: &[Candidate],
    candidate: &Candidate,
) -> Result<(), String> {
    let (name, volume) = (&candidate.name, candidate.name.volume());
    let of_volume: Vec<&Candidate> = all.iter().filter(|it| it.name.volume() == volume).collect();
    if of_volume.iter().any(|other| other.name != *name) {
        only(&of_volume)?;
    }
    let pv = world.pv(&volume);
    if pv.is_some_and(|pv| pv.is_committed_to(name)) {
        return Ok(());
    }
    if let Some(pv) = pv.filter(|pv| !has_given_way(world, pv, name))
        && let Some(original) = candidate.other_place(pv)
    {
        // An intact one is never given up, which `Restore::new` says.
        let is_intact = world.active_copy(&volume).is_some_and(|it| world.is_intact(it));
        return if is_intact { Ok(()) } else { Err(may_be_older(candidate, &original)) };
    }
    match latest_after(world, name) {
        Some(later) => Err(format!(
            "{volume} was moved to {later}, which may have newer data than {}; only if that is gone for good, run `{}`",
            candidate.place(),
            candidate.command()
        )),
        None => Ok(()),
    }
}

/// Whether the PV names a copy from before `later`, and that is known to be superseded or gone.
fn has_given_way(world: &World, pv: &Pv, later: &CopyName) -> bool {
    let is_gone = |reason| matches!(reason, Reason::DataMissing | Reason::DiskChanged);
    let has_no_node = pv.ours.as_ref().is_some_and(|ours| world.node(&ours.node).is_none());
    let is_spent = world.copy(&pv.copy).is_some_and(|copy| {
        is_superseded(copy) || copy.why_unavailable().is_some_and(|it| is_gone(it.reason))
    });
    pv.copy.epoch() < later.epoch() && (is_spent || has_no_node)
}

fn only(found: &[&Candidate]) -> Result<Candidate, String> {
    if let [only] = found {
        return Ok((*only).clone());
    }
    let each = found.iter().map(|it| format!("{} --from {}", it.name, it.place()));
    Err(format!(
        "there are several volumes to choose from; name one of these: {}",
        each.collect::<Vec<_>>().join(", ")
    ))
}
