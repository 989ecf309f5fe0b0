//! Events. Each is its own object, since kube's recorder would merge those whose messages differ.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Cause, names};
use localpool_plan::{Notice, Timestamp};
use serde_json::json;

use crate::{
    client::{ApiError, Client, Head, collection_path, resource},
    metrics,
};

const MESSAGE_LIMIT: usize = 1024;

pub async fn write(client: &Client, notice: &Notice) -> Result<(), ApiError> {
    let Notice { about, cause: Cause { reason, message } } = notice;
    let message = &message[..message.floor_char_boundary(MESSAGE_LIMIT)];
    let (api_version, kind, _) = resource(about.kind);
    tracing::info!(kind, object = %about.key, %reason, "{message}");
    let now = Timestamp::now();
    let event = json!({
        "metadata": { "name": format!("{}.{:x}", names::shortened(&about.key.name, 200), now.as_nanosecond()) },
        "involvedObject": {
            "apiVersion": api_version,
            "kind": kind,
            "namespace": about.key.namespace,
            "name": about.key.name,
            "uid": about.uid,
        },
        "type": if reason.is_fault() { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message,
        "source": { "component": names::DRIVER },
        "reportingComponent": names::DRIVER,
        "firstTimestamp": Time(now),
        "lastTimestamp": Time(now),
        "count": 1,
    });
    let namespace = if about.key.namespace.is_empty() { "default" } else { &about.key.namespace };
    match client
        .send::<Head>(Method::POST, &collection_path("v1", "events", namespace), Some(&event))
        .await
    {
        // A namespace that is going takes no events, and that must hold up nothing.
        Err(error @ (ApiError::Refused(_) | ApiError::NotFound(_))) => {
            tracing::warn!(%error, "an event was refused");
            Ok(())
        }
        other => other.map(|_| metrics::count_event(*reason)),
    }
}
