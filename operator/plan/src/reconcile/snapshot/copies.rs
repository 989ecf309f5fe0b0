//! Keeps, erases or forgets each copy of a snapshot, going by the contents that name it.

use localpool_api::{ErasedFor, Phase, Reason};

use crate::{
    effect::{Check, Effect, Plan, copy_transition, transition},
    model::{Clock, Content, Key, Kind, Stage, Target, VolumeCopy, World},
    rules::data_source,
};

/// What the contents of one snapshot ask for.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    Kept,
    /// All that are left are being deleted, this one under the policy Delete.
    Erased(&'a Content),
    /// The data stays, and nothing in the cluster names it.
    Retained,
}

pub(super) fn plan(
    world: &World,
    copy: &VolumeCopy,
    wanted: Wanted,
    clock: &Clock,
    plan: &mut Plan,
) {
    let stage = copy.stage();
    let cause = cause_for_erasing(world, copy, wanted);
    // A reader that comes after erasing has begun can never finish, so it holds nothing up.
    let has_lost_data = copy
        .fault()
        .is_some_and(|fault| matches!(fault.reason, Reason::PartlyErased | Reason::DataMissing));
    let is_read = world.readers_of(&copy.name).next().is_some() && !has_lost_data;
    let is_node_gone = world.node(&copy.spec.node).is_none();
    let change = match (stage, wanted, cause) {
        // The agent erases a copy that was never committed once it has no PoolVolume.
        (Stage::Filling, Wanted::Erased(_) | Wanted::Retained, _) => Some(transition::forget(copy)),
        (Stage::Filling, ..) if is_taken_already(world, copy) => Some(transition::forget(copy)),
        (Stage::Filling, ..) if copy.instant().is_some() => {
            copy_transition::keep_snapshot(world, copy)
        }
        (Stage::Filling, ..) => is_move_over(world, copy, clock).then(|| transition::forget(copy)),
        // It stays until its content has gone, so that no outdated list of strays brings it back.
        (Stage::Erased, Wanted::Erased(_), _) => None,
        (Stage::Erased, ..) => Some(transition::forget(copy)),
        (_, _, Some(_)) if is_node_gone => {
            plan.confirm(Check::Absent(Target::named(
                Kind::Node,
                Key::global(copy.spec.node.as_str()),
            )));
            Some(transition::forget(copy))
        }
        (_, _, Some(cause)) if !is_read => copy_transition::erase_snapshot(copy, cause),
        // The agent finishes what it has begun, even if the content was removed by force.
        (Stage::Erasing, Wanted::Retained, _) if copy.partly_erased().is_some() => None,
        (Stage::Erasing, ..) => copy_transition::stop_erasing(copy),
        (_, Wanted::Retained, _) if !is_read => Some(transition::forget(copy)),
        _ => set_readers(world, copy),
    };
    plan.effects.extend(change);
}

/// Whether the request for this copy has arrived late, so that it would hold a later instant than
/// the snapshot does, or did.
fn is_taken_already(world: &World, copy: &VolumeCopy) -> bool {
    let handle = copy.name.volume();
    copy.name.epoch() == 0
        && (world.copies_of_snapshot(&handle).count() > 1
            || !world.contents_of(&handle).any(Content::awaits_snapshot))
}

fn set_readers(world: &World, copy: &VolumeCopy) -> Option<Effect> {
    copy_transition::set_readers(copy, data_source::readers(world, copy))
}

fn cause_for_erasing(world: &World, copy: &VolumeCopy, wanted: Wanted) -> Option<ErasedFor> {
    if let Wanted::Erased(content) = wanted {
        return Some(ErasedFor { content: Some(content.meta.name().into()), successor: None });
    }
    let latest = world.kept_snapshot(&copy.name.volume())?;
    (latest.name.epoch() > copy.name.epoch() && world.is_intact(latest))
        .then(|| ErasedFor { content: None, successor: Some(latest.name.to_string()) })
}

/// Whether a copy that is to take a snapshot to another disk cannot get there, or another has.
fn is_move_over(world: &World, copy: &VolumeCopy, clock: &Clock) -> bool {
    let source = copy.instant_source().and_then(|it| world.snapshot_copy(&it.name.as_str().into()));
    let latest = world.kept_snapshot(&copy.name.volume()).map(|it| it.name.epoch());
    copy.name.epoch() > 0
        && (source.is_none_or(|it| !it.stage().is_in_service() || Some(it.name.epoch()) < latest)
            || world.node(&copy.spec.node).is_none()
            || (copy.in_phase(Phase::Refused) && data_source::is_due_for_retry(copy, clock)))
}
