use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

/// A result whose error is, by default, the sandbox's.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Every way in which the sandbox fails. Each message is meant for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("`{command}` failed ({status})\n{stderr}")]
    Command { command: String, status: ExitStatus, stderr: String },
    #[error("{0}")]
    Step(String),
    #[error("unexpected JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("gave up after {limit:?} of waiting for {what}")]
    Timeout { what: String, limit: Duration },
    #[error("interrupted")]
    Interrupted,
    #[error("install these programs and try again:\n{0}")]
    MissingPrograms(String),
    #[error("{url} has the SHA-256 {actual}, but its publisher says {expected}; it was discarded")]
    Checksum { url: String, expected: String, actual: String },
    #[error("cargo built no executable named {0}")]
    NotBuilt(&'static str),
    #[error("{} holds other files; point LOCALPOOL_SANDBOX_DIR at a new or empty directory", .0.display())]
    ForeignDirectory(PathBuf),
    #[error("no cgroup hierarchy is mounted under /sys/fs/cgroup")]
    NoCgroups,
    #[error("no cluster is up in {}; run `cargo sandbox up`", .0.display())]
    NotUp(PathBuf),
    #[error("the cluster that is up has {has}, not {wanted}; run `cargo sandbox down` first")]
    OtherCluster { has: String, wanted: String },
    #[error(
        "this command makes clusters of its own, and one is up; run `cargo sandbox down` first"
    )]
    ClusterInTheWay,
    #[error(
        "the release {commit} is not in this clone; run `git fetch --unshallow`, or use a full clone\n{stderr}"
    )]
    NoSuchCommit { commit: &'static str, stderr: String },
    #[error("there is no node {name}; the nodes are {known}")]
    UnknownNode { name: String, known: String },
    #[error("{0} is stopped; run `cargo sandbox node start {0}`")]
    NodeStopped(String),
    #[error("{name} is not running; the end of {}:\n{tail}", log.display())]
    Exited { name: String, log: PathBuf, tail: String },
    #[error("no test matches `{0}`")]
    NoSuchTest(String),
    #[error("{what} failed ({status})")]
    TestsFailed { what: String, status: ExitStatus },
}

/// Converts an I/O error into an [`Error`] that names the path, which `io::Error` does not.
pub(crate) trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.as_ref().into(), source })
    }
}
