//! A real Kubernetes cluster in Linux namespaces, behind `cargo sandbox`.
//!
//! Tests reach a running cluster through [`Sandbox`].

mod cargo;
pub mod cli;
mod cluster;
mod error;
mod files;
mod image;
mod process;
mod sandbox;
mod step;
mod tools;
mod workflow;

pub use error::{Error, Result};
pub use process::Run;
pub use sandbox::{Sandbox, workspace};
pub use tools::program;
