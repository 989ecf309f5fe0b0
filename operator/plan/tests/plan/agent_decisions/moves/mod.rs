//! What the agent answers for the source and the target of a move.

mod mounts;
mod rounds;
mod scene;
mod source;
mod strays;
mod target;
