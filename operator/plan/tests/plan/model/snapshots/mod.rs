//! What snapshots and clones add to the model.

mod at_rest;
mod controller;
pub mod people;
pub mod safety;
