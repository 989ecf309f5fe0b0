//! The distribution's PostgreSQL, unpacked for the image that the database tests run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::cache::{cache_dir, ensure_cached};
use super::packages;
use crate::host::error::{Error, Result};
use crate::host::files;
use crate::host::process::{Run, progress};

/// Parts of the names of the large libraries that only the JIT compiler and the packages' scripts
/// need.
const UNUSED_LIBRARIES: [&str; 3] = ["llvm", "libz3", "perl"];

/// The unpacked packages.
pub struct Postgres {
    pub root: PathBuf,
    /// The directory with `bin` and `lib`, relative to `root`.
    pub home: PathBuf,
}

/// Unpacks the server and the client unless they are cached, since installing the server would start
/// it. Installs the libraries that they lack.
pub fn fetch() -> Result<Postgres> {
    let root = cache_dir().join("postgresql");
    ensure_cached(&root, unpack)?;
    let version = unpacked_version(&root).ok_or_else(not_found)?;
    let home = Path::new("usr/lib/postgresql").join(&version);

    // The cache may have been filled on another machine.
    let programs = ["postgres", "psql"].map(|name| root.join(&home).join("bin").join(name));
    if Command::new("ldd").args(programs).run()?.contains("not found") {
        progress("Installing PostgreSQL's libraries");
        packages::update_index()?;
        let simulation = packages::simulate_install(&format!("postgresql-{}", version.display()))?;
        packages::install(&missing_libraries(&simulation))?;
    }
    Ok(Postgres { root, home })
}

fn unpack(dir: &Path) -> Result {
    progress("Fetching PostgreSQL");
    packages::update_index()?;
    let listing = Command::new("apt-cache").args(["depends", "postgresql"]).run()?;
    let version = major_version(&listing).ok_or_else(not_found)?;
    packages::unpack(&format!("postgresql-{version}"), dir)?;
    packages::unpack(&format!("postgresql-client-{version}"), dir)
}

fn unpacked_version(root: &Path) -> Option<OsString> {
    Some(files::subdirectories(&root.join("usr/lib/postgresql")).first()?.file_name()?.into())
}

fn not_found() -> Error {
    Error::MissingPrograms("  postgres (in Debian's package postgresql)".into())
}

/// Reads the distribution's version from what `apt-cache depends postgresql` prints.
fn major_version(listing: &str) -> Option<u32> {
    listing.lines().find_map(|line| line.trim().strip_prefix("Depends: postgresql-")?.parse().ok())
}

/// The libraries to install, of all that apt would. One that is installed is not upgraded.
fn missing_libraries(simulation: &str) -> Vec<String> {
    packages::libraries_in(simulation)
        .filter(|name| !simulation.contains(&format!("Inst {name} [")))
        .filter(|name| !UNUSED_LIBRARIES.iter().any(|part| name.contains(part)))
        .map(Into::into)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_that_of_the_server_which_the_meta_package_depends_on() {
        let listing = "postgresql\n  Depends: postgresql-common\n  Depends: postgresql-16\n";
        assert_eq!(major_version(listing), Some(16));
        assert_eq!(major_version("postgresql\n  Suggests: postgresql-doc\n"), None);
    }

    #[test]
    fn only_libraries_that_are_absent_and_used_are_installed() {
        let simulation = "Inst libpq5 [15.18] (15.20 Debian [amd64])\n\
            Inst libllvm14 (1:14.0 Debian [amd64])\nInst libxml2 (2.9 Debian [amd64])\n\
            Inst postgresql-15 (15.20 Debian [amd64])";
        assert_eq!(missing_libraries(simulation), ["libxml2"]);
    }
}
