//! The HTTP endpoints for kubelet's probes, beside a component's own.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{Router, http::StatusCode, routing::get};
use tokio::net::TcpListener;

use crate::error::Error;

#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

/// Liveness does not depend on the API server: restarting would not bring that back.
pub async fn serve(address: SocketAddr, readiness: Readiness, own: Router) -> Result<(), Error> {
    let ready = move || async move {
        match readiness.0.load(Ordering::Relaxed) {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        }
    };
    let routes = own.route("/healthz", get(async || "ok\n")).route("/readyz", get(ready));
    let failed = |source| Error::Listen { address, source };
    axum::serve(TcpListener::bind(address).await.map_err(failed)?, routes).await.map_err(failed)
}
