//! Stories of snapshots and clones in the simulated cluster.

mod every_step;
mod pauses;
mod scene;
mod sources;
