//! What a plan is made of, and the objects that it writes.

mod api_call;
pub(crate) mod copy_transition;
pub(crate) mod move_transition;
pub mod objects;
pub mod patch;
mod plan;
pub mod saved;
pub mod transition;

pub use self::{
    api_call::{Check, Effect, Part},
    plan::Plan,
};
