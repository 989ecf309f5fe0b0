//! Requests to the API server, each bounded in time, for any kind that a plan names.

use std::time::Duration;

use http::{Method, header::CONTENT_TYPE};
use kube::core::Status;
use localpool_plan::{Kind, Target, view::Key};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::error::Error;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than a watch lasts, so that only a dead connection reaches it.
const READ_TIMEOUT: Duration = Duration::from_secs(310);
/// Names can come from annotations, and must stay one segment of the path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    NotFound(String),
    /// The object is not what the cache said.
    #[error("{0}")]
    Conflict(String),
    /// Validation, admission, RBAC or a disruption budget said no.
    #[error("{0}")]
    Refused(String),
    #[error("the API server did not answer: {0}")]
    Unavailable(String),
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else { return Self::Unavailable(error.to_string()) };
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        let budget = causes.find(|cause| cause.reason == "DisruptionBudget");
        match (status.code, budget) {
            (_, Some(budget)) => Self::Refused(format!("{} {}", status.message, budget.message)),
            (404, _) => Self::NotFound(status.message),
            (409, _) => Self::Conflict(status.message),
            (422, _) if status.message.contains("metadata.uid") => Self::Conflict(status.message),
            (400 | 403 | 413 | 422, _) => Self::Refused(status.message),
            _ => Self::Unavailable(status.message),
        }
    }
}

/// The metadata of whatever a request returned.
#[derive(Debug, Default, Deserialize)]
pub struct Head {
    #[serde(default)]
    pub metadata: Identity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    pub deletion_timestamp: Option<String>,
}

#[derive(Clone)]
pub struct Client(pub kube::Client);

impl Client {
    pub async fn connect() -> Result<Self, Error> {
        let mut config = kube::Config::infer().await?;
        config.read_timeout = Some(READ_TIMEOUT);
        // A plan is made afresh after a failure, and a refused eviction must not be repeated blindly.
        config.default_retry = false;
        Ok(Self(config.try_into()?))
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, ApiError> {
        Ok(self.request(method, path, body).await??)
    }

    /// Has the API server check a create and store nothing. Returns its objection, if it has one.
    pub async fn dry_run(
        &self,
        kind: Kind,
        namespace: &str,
        object: &Value,
    ) -> Result<Option<Box<Status>>, ApiError> {
        let path = kind_path(kind, namespace) + "?dryRun=All";
        match self.request::<Head>(Method::POST, &path, Some(object)).await? {
            Ok(_) => Ok(None),
            // A webhook can refuse with any code. These say only that the server is busy.
            Err(kube::Error::Api(status)) if !matches!(status.code, 429 | 503 | 504) => {
                Ok(Some(status))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Fails if the request cannot be built or takes too long, and otherwise holds its outcome.
    async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<kube::Result<T>, ApiError> {
        let content_type = match (&method, body) {
            (&Method::PATCH, Some(Value::Array(_))) => "application/json-patch+json",
            (&Method::PATCH, _) => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header(CONTENT_TYPE, content_type)
            .header(http::header::USER_AGENT, concat!("localpool/", env!("CARGO_PKG_VERSION")))
            .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())
            .map_err(|error| ApiError::Refused(error.to_string()))?;
        let response = tokio::time::timeout(REQUEST_TIMEOUT, self.0.request(request)).await;
        response.map_err(|elapsed| ApiError::Unavailable(elapsed.to_string()))
    }

    /// Reads past every cache. A name that no object can have is not sent.
    pub async fn get<T: DeserializeOwned>(
        &self,
        kind: Kind,
        key: &Key,
    ) -> Result<Option<T>, ApiError> {
        if !key.is_valid() {
            return Ok(None);
        }
        match self.send(Method::GET, &object_path(kind, key), None).await {
            Err(ApiError::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Replaces the whole of `spec` or `status`, under the target's preconditions.
    pub async fn set(&self, target: &Target, field: &str, value: &Value) -> Result<Head, ApiError> {
        let replace = |(name, value)| json!({ "op": "replace", "path": format!("/metadata/{name}"), "value": value });
        let mut patch: Vec<Value> = preconditions(target).into_iter().map(replace).collect();
        patch.push(json!({ "op": "add", "path": format!("/{field}"), "value": value }));
        let subresource = if field == "status" { "/status" } else { "" };
        let path = object_path(target.kind, &target.key) + subresource;
        self.send(Method::PATCH, &path, Some(&patch.into())).await
    }
}

/// The target's UID and resourceVersion, by their field names.
pub fn preconditions(target: &Target) -> serde_json::Map<String, Value> {
    [("uid", &target.uid), ("resourceVersion", &target.version)]
        .into_iter()
        .filter_map(|(field, value)| Some((field.to_owned(), value.clone()?.into())))
        .collect()
}

/// The kind's apiVersion, name and plural.
pub fn resource(kind: Kind) -> (&'static str, &'static str, &'static str) {
    const OURS: &str = "localpool.dev/v1alpha1";
    match kind {
        Kind::Pool => (OURS, "LocalStoragePool", "localstoragepools"),
        Kind::Config => (OURS, "NodePathConfig", "nodepathconfigs"),
        Kind::PoolNode => (OURS, "PoolNode", "poolnodes"),
        Kind::PoolVolume => (OURS, "PoolVolume", "poolvolumes"),
        Kind::Class => ("storage.k8s.io/v1", "StorageClass", "storageclasses"),
        Kind::Capacity => ("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities"),
        Kind::Claim => ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
        Kind::Pv => ("v1", "PersistentVolume", "persistentvolumes"),
        Kind::Node => ("v1", "Node", "nodes"),
        Kind::Pod => ("v1", "Pod", "pods"),
        Kind::Budget => ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
        Kind::StatefulSet => ("apps/v1", "StatefulSet", "statefulsets"),
    }
}

pub fn collection_path(api_version: &str, plural: &str, namespace: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    match namespace {
        "" => format!("/{root}/{api_version}/{plural}"),
        _ => format!(
            "/{root}/{api_version}/namespaces/{}/{plural}",
            utf8_percent_encode(namespace, ESCAPED)
        ),
    }
}

pub fn kind_path(kind: Kind, namespace: &str) -> String {
    let (api_version, _, plural) = resource(kind);
    collection_path(api_version, plural, namespace)
}

pub fn object_path(kind: Kind, key: &Key) -> String {
    format!("{}/{}", kind_path(kind, &key.namespace), utf8_percent_encode(&key.name, ESCAPED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_from_an_annotation_stays_one_path_segment() {
        let path = object_path(Kind::Node, &Key::global("../secrets?x=1"));
        assert_eq!(path, "/api/v1/nodes/%2E%2E%2Fsecrets%3Fx%3D1");
    }
}
