//! What `doctor` says about an orphan. The advice must be safe to follow as it stands.

use localpool_api::Stray;

use crate::{
    model::{CopyName, Key, VolumeCopy, World},
    rules::lineage::{data_of, is_superseded, latest_after},
};

/// `None` if it only lacks its PoolVolume, which is reported as that.
pub(super) fn describe(world: &World, node: &str, stray: &Stray) -> Option<String> {
    let (name, copy) = (&CopyName::from(stray.name.as_str()), &stray.volume);
    let is_set_aside = stray.superseded_by.is_some();
    if let Some(other) = world.copy_over(&node.into(), name, copy).filter(|_| !is_set_aside) {
        return Some(other.describe_overlap(name));
    }
    let here = format!("{node}:{}", copy.location());
    let command = |verb: &str, options: &str| {
        format!("`kubectl localpool {verb} {name} --from {node}:{}{options}`", copy.path)
    };
    let (restore, purge) = (command("restore", ""), command("purge", ""));
    let claim = match copy.claim.name.as_str() {
        "" => "an unknown claim".to_owned(),
        name => format!("claim {}/{name}", copy.claim.namespace),
    };
    let Some((on, of)) = world.pv(&name.volume()).and_then(data_of) else {
        let namesake = world.claim(&Key::of_claim(&copy.claim)).and_then(|it| it.volume.as_ref());
        let restore = match namesake.is_some_and(|volume| *volume != name.volume()) {
            true => command("restore", " --claim NEW-NAME"),
            false => restore,
        };
        return Some(without_pv(
            world,
            stray,
            &format!("{here} holds the data of {claim}"),
            (&restore, &purge),
        ));
    };
    let active = world.active_copy_name(&name.volume());
    if active == *name && (on.as_str(), &of.path, &of.disk) == (node, &copy.path, &copy.disk) {
        return None;
    }
    let there = format!("{on}:{}", of.location());
    let in_use = world.copy(&active);
    let is_there = |it: &VolumeCopy| world.is_intact(it) || it.mendable_fault().is_some();
    let is_later = name.epoch() > active.epoch();
    Some(match (in_use.is_some_and(is_there), is_set_aside) {
        (true, _) if is_later => format!(
            "{here} is a later copy of the volume of {claim} than the one in use at {there}, and \
             may have writes which the one in use lacks; copy out what you need before {purge} \
             erases it"
        ),
        (true, false) if active != *name => format!(
            "{here} is a copy of the volume of {claim} that no move has replaced, and may have writes which the one in use at {there} lacks; copy out what you need before {purge} erases it"
        ),
        (true, true) => format!(
            "{here} held the volume of {claim} until it was moved, and the volume is now in use at \
             {there}; {purge} erases only this copy"
        ),
        (true, false) => format!(
            "{here} is a second copy of the volume of {claim}, which is in use at {there}; if it holds nothing newer, {purge} erases only this copy"
        ),
        (false, false)
            if is_later
                && in_use.is_some_and(is_superseded)
                && latest_after(world, name).is_none() =>
        {
            format!(
                "{here} is the newest copy of the volume of {claim}, whose PV still names {there}, from before a move; run {restore}"
            )
        }
        (false, false) => format!(
            "{here} is a copy of the volume of {claim}, whose PV looks for it at {there}; only if that is gone for good, run {restore}"
        ),
        (false, true) => format!(
            "{here} held the volume of {claim} until it was moved, and its PV looks for it at \
             {there}; only if every later copy is gone for good, run {restore}, which loses \
             whatever was written since the move"
        ),
    })
}

fn without_pv(world: &World, stray: &Stray, holds: &str, (restore, purge): (&str, &str)) -> String {
    let later = latest_after(world, &stray.name.as_str().into());
    match (later, stray.superseded_by.is_some()) {
        (None, false) => format!(
            "{holds}, and no PV refers to it; run {restore} to use it again, or {purge} to erase \
             it for good"
        ),
        (Some(later), false) => format!(
            "{holds}, and no PV refers to it; {later} may be newer, so look at both before you run \
             {restore} to use this one, or {purge} to erase it for good"
        ),
        (Some(later), true) if later.is_stray(world) => format!(
            "{holds} as it was before a move; run `kubectl localpool restore {}`, and once that \
             copy works, run {purge} to erase this one",
            later.name
        ),
        (later, true) => format!(
            "{holds} as it was before a move, and may be its only copy; only if {} is gone for \
             good, run {restore}, which loses whatever was written since the move",
            later.map_or("the later copy".into(), |it| it.to_string())
        ),
    }
}
