//! Stories of snapshots and clones in the simulated cluster.

mod every_step;
mod moving;
mod pauses;
mod rollbacks;
mod scene;
mod sources;
