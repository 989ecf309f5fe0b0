use std::{fmt::Display, io, path::PathBuf};

use crate::{Backend, DiskId, State};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A name, path, size or mount flag that can never work.
    #[error("{what} {value:?} is refused: {why}")]
    Invalid { what: &'static str, value: String, why: String },

    #[error("{path} is not on the disk meant for it: {why}; mount the disk")]
    NotMounted { path: PathBuf, why: String },

    #[error(
        "{path} has lost its identity {expected}, so its disk may not be mounted; mount its disk"
    )]
    DiskMissing { path: PathBuf, expected: DiskId },

    #[error("{path} holds disk {found}, not {expected}; mount the right disk")]
    DiskChanged { path: PathBuf, expected: DiskId, found: DiskId },

    #[error("{path} has no record of volume {name}")]
    NoSuchCopy { name: String, path: PathBuf },

    #[error(
        "the data of volume {name} is not at {path}; put it back; only if it is gone for good, \
         delete the volume"
    )]
    DataMissing { name: String, path: PathBuf },

    /// A file of ours that comes from a newer version. Nothing ever replaces it.
    #[error("{file} cannot be read, and is left alone: {why}")]
    Unreadable { file: PathBuf, why: String },

    /// A file of ours that is empty, cut short or not what its name says. It can be written anew.
    #[error("{file} is damaged: {why}")]
    Damaged { file: PathBuf, why: String },

    #[error("{path} is mounted read-only; check its disk, and mount it read-write")]
    ReadOnly { path: PathBuf },

    /// The directory, name or mount target belongs to something else.
    #[error("volume {name} cannot use {path}: {why}")]
    Conflict { name: String, path: PathBuf, why: String },

    #[error("no space to {action}: {detail}; free some space on that filesystem")]
    NoSpace { action: String, detail: String },

    #[error("{path} cannot hold {backend} volumes: {why}")]
    Unsupported { path: PathBuf, backend: Backend, why: String },

    #[error("volume {name} is in use: {why}; stop what uses it")]
    InUse { name: String, why: String },

    /// From `discard`: the copy may hold data.
    #[error("volume {name} is kept: {why}")]
    Used { name: String, why: &'static str },

    #[error("cannot {action} volume {name}: it is {state}")]
    WrongState { name: String, action: &'static str, state: State },

    /// Removing the copy would take something else with it.
    #[error("volume {name} is kept: {path} {why}; move one of the two")]
    Protected { name: String, path: PathBuf, why: String },

    /// The source holds more than the target can. No retry cures it.
    #[error(
        "the data does not fit in volume {name}: {why}; {fix}, or delete files that you do not \
         need from the source"
    )]
    DoesNotFit { name: String, why: String, fix: &'static str },

    /// The source holds something that a copy would lose. No retry cures it.
    #[error(
        "{file:?} cannot be copied to volume {name}: {why}; choose another target, or remove the \
         cause from the source"
    )]
    CannotKeep { name: String, file: PathBuf, why: String },

    /// The source is a snapshot that is no longer as it was taken.
    #[error("{0}")]
    SnapshotDamaged(String),

    /// The source's writers cannot be stopped safely on this node.
    #[error("the processes that use volume {name} cannot be paused: {why}")]
    CannotPause { name: String, why: String },

    /// A round has failed, and the next one may succeed.
    #[error("a round of copying volume {name} failed: {why}")]
    Transfer { name: String, why: String },

    #[error("{command} failed: {output}")]
    Tool { command: String, output: String },

    #[error("cannot {action}: {source}")]
    Io { action: String, source: io::Error },
}

impl Error {
    pub(crate) fn io(action: String, source: io::Error) -> Self {
        match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::NoSpace { action, detail: source.to_string() }
            }
            _ => Self::Io { action, source },
        }
    }

    pub(crate) fn invalid(what: &'static str, value: impl Display, why: impl Display) -> Self {
        Self::Invalid { what, value: value.to_string(), why: why.to_string() }
    }
}

/// Says what was being done when a system call failed.
pub(crate) trait Context<T> {
    fn context(self, action: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|source| Error::io(action(), source.into()))
    }
}

/// Turns one expected failure of a system call into `None`.
pub(crate) trait Tolerate<T> {
    fn tolerate(self, expected: rustix::io::Errno) -> io::Result<Option<T>>;
}

impl<T, E: Into<io::Error>> Tolerate<T> for Result<T, E> {
    fn tolerate(self, expected: rustix::io::Errno) -> io::Result<Option<T>> {
        match self.map_err(Into::into) {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.raw_os_error() == Some(expected.raw_os_error()) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
