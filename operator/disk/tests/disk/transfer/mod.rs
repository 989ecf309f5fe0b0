//! Copies from one volume to another.

mod changes;
mod confinement;
mod failures;
mod images;
mod instants;
mod lifecycle;
mod obstacles;
pub mod pair;
pub mod random;
