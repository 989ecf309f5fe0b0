//! How far one of our volumes is from the size that is wanted for it.

use localpool_api::{Bytes, Cause, Reason, names};

use super::facts::ClaimFacts;
use crate::{
    model::StalledGrowth,
    rules::{offer, request::rounded, trash},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Growth {
    /// The agent has yet to be asked for this size. It can be less than before, after a refusal.
    Unasked(Bytes),
    InProgress(Bytes),
    Refused(Cause),
    /// The storage has this size, and the filesystem follows once no pod has it mounted.
    NeedsUnmount(Bytes),
    Finished(Bytes),
}

/// `None` while the copy is not in service, or cannot be reached.
pub(super) fn assess(facts: &ClaimFacts) -> Option<Growth> {
    let claim = facts.claim;
    let copy = facts.copy.filter(|copy| copy.stage().is_in_service() && copy.is_mountable())?;
    let (record, node, status) = (&copy.spec.volume, &copy.spec.node, copy.status.as_ref()?);
    let storage = status.growth.as_ref().map_or(status.size, |growth| growth.storage);
    let wanted = match facts.wanted_size() > status.size {
        true => rounded(record.backend, record.fs_type, facts.wanted_size()).max(storage),
        false => storage,
    };
    let refused = |reason, why: &str| {
        let message = format!("cannot grow from {} to {wanted}: {why}", claim.capacity);
        Growth::Refused(Cause::new(reason, message))
    };
    let no_room = |why: &str| {
        let lower = match facts.world.sized_by(&claim.meta.key).filter(|_| claim.is_sized_by_us()) {
            _ if facts.wanted_size() > claim.request => {
                format!("resize.auto.step in pool {}", record.pool)
            }
            Some((set, template)) => format!(
                "the annotation {}{template} of StatefulSet {}",
                names::SIZE_PREFIX,
                set.meta.name()
            ),
            None => "the request".into(),
        };
        let trash = trash::advice(facts.world, &record.pool, [node]);
        refused(
            Reason::Infeasible,
            &format!("{node} {why}; lower {lower}, or free some room{trash}"),
        )
    };

    if wanted != record.size {
        // Without a report there is nothing to check against, and the agent checks in any case.
        let path = facts.world.pool_node(node).and_then(|it| it.report_on(&record.path));
        let refusal = offer::ledger(facts.world, node)
            .filter(|_| path.is_some_and(|path| path.filesystem.is_some()))
            .and_then(|ledger| ledger.admit_growth(record, wanted - copy.promised()).err());
        return Some(refusal.map_or(Growth::Unasked(wanted), |cause| no_room(&cause.message)));
    }
    let stall = copy.stalled_growth().filter(|(target, _)| *target == wanted);
    Some(match stall.map(|(_, why)| why) {
        Some(StalledGrowth::Failed(fault)) if fault.reason == Reason::NoRoom => {
            no_room(&fault.message)
        }
        Some(StalledGrowth::Failed(fault)) => refused(Reason::GrowthFailed, &fault.message),
        Some(StalledGrowth::NeedsUnmount) => Growth::NeedsUnmount(wanted),
        None if status.size >= wanted => Growth::Finished(status.size),
        None => Growth::InProgress(wanted),
    })
}
