//! What stops the process.

use std::{io, net::SocketAddr, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start: {0}")]
    Start(io::Error),
    #[error("cannot find the cluster: {0}")]
    Config(#[from] kube::config::InferConfigError),
    #[error("cannot set up the API client: {0}")]
    Client(#[from] kube::Error),
    #[error("cannot serve on {address}: {source}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error(
        "cannot make the socket {path}: {source}; is --kubelet-dir this node's kubelet directory?"
    )]
    Socket { path: PathBuf, source: io::Error },
    #[error("cannot set up TLS between agents: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot serve kubelet: {0}")]
    Grpc(#[from] tonic::transport::Error),
    #[error(transparent)]
    Disk(#[from] localpool_disk::Error),
    #[error("a task failed: {0}")]
    Task(#[from] tokio::task::JoinError),
}
