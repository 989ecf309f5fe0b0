//! The agent's decisions. It has the last word on room, slots, and what is erased.

mod advice;
mod found;
mod identity;
mod inventory;
mod report;
mod stray;
mod volume;

pub use self::{
    advice::vouch_advice,
    found::{Found, Manifest, Stored},
    identity::{IdentityFile, IdentityMend, Traces, expected_disk, mend_identity},
    inventory::{Entry, Inventory, PathState, Space},
    report::{LISTED_STRAYS, LISTED_UNRECORDED},
    stray::{Remover, Sweep, is_needed, sweep},
    volume::{Lookup, Next, Progress, Step, holds_mounts, next},
};
