//! Gets the programs that the sandbox runs, into a cache that every sandbox of a checkout shares.

pub mod cache;
pub mod kernel;
mod kubernetes;
mod packages;
pub mod postgres;
mod release;
pub mod restic;

pub use self::kubernetes::{DEFAULT_KUBERNETES, fetch, kubernetes_dir, link_clients};
pub use self::packages::{Purpose, install_packages, program, search_path};
