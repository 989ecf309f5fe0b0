//! Every decision that localpool makes, as pure functions: no I/O, no system clock, no async.
//!
//! The controller feeds what it watches into a [`World`](model::World), which answers with the
//! [`Work`](model::Work) that each change calls for. [`plan`](reconcile::dispatch::plan) turns one
//! piece of work into a [`Plan`](effect::Plan), whose effects the executor carries out in order
//! without choosing anything. Planning again after a plan has been applied yields no effects.
//!
//! The modules are layers. Each uses only those above it:
//!
//! 1. [`model`]: what is known.
//! 2. [`rules`]: answers with no effects.
//! 3. [`effect`]: what a plan is made of.
//! 4. `procedure`: steps that several planners share.
//! 5. [`reconcile`]: one planner for each kind of work, the plugin's repairs included.
//! 6. [`agent`]: the node's decisions.

pub mod agent;
pub mod effect;
pub mod model;
mod procedure;
pub mod reconcile;
pub mod rules;
