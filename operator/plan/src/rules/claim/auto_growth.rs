//! The next step of a volume that grows by itself, or what stops it.
//!
//! The agent reports a reading only at the size at which it was taken, and a step begins only when the
//! one before has ended. So one reading causes one step.

use localpool_api::{AutoGrowth, Bytes, Cause, Reason, names};

use super::{facts::ClaimFacts, growth::Growth};
use crate::{
    model::{Denial, VolumeCopy, admission_advice, move_command},
    rules::{
        admission::growth::{GrowthRefusal, refusal_of},
        growth_policy::growth_policy,
        offer, trash,
    },
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NextGrowth {
    Nothing,
    /// Grow to `size`, since the volume is `percent` full.
    Step {
        size: Bytes,
        percent: u32,
        policy: AutoGrowth,
    },
    /// The stored target has not been reached, and is no longer wanted or no longer fits.
    Withdraw,
    /// `denied` is a size that admission control is to be asked about again.
    Stopped {
        cause: Cause,
        denied: Option<Bytes>,
    },
}

/// `growth` is how far the volume is from the size that is wanted so far.
pub(super) fn assess(facts: &ClaimFacts, growth: &Growth) -> NextGrowth {
    let ClaimFacts { world, claim, .. } = *facts;
    let Some(copy) = facts.copy else { return NextGrowth::Nothing };
    let policy = growth_policy(world, claim, &copy.spec.volume);
    let unreached = copy.spec.growth_target.filter(|it| Some(*it) > copy.reached_size());
    match (unreached, policy, growth) {
        (Some(target), _, _) if policy.is_none_or(|it| target > it.limit) => NextGrowth::Withdraw,
        (Some(target), _, Growth::Refused(refusal))
            if refusal.reason == Reason::Infeasible
                && largest_that_fits(facts, copy).is_some_and(|size| size < target) =>
        {
            NextGrowth::Withdraw
        }
        (None, Some(policy), Growth::Finished(size)) if claim.capacity >= *size => {
            next_step(facts, copy, policy, *size)
        }
        _ => NextGrowth::Nothing,
    }
}

fn next_step(facts: &ClaimFacts, copy: &VolumeCopy, policy: AutoGrowth, size: Bytes) -> NextGrowth {
    let stopped = |cause| NextGrowth::Stopped { cause, denied: None };
    let limit = whole_mib(policy.limit);
    if size >= limit && (copy.over_threshold().is_some() || facts.claim.grown_size().is_some()) {
        return stopped(limit_reached(facts, copy, policy, size));
    }
    // A disk that is sick is reported as that, and nothing grows on it.
    let percent = copy.over_threshold().filter(|_| copy.fault().is_none());
    let Some((percent, fits)) = percent.zip(largest_that_fits(facts, copy)) else {
        return NextGrowth::Nothing;
    };
    let mut next = wanted_size(size, percent, policy).min(limit).min(whole_mib(fits));
    if next <= size {
        return stopped(no_room(facts, copy, size));
    }
    // Each refusal tells a lower size to ask for.
    while let Some((denied, denial)) = denial_up_to(facts, next) {
        let refusal = refusal_of(denied, &denial.message);
        next = whole_mib(refusal.ceiling().min(denied - Bytes(1)));
        if next <= size {
            let cause = not_allowed(size, &refusal, &denial.message);
            return NextGrowth::Stopped { cause, denied: Some(denied) };
        }
    }
    NextGrowth::Step { size: next, percent, policy }
}

/// One step more than the volume has. If that would leave it over the threshold, as it can for a
/// Directory volume, one step more than it needs to be under.
fn wanted_size(size: Bytes, percent: u32, policy: AutoGrowth) -> Bytes {
    let with_step = |size: Bytes| size + policy.step.of(size).max(Bytes(1));
    let needed = size.scaled(percent.into(), policy.threshold.0.into());
    let wanted = with_step(if needed > with_step(size) { needed } else { size });
    Bytes::mib(wanted.0.div_ceil(1 << 20))
}

fn whole_mib(size: Bytes) -> Bytes {
    Bytes::mib(size.0 >> 20)
}

/// `None` while the agent has not reported on the disk.
fn largest_that_fits(facts: &ClaimFacts, copy: &VolumeCopy) -> Option<Bytes> {
    let (node, record) = (&copy.spec.node, &copy.spec.volume);
    facts.world.pool_node(node)?.report_on(&record.path)?.filesystem.as_ref()?;
    Some(copy.promised() + offer::ledger(facts.world, node)?.room(&record.pool, &record.path))
}

/// The smallest size that was refused, if that rules out `size` too. A refusal of a size that the
/// volume has since reached is outdated.
fn denial_up_to<'a>(facts: &ClaimFacts<'a>, size: Bytes) -> Option<(Bytes, &'a Denial)> {
    let mut denials = facts.world.denied_growth(&facts.claim.meta.uid, facts.clock.now);
    denials.find(|(denied, _)| facts.claim.capacity < *denied && *denied <= size)
}

fn limit_reached(facts: &ClaimFacts, copy: &VolumeCopy, policy: AutoGrowth, size: Bytes) -> Cause {
    let of_pool = facts.pool().and_then(|pool| pool.spec.resize.auto).map(|it| it.limit);
    let setting = match of_pool == Some(policy.limit) {
        true => format!("resize.auto.limit in pool {}", copy.spec.volume.pool),
        false => format!("the annotation {}", names::AUTO_GROW),
    };
    let message = format!(
        "the volume has {size}, and does not grow by itself past its limit of {}; raise {setting}, or the claim's request",
        policy.limit
    );
    Cause::new(Reason::GrowthLimitReached, message)
}

fn no_room(facts: &ClaimFacts, copy: &VolumeCopy, size: Bytes) -> Cause {
    let (node, record) = (&copy.spec.node, &copy.spec.volume);
    let message = format!(
        "the volume of {size} is filling up, and pool {} has no room left on {node}:{} to grow it; free some room, or move it with {}{}",
        record.pool,
        record.path,
        move_command(&facts.claim.meta.key),
        trash::advice(facts.world, &record.pool, [node])
    );
    Cause::new(Reason::NoRoomToGrow, message)
}

fn not_allowed(size: Bytes, refusal: &GrowthRefusal, words: &str) -> Cause {
    let why = match refusal {
        GrowthRefusal::Quota(name, _) => {
            format!("ResourceQuota {name} has no storage left for it; raise the quota")
        }
        GrowthRefusal::LimitRange(most) => {
            format!("a LimitRange lets no claim be larger than {most}; raise its max")
        }
        GrowthRefusal::Other => format!("it may not be larger; {}", admission_advice(words)),
    };
    Cause::new(Reason::GrowthNotAllowed, format!("the volume of {size} is filling up, and {why}"))
}
