//! Events. Each is its own object, since kube's recorder would merge those whose messages differ.

use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::Time};
use kube::api::ApiResource;
use localpool_api::{Cause, names};
use localpool_plan::model::{Event, Timestamp};
use serde_json::json;

use crate::{
    client::{Client, Head},
    error::ApiError,
    resource::resource_of,
};

const MESSAGE_LIMIT: usize = 1024;

impl Client {
    pub(crate) async fn write_event(&self, event: &Event) -> Result<(), ApiError> {
        let Event { about, cause: Cause { reason, message } } = event;
        let message = &message[..message.floor_char_boundary(MESSAGE_LIMIT)];
        let ApiResource { api_version, kind, .. } = resource_of(about.kind);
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
        let namespace =
            if about.key.namespace.is_empty() { "default" } else { &about.key.namespace };
        let create = Self::requests_for::<core::Event>(namespace)
            .create(&Default::default(), event.to_string().into());
        self.send::<Head>(create).await.map(drop)
    }
}
