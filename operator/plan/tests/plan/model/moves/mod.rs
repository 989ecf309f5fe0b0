//! What moves add to the model.

mod at_rest;
mod disk;
pub mod people;
pub mod rounds;
mod safety;
