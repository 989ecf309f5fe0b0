//! The claims of other drivers, whose owners can ask localpool to finish a resize that is stuck.

use std::time::Duration;

use localpool_api::{Cause, ClaimState, Reason, Span, names};

use super::facts::ClaimFacts;
use crate::model::Pod;

/// kubelet usually finishes within 90 s.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(180);
/// How often pods are recreated, or a claim is mounted, for one resize.
pub(crate) const TRY_LIMIT: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Driver {
    Localpool,
    /// localpool steps in once the resize has been stuck for `patience`.
    Other {
        patience: Duration,
    },
}

/// Whose claim it is. `None` for another driver's that has not opted in, and an error for one whose
/// annotation cannot be read.
pub(crate) fn driver(facts: &ClaimFacts) -> Result<Option<Driver>, Cause> {
    if facts.is_ours() {
        return Ok(Some(Driver::Localpool));
    }
    let of_class = || facts.class?.annotations().get(names::UNSTICK_RESIZE).map(String::as_str);
    let Some(value) = facts.claim.annotation(names::UNSTICK_RESIZE).or_else(of_class) else {
        return Ok(None);
    };
    let word = value.trim().to_ascii_lowercase();
    match (word.as_str(), word.parse::<Span>()) {
        ("true", _) => Ok(Some(Driver::Other { patience: DEFAULT_PATIENCE })),
        ("false", _) => Ok(None),
        (_, Ok(span)) => Ok(Some(Driver::Other { patience: span.duration() })),
        (_, Err(_)) => {
            let message = format!(
                "{} is {value:.40}, which is ignored; write \"true\", \"false\" or a duration like 5m",
                names::UNSTICK_RESIZE
            );
            Err(Cause::new(Reason::InvalidAnnotation, message))
        }
    }
}

/// The pod that localpool has started to mount the claim.
pub(crate) fn running_mount_pod<'a>(facts: &ClaimFacts<'a>) -> Option<&'a Pod> {
    facts.world.pod(&facts.claim.meta.key.sibling(&facts.claim.mount_pod_name()))
}

/// Whether it is time to start a pod that mounts the dangling claim. Fails once that is given up.
pub(super) fn needs_mount_pod(facts: &ClaimFacts, patience: Duration) -> Result<bool, Cause> {
    if running_mount_pod(facts).is_some() || !facts.has_been(ClaimState::Dangling, patience) {
        return Ok(false);
    }
    let tried = facts.restart().map_or(0, |restart| restart.tries);
    if tried < TRY_LIMIT {
        return Ok(true);
    }
    let message = format!(
        "mounting the claim {tried} times did not finish its resize; read its driver's log, then remove the annotation {} to try again",
        names::RESTART
    );
    Err(Cause::new(Reason::TriesExhausted, message))
}
