//! Tells a PoolVolume that asks for its copy from one that gives it up.

use localpool_api::Intent;

use super::{
    remove::remove,
    serve::serve,
    step::{Findings, Next},
};
use crate::{
    agent::lookup::Lookup,
    model::{Timestamp, VolumeCopy},
};

/// Decides the next step for a PoolVolume, or its status once no step is left.
pub fn next(copy: &VolumeCopy, lookup: &Lookup, findings: &Findings, now: Timestamp) -> Next {
    match copy.spec.intent {
        Intent::Create | Intent::Adopt | Intent::Keep | Intent::Fence | Intent::Fill => {
            serve(copy, lookup, findings)
        }
        Intent::Discard | Intent::Erase | Intent::Release => remove(copy, lookup, findings, now),
    }
}
