//! Moves, one story at a time. Throughout each, the model's oracles check that at most one copy is
//! writable and that no acknowledged write is lost.

mod cancels;
mod etcd;
mod evacuation;
mod every_step;
mod faults;
mod obstacles;
mod outcome;
mod rescue;
pub mod scene;
mod turns;
