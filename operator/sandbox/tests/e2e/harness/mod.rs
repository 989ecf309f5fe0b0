//! What the end-to-end tests share.

mod api;
mod case;
mod data;
mod leaks;
mod node;
mod objects;
mod observe;
mod operator;
mod runbook;
mod shell;
mod wait;

pub use api::*;
pub use case::Case;
pub use leaks::*;
pub use localpool_api::names;
pub use node::*;
pub use objects::*;
pub use observe::*;
pub use operator::*;
pub use runbook::procedures;
pub use serde_json::{Value, json};
pub use wait::*;
