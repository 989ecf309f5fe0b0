//! What the end-to-end tests and the benchmarks share.
//!
//! There are four layers, and each uses only those before it: `wait` polls for a condition,
//! `cluster` reaches the API and the nodes, `case` is the fixture of one test, and `postgres` runs
//! a database in one.

mod case;
mod cluster;
pub mod postgres;
mod wait;

pub use case::*;
pub use cluster::{api::*, leaks::*, node::*, objects::*, operator::*};
pub use localpool_api::names;
pub use serde_json::{Value, json};
pub use wait::*;
