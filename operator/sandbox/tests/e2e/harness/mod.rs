//! What the end-to-end tests and the benchmarks share.
//!
//! There are three layers, and each uses only those before it: `wait` polls for a condition,
//! `cluster` reaches the API and the nodes, and `case` is the fixture of one test.

mod case;
mod cluster;
mod wait;

pub use case::*;
pub use cluster::{api::*, leaks::*, node::*, objects::*, operator::*};
pub use localpool_api::names;
pub use serde_json::{Value, json};
pub use wait::*;
