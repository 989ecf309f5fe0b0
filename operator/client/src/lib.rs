//! Talks to the API server for the controller, the agent and the plugin, and carries out the effects
//! that `localpool-plan` decides on. It makes no choices of its own.

mod checks;
mod client;
mod decode;
mod error;
mod events;
mod execute;
mod resource;

pub use client::{Client, Head};
pub use decode::Decoded;
pub use error::ApiError;
pub use execute::Applied;
pub use resource::view_of;
