//! Whether a claim's volume grows by itself, by its pool and its annotation `localpool.dev/auto-grow`.

use localpool_api::{AutoGrowth, Bytes, Cause, Reason, VolumeRecord, names};

use super::request::size_with_unit;
use crate::model::{Claim, World};

/// What the annotation says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wish {
    Off,
    AsPool,
    Limit(Bytes),
}

/// `Err` is the text, if it means nothing.
fn wish<'a>(world: &'a World, claim: &'a Claim) -> Option<Result<Wish, &'a str>> {
    let text = world.inherited_annotation(claim, names::AUTO_GROW)?.trim();
    Some(match text.to_ascii_lowercase().as_str() {
        "false" => Ok(Wish::Off),
        "true" => Ok(Wish::AsPool),
        _ => size_with_unit(text).map(Wish::Limit).ok_or(text),
    })
}

fn of_pool(world: &World, record: &VolumeRecord) -> Option<AutoGrowth> {
    world.pool(&record.pool)?.spec.resize.auto
}

/// The pool's rule, with the claim's own limit. `None` if the volume does not grow by itself.
pub fn growth_policy(world: &World, claim: &Claim, record: &VolumeRecord) -> Option<AutoGrowth> {
    let policy = of_pool(world, record).filter(|_| !record.is_block())?;
    match wish(world, claim) {
        None | Some(Ok(Wish::AsPool)) => Some(policy),
        Some(Ok(Wish::Limit(limit))) => {
            Some(AutoGrowth { limit: limit.min(policy.limit), ..policy })
        }
        // Whoever wrote it meant to hold the volume back.
        Some(Ok(Wish::Off) | Err(_)) => None,
    }
}

/// Why the volume does not grow as its pool or its annotation asks.
pub(crate) fn why_not_followed(
    world: &World,
    claim: &Claim,
    record: &VolumeRecord,
) -> Option<Cause> {
    let (key, pool) = (names::AUTO_GROW, &record.pool);
    let invalid = |message| Some(Cause::new(Reason::InvalidAnnotation, message));
    match (wish(world, claim), of_pool(world, record)) {
        (Some(Ok(Wish::Off)), _) | (None, None) => None,
        (Some(Err(text)), _) => invalid(format!(
            "the annotation {key} is {:?}, so the volume does not grow by itself; write \"false\", or a limit like 20Gi",
            text.chars().take(40).collect::<String>()
        )),
        (Some(_), None) => invalid(format!(
            "the annotation {key} has no effect, since pool {pool} has no resize.auto; set that in the pool, or remove the annotation"
        )),
        _ if record.is_block() => Some(Cause::new(
            Reason::UsageUnknown,
            format!(
                "pool {pool} has resize.auto, but nothing tells how full a Block volume is, so this one does not grow by itself; raise its request in time, and annotate the claim with {key}: \"false\""
            ),
        )),
        (Some(Ok(Wish::Limit(limit))), Some(policy)) if limit > policy.limit => invalid(format!(
            "the annotation {key} can only lower the limit, so the volume grows to the {} of pool {pool}, and not to {limit}",
            policy.limit
        )),
        _ => None,
    }
}
