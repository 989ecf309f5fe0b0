//! The cluster's API as blocking calls on JSON, so that a test reads like the YAML it stands for.

use std::sync::LazyLock;

use kube::config::{KubeConfigOptions, Kubeconfig};
use localpool_sandbox::Sandbox;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::from_env().unwrap());
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
pub static CLIENT: LazyLock<kube::Client> = LazyLock::new(|| {
    let file = Kubeconfig::read_from(SANDBOX.kubeconfig()).expect("run `cargo sandbox up` first");
    RUNTIME.block_on(async {
        let options = KubeConfigOptions::default();
        let mut config = kube::Config::from_custom_kubeconfig(file, &options).await.unwrap();
        config.proxy_url = None;
        kube::Client::try_from(config).unwrap()
    })
});

/// A kind of Kubernetes object, with what is needed to build its URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

macro_rules! kinds {
    ($($constant:ident: $version:literal $name:literal $plural:literal $namespaced:literal,)*) => {
        $(pub const $constant: Kind =
            Kind { api_version: $version, name: $name, plural: $plural, namespaced: $namespaced };)*
        const KINDS: &[Kind] = &[$($constant),*];
    };
}

kinds! {
    ACCOUNT: "v1" "ServiceAccount" "serviceaccounts" true,
    BUDGET: "policy/v1" "PodDisruptionBudget" "poddisruptionbudgets" true,
    CAPACITY: "storage.k8s.io/v1" "CSIStorageCapacity" "csistoragecapacities" true,
    CLAIM: "v1" "PersistentVolumeClaim" "persistentvolumeclaims" true,
    CLASS: "storage.k8s.io/v1" "StorageClass" "storageclasses" false,
    CONFIG: "localpool.dev/v1alpha1" "NodePathConfig" "nodepathconfigs" false,
    CONFIG_MAP: "v1" "ConfigMap" "configmaps" true,
    CONTENT: "snapshot.storage.k8s.io/v1" "VolumeSnapshotContent" "volumesnapshotcontents" false,
    CRD: "apiextensions.k8s.io/v1" "CustomResourceDefinition" "customresourcedefinitions" false,
    CSI_NODE: "storage.k8s.io/v1" "CSINode" "csinodes" false,
    DAEMON_SET: "apps/v1" "DaemonSet" "daemonsets" true,
    DEPLOYMENT: "apps/v1" "Deployment" "deployments" true,
    EVENT: "v1" "Event" "events" true,
    JOB: "batch/v1" "Job" "jobs" true,
    LEASE: "coordination.k8s.io/v1" "Lease" "leases" true,
    LIMIT_RANGE: "v1" "LimitRange" "limitranges" true,
    NAMESPACE: "v1" "Namespace" "namespaces" false,
    NODE: "v1" "Node" "nodes" false,
    POD: "v1" "Pod" "pods" true,
    POOL: "localpool.dev/v1alpha1" "LocalStoragePool" "localstoragepools" false,
    POOL_MOVE: "localpool.dev/v1alpha1" "PoolMove" "poolmoves" false,
    POOL_NODE: "localpool.dev/v1alpha1" "PoolNode" "poolnodes" false,
    POOL_VOLUME: "localpool.dev/v1alpha1" "PoolVolume" "poolvolumes" false,
    PV: "v1" "PersistentVolume" "persistentvolumes" false,
    QUOTA: "v1" "ResourceQuota" "resourcequotas" true,
    SNAPSHOT: "snapshot.storage.k8s.io/v1" "VolumeSnapshot" "volumesnapshots" true,
    SNAPSHOT_CLASS: "snapshot.storage.k8s.io/v1" "VolumeSnapshotClass" "volumesnapshotclasses" false,
    STATEFUL_SET: "apps/v1" "StatefulSet" "statefulsets" true,
    VOLUME_MOVE: "localpool.dev/v1alpha1" "VolumeMove" "volumemoves" true,
}

impl Kind {
    pub fn of(object: &Value) -> Self {
        *KINDS.iter().find(|kind| object["kind"] == kind.name).expect("a kind in the table")
    }

    /// Returns the objects of this kind in one namespace, or in all if `namespace` is empty.
    pub fn within(self, namespace: &str) -> Collection {
        let root = if self.api_version == "v1" { "api" } else { "apis" };
        let scope = match namespace {
            _ if !self.namespaced || namespace.is_empty() => String::new(),
            name => format!("/namespaces/{name}"),
        };
        Collection(format!("/{root}/{}{scope}/{}", self.api_version, self.plural))
    }

    pub fn all(self) -> Collection {
        self.within("")
    }
}

/// The URL of the objects of one kind.
#[derive(Debug, Clone)]
pub struct Collection(pub String);

impl Collection {
    /// Gets an object. Returns `null` if it does not exist or the request fails, as it does while
    /// the API server is down.
    pub fn get(&self, name: &str) -> Value {
        call("GET", &format!("{}/{name}", self.0), JSON, &Value::Null).unwrap_or_default()
    }

    pub fn list(&self) -> Vec<Value> {
        self.select("")
    }

    pub fn select(&self, labels: &str) -> Vec<Value> {
        let url = format!("{}?labelSelector={labels}", self.0);
        items(&call("GET", &url, JSON, &Value::Null).unwrap()["items"]).to_vec()
    }

    pub fn try_apply(&self, object: &Value) -> ApiResult {
        let query = "fieldManager=test&force=true&fieldValidation=Strict";
        let url = format!("{}/{}?{query}", self.0, name_of(object));
        call("PATCH", &url, "application/apply-patch+yaml", object)
    }

    pub fn apply(&self, object: &Value) -> Value {
        self.try_apply(object).unwrap_or_else(|error| panic!("{error}\n{object:#}"))
    }

    /// Sends a merge patch. `name` may end in a subresource, as in `node1/status`.
    pub fn try_patch(&self, name: &str, patch: Value) -> ApiResult {
        call("PATCH", &format!("{}/{name}", self.0), "application/merge-patch+json", &patch)
    }

    pub fn patch(&self, name: &str, patch: Value) -> Value {
        self.try_patch(name, patch).unwrap()
    }

    pub fn try_delete(&self, name: &str) -> ApiResult {
        call("DELETE", &format!("{}/{name}", self.0), JSON, &json!({}))
    }

    pub fn delete(&self, name: &str) {
        self.try_delete(name).unwrap();
    }

    /// Deletes without a grace period.
    pub fn kill(&self, name: &str) -> ApiResult {
        call("DELETE", &format!("{}/{name}", self.0), JSON, &json!({"gracePeriodSeconds": 0}))
    }

    pub fn delete_all(&self) {
        call("DELETE", &self.0, JSON, &json!({"propagationPolicy": "Background"})).unwrap();
    }
}

pub const JSON: &str = "application/json";
/// The API server's response, or its error message.
pub type ApiResult = Result<Value, String>;

pub fn call(method: &str, url: &str, content_type: &str, body: &Value) -> ApiResult {
    let client = &*CLIENT;
    RUNTIME.block_on(client.request(request(method, url, content_type, body))).map_err(|error| {
        match error {
            kube::Error::Api(status) => status.message,
            other => other.to_string(),
        }
    })
}

pub fn request(
    method: &str,
    url: &str,
    content_type: &str,
    body: &Value,
) -> http::Request<Vec<u8>> {
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = http::Request::builder().method(method).uri(url);
    request.header("content-type", content_type).body(body).unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn uid_of(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn annotation<'a>(object: &'a Value, name: &str) -> &'a str {
    text(&object["metadata"]["annotations"][name])
}

/// The condition of this type, or `null`.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let conditions = items(&object["status"]["conditions"]);
    conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// Whether the object's condition of type `kind` is `True`.
pub fn is(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}
