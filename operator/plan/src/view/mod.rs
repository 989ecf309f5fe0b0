//! Slim projections of the watched objects: only what some decision reads.

mod claim;
mod node;
mod own;
mod pairs;
mod pod;
mod storage;
mod workload;

use std::{collections::BTreeMap, fmt};

pub use claim::{Binding, Claim, Restart, Source};
use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta};
use localpool_api::{Bytes, ClaimRecord, names};
pub use node::Node;
pub use own::{Config, Own, Pool, Site, Volume};
pub use pairs::Pairs;
pub use pod::{Owner, Pod, Resources, claims_of};
use serde::de::{DeserializeOwned, value};
pub use storage::{Capacity, Class, Pv, PvPhase};
pub use workload::{Budget, StatefulSet};

use crate::{Kind, Target};

/// An object's namespace, which is empty for cluster-scoped kinds, and name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn global(name: impl Into<String>) -> Self {
        Self::new("", name)
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        Self::new(text(&metadata.namespace), text(&metadata.name))
    }

    pub fn of_claim(claim: &ClaimRecord) -> Self {
        Self::new(&claim.namespace, &claim.name)
    }

    /// Stands for the key where a long list of them has to be short.
    pub fn digest(&self) -> String {
        names::digest(&self.to_string())
    }

    /// Whether a node, volume, claim or pod could have this key. Users write names into annotations
    /// and specs, and the API server would read `a/b` in a request's path as a subresource of `a`.
    pub fn is_valid(&self) -> bool {
        is_dns_subdomain(&self.name)
            && (self.namespace.is_empty() || is_dns_subdomain(&self.namespace))
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(&self.namespace, name)
    }
}

fn is_dns_subdomain(name: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_alphanumeric)
            && label.ends_with(is_alphanumeric)
            && label.chars().all(|c| is_alphanumeric(c) || c == '-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta {
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
    /// Not kept for kinds that change often in ways that no decision reads.
    pub version: Option<String>,
    pub terminating: bool,
}

impl Meta {
    pub fn of(kind: Kind, metadata: &ObjectMeta) -> Self {
        let versioned = !matches!(kind, Kind::Pod | Kind::Node | Kind::Budget | Kind::StatefulSet);
        Self {
            kind,
            key: Key::of(metadata),
            uid: metadata.uid.clone().unwrap_or_default(),
            version: metadata.resource_version.clone().filter(|_| versioned),
            terminating: metadata.deletion_timestamp.is_some(),
        }
    }

    pub fn name(&self) -> &str {
        &self.key.name
    }

    /// This object, however it has changed.
    pub fn target(&self) -> Target {
        Target { uid: Some(self.uid.clone()), ..Target::named(self.kind, self.key.clone()) }
    }

    /// This object, exactly as it was seen.
    pub fn unchanged(&self) -> Target {
        Target { version: self.version.clone(), ..self.target() }
    }
}

/// A projection of any watched kind. Each converts from its API type.
#[derive(Clone, Debug)]
pub enum Object {
    Pool(Box<Pool>),
    Config(Box<Config>),
    Site(Box<Site>),
    Volume(Box<Volume>),
    Class(Box<Class>),
    Capacity(Box<Capacity>),
    Claim(Box<Claim>),
    Pv(Box<Pv>),
    Node(Box<Node>),
    Pod(Box<Pod>),
    Budget(Box<Budget>),
    StatefulSet(Box<StatefulSet>),
}

macro_rules! projections {
    ($($variant:ident from $source:ty),+ $(,)?) => {$(
        impl From<$source> for Object {
            fn from(source: $source) -> Self {
                Self::$variant(Box::new(source.into()))
            }
        }
    )+};
}

projections! {
    Pool from localpool_api::LocalStoragePool,
    Config from localpool_api::NodePathConfig,
    Site from localpool_api::PoolNode,
    Volume from localpool_api::PoolVolume,
    Class from k8s_openapi::api::storage::v1::StorageClass,
    Capacity from k8s_openapi::api::storage::v1::CSIStorageCapacity,
    Claim from k8s_openapi::api::core::v1::PersistentVolumeClaim,
    Pv from k8s_openapi::api::core::v1::PersistentVolume,
    Node from k8s_openapi::api::core::v1::Node,
    Pod from k8s_openapi::api::core::v1::Pod,
    Budget from k8s_openapi::api::policy::v1::PodDisruptionBudget,
    StatefulSet from k8s_openapi::api::apps::v1::StatefulSet,
}

/// The API server has validated the quantity; only an absent one reads as zero.
fn bytes(quantity: Option<&Quantity>) -> Bytes {
    quantity.and_then(|quantity| quantity.0.parse().ok()).unwrap_or_default()
}

fn storage(resources: Option<&BTreeMap<String, Quantity>>) -> Bytes {
    bytes(resources.and_then(|resources| resources.get("storage")))
}

/// The variant of one of our enums that a label or annotation names.
pub(crate) fn variant<T: DeserializeOwned>(name: Option<impl AsRef<str>>) -> Option<T> {
    T::deserialize(value::StrDeserializer::<value::Error>::new(name?.as_ref())).ok()
}
