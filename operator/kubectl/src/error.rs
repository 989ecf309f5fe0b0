//! Why a command failed.

use std::io;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("cannot find a cluster: {0}")]
    NoCluster(#[from] kube::config::InferConfigError),
    #[error("{}", describe(.0))]
    Api(Box<kube::Error>),
    #[error("localpool is not installed in this cluster: it has no resource {0}")]
    NotInstalled(String),
    #[error("{0}: {1}")]
    Io(String, #[source] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("cannot write YAML: {0}")]
    Yaml(String),
    #[error("{0}: {1}")]
    Source(String, #[source] crate::migrate::SourceError),
    #[error("{0} not found")]
    NotFound(String),
    /// The command does not suit the cluster as it is. Says what to do instead.
    #[error("{0}")]
    Refused(String),
    #[error("nothing was changed; answer y, or pass --yes")]
    Declined,
    #[error("gave up waiting for {0}; run the command again to go on")]
    TimedOut(String),
    #[error("{0} of {1} could not be done; the rest are done")]
    Partly(usize, usize),
    #[error("faults found: {0}")]
    Faults(usize),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Api(Box::new(error))
    }
}

impl Error {
    /// Whether the API server answered with this HTTP status.
    pub fn has_code(&self, code: u16) -> bool {
        matches!(self, Self::Api(error) if matches!(&**error, kube::Error::Api(s) if s.code == code))
    }
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => {
            let causes =
                std::iter::successors(Some(other as &dyn std::error::Error), |e| e.source());
            let root = causes.last().map(ToString::to_string).unwrap_or_default();
            format!("the request to the API server failed: {root}")
        }
    }
}
