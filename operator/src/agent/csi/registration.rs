//! Registers the driver with kubelet, and again whenever the node's slots change.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use localpool_api::names::DRIVER;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tonic::{Request, Response, Status, transport::Server};

use self::proto::{
    Empty, PluginInfo, RegistrationStatus,
    registration_server::{Registration, RegistrationServer},
};
use crate::{agent::Agent, endpoints::Readiness, error::Error};

mod proto {
    tonic::include_proto!("pluginregistration");
}

/// The slots are worth waiting for, but not for ever: volumes must mount without the API server.
const SLOTS_PATIENCE: Duration = Duration::from_secs(10);
const ANSWER_PATIENCE: Duration = Duration::from_secs(30);

struct Service {
    endpoint: PathBuf,
    answers: mpsc::Sender<RegistrationStatus>,
}

/// kubelet reads the slots once for each socket and retries no failure, so both take a new socket.
pub(super) async fn keep(
    agent: &Agent,
    socket: &Path,
    endpoint: PathBuf,
    readiness: Readiness,
) -> Error {
    let mut synced = agent.synced.subscribe();
    timeout(SLOTS_PATIENCE, async { synced.wait_for(|synced| synced.pool_node).await.is_ok() })
        .await
        .ok();
    loop {
        let slots = synced.borrow().slots;
        let incoming = match super::listen(socket.into()).await {
            Ok(incoming) => incoming,
            Err(error) => return error,
        };
        let (answers, mut answered) = mpsc::channel(1);
        let service = RegistrationServer::new(Service { endpoint: endpoint.clone(), answers });
        let until_it_fails = async {
            let mut answer = timeout(ANSWER_PATIENCE, answered.recv()).await.ok().flatten();
            // A restarted kubelet registers every socket anew.
            while answer.as_ref().is_some_and(|answer| answer.plugin_registered) {
                tracing::info!(slots, "registered with kubelet");
                readiness.set(true);
                answer = answered.recv().await;
            }
            readiness.set(false);
            tracing::warn!(
                error = answer.map(|answer| answer.error),
                "kubelet has not registered the driver"
            );
            sleep(Duration::from_secs(2)).await;
        };
        tokio::select! {
            Err(error) = Server::builder().add_service(service).serve_with_incoming(incoming) => return error.into(),
            () = until_it_fails => {}
            true = async { synced.wait_for(|synced| synced.slots != slots).await.is_ok() } => {}
        }
    }
}

#[tonic::async_trait]
impl Registration for Service {
    async fn get_info(&self, _: Request<Empty>) -> Result<Response<PluginInfo>, Status> {
        Ok(Response::new(PluginInfo {
            r#type: "CSIPlugin".into(),
            name: DRIVER.into(),
            endpoint: self.endpoint.to_string_lossy().into(),
            supported_versions: vec!["1.0.0".into()],
        }))
    }

    async fn notify_registration_status(
        &self,
        request: Request<RegistrationStatus>,
    ) -> Result<Response<Empty>, Status> {
        // Nobody listens once a newer socket has taken over.
        self.answers.send(request.into_inner()).await.ok();
        Ok(Response::new(Empty {}))
    }
}
