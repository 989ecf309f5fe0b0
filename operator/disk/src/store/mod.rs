//! One configured path and the volumes in it.

pub(crate) mod ballast;
mod catalog;
mod create;
mod erase;
mod fence;
mod grow;
mod placement;
mod publish;
mod space;
mod trash;
mod usage;
mod volume;

use std::{
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

pub use create::NewVolume;
pub use fence::Fence;
pub use space::Space;
pub use usage::{Measured, Pace};
pub(crate) use volume::Volume;

use crate::{Backend, Error, Host, Result, durable, error::Context};

/// Holds the records, and the data of volumes that are being made or are in the trash.
pub(crate) const VOLUMES: &str = "volumes";

/// A path whose identity was checked. It works through open directories, so that a disk unmounted
/// midway cannot send a call to the directory beneath.
#[derive(Debug)]
pub struct Store {
    host: Host,
    path: PathBuf,
    pub(crate) root: OwnedFd,
    metadata: OwnedFd,
    volumes: OwnedFd,
}

impl Store {
    pub(crate) fn new(host: Host, path: PathBuf, root: OwnedFd, metadata: OwnedFd) -> Result<Self> {
        let volumes = durable::open_directory(&metadata, VOLUMES)
            .context(|| format!("open the records in {}", path.display()))?;
        Ok(Self { host, path, root, metadata, volumes })
    }

    /// The path as it was configured.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails, saying what to enable, unless this path can enforce `backend`.
    pub fn supports(&self, backend: Backend) -> Result<()> {
        let obstacle = backend.driver().obstacle(self);
        match obstacle.context(|| format!("inspect the filesystem of {}", self.path.display()))? {
            Some(why) => Err(self.unsupported(backend, why)),
            None => Ok(()),
        }
    }

    pub(crate) fn unsupported(&self, backend: Backend, why: String) -> Error {
        Error::Unsupported { path: self.path.clone(), backend, why }
    }

    /// Describes an action on a volume, for an error.
    fn describe(&self, verb: &str, name: &str) -> String {
        format!("{verb} volume {name} in {}", self.path.display())
    }
}
