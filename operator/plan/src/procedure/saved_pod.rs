//! Brings a saved bare pod back once it has gone, or lets it go on if it is to stay after all.

use std::time::Duration;

use super::rebind::{Rebind, RebindStage};
use crate::{
    effect::{Check, Plan},
    model::{Clock, Memo, World, after},
};

/// The API server gives a request up after this long, by default.
const API_REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Plans what is left to do for the pod. Returns whether the caller may then drop what was saved.
pub(crate) fn finish(
    world: &World,
    (uid, rebind): (&str, &Rebind),
    is_about_to_go: bool,
    clock: &Clock,
    plan: &mut Plan,
) -> bool {
    match rebind.stage() {
        RebindStage::Gone => plan.effects.extend(rebind.next([])),
        RebindStage::Saved if is_about_to_go => {
            plan.remember(Memo::PodStays(uid.into(), None));
            return false;
        }
        RebindStage::Saved => {
            // An eviction may still be on its way, from this controller or an earlier one.
            let since = world.pod_stays_since(uid).unwrap_or(clock.now);
            plan.remember(Memo::PodStays(uid.into(), Some(since)));
            if !clock.reached(after(since, API_REQUEST_TIMEOUT)) {
                return false;
            }
            plan.confirm(Check::NotTerminating(rebind.original().clone()));
        }
        RebindStage::Unsaved | RebindStage::Terminating => return false,
    }
    true
}
