//! The controller: watches feed one view of the cluster, `localpool-plan` decides, and
//! `localpool-client` writes. It runs only while it holds the lease, and starts afresh each time it gains it.

mod cache;
mod gauges;
mod leader;
mod lease;
mod reconcile;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use k8s_openapi::api::core::v1::Pod;
use localpool_client::Client;
use localpool_plan::model::{Install, Key, Kind};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::{cache::Cache, leader::Leader, lease::Lease};
use crate::{
    cli::ControllerOptions,
    connect::connect,
    endpoints::{self, Readiness},
    error::Error,
};

/// How many plans are applied at once.
const CONCURRENCY: usize = 24;

/// The filled cache, for as long as this replica leads.
type Leading = Arc<Mutex<Weak<Cache>>>;

pub async fn run(options: ControllerOptions, shutdown: CancellationToken) -> Result<(), Error> {
    tracing::info!(version = localpool_api::VERSION, "controller starting");
    let client = connect().await?;
    let lease = Arc::new(Lease::new(client.clone(), &options.namespace, &options.pod_name));
    let (readiness, leading) = (Readiness::default(), Leading::default());
    let outcome = tokio::select! {
        outcome = endpoints::serve(options.listen, readiness.clone(), routes(leading.clone())) => outcome,
        error = run_while_elected(&client, &lease, &options, &readiness, &leading) => Err(error),
        () = shutdown.cancelled() => Ok(()),
    };
    lease.release().await;
    tracing::info!("controller stopped");
    outcome
}

fn routes(leading: Leading) -> Router {
    let metrics = async move || {
        let cache = leading.lock().upgrade();
        // It adds up every claim and volume.
        let page = move || gauges::page(cache.as_ref().map(|cache| cache.world.lock()).as_deref());
        spawn_blocking(page).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    Router::new().route("/metrics", get(metrics))
}

/// Waits for the lease and leads while it is held, over and over. Returns only if a task fails.
async fn run_while_elected(
    client: &Client,
    lease: &Arc<Lease>,
    options: &ControllerOptions,
    readiness: &Readiness,
    leading: &Leading,
) -> Error {
    let install = Install {
        namespace: options.namespace.clone(),
        image: own_image(client, options).await,
        scheduler_ignores_capacity: !options.storage_capacity,
    };
    // A standby is ready too, or a rolling update would wait for ever.
    readiness.set(true);
    loop {
        lease.acquire().await;
        tracing::info!("leading");
        tokio::select! {
            error = lead(client, lease, install.clone(), leading) => return error,
            () = lease.keep() => tracing::warn!("lost the lease"),
        }
    }
}

async fn lead(client: &Client, lease: &Arc<Lease>, install: Install, leading: &Leading) -> Error {
    let cache = Arc::new(Cache::new(install));
    let leader = Arc::new(Leader { client: client.clone(), lease: lease.clone() });
    let mut watches = cache.watch_all(&leader);
    let work = async {
        cache.synced().await;
        tracing::info!("caches are filled");
        cache.put_new_claims_first();
        *leading.lock() = Arc::downgrade(&cache);
        let reconcile = |work| reconcile::reconcile(cache.clone(), leader.clone(), work);
        cache.queue.run(CONCURRENCY, reconcile).await
    };
    tokio::select! {
        error = work => error.into(),
        Some(Err(error)) = watches.join_next() => error.into(),
    }
}

/// Reads this pod's image. The mount pod gets the same, whatever registry and tag that is.
async fn own_image(client: &Client, options: &ControllerOptions) -> String {
    let key = Key::new(&options.namespace, &options.pod_name);
    loop {
        match client.get::<Pod>(Kind::Pod, &key).await {
            Ok(pod) => {
                let mut containers =
                    pod.and_then(|pod| pod.spec).into_iter().flat_map(|spec| spec.containers);
                match containers
                    .find(|container| container.name == "controller")
                    .and_then(|c| c.image)
                {
                    Some(image) => return image,
                    None => {
                        tracing::warn!(pod = %key, "no such pod with a container named controller")
                    }
                }
            }
            Err(error) => {
                tracing::warn!(pod = %key, %error, "cannot read the controller's own pod")
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
