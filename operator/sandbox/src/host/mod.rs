//! The machine that the sandbox runs on: its files, its processes, and the errors that they give.

pub mod error;
pub mod files;
pub mod process;

use std::path::Path;

/// The root of the source tree.
pub fn workspace() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package)
}

/// This machine's architecture, as Go and image manifests spell it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
