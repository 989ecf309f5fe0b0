//! How any object is named, and the preconditions of a write to it.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use localpool_api::{ClaimRecord, names};
use serde_json::Value;

/// The kinds of object that the controller watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Pool,
    Config,
    PoolNode,
    PoolVolume,
    Class,
    Capacity,
    Claim,
    Pv,
    Node,
    Pod,
    Budget,
    StatefulSet,
    /// A VolumeMove.
    Move,
    PoolMove,
    /// A VolumeSnapshot.
    Snapshot,
    /// A VolumeSnapshotContent.
    Content,
    SnapshotClass,
}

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

    /// The key of a cluster-scoped object.
    pub fn global(name: impl Into<String>) -> Self {
        Self::new("", name)
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        Self::new(text(&metadata.namespace), text(&metadata.name))
    }

    pub fn of_json(object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        Self::new(text("namespace"), text("name"))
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

/// An object, and the preconditions under which it may be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub kind: Kind,
    pub key: Key,
    /// If set, another object that has taken the name does not count.
    pub uid: Option<String>,
    /// The resourceVersion. If set, the object does not count once it has changed.
    pub version: Option<String>,
}

impl Target {
    /// This object and no namesake, however it has changed.
    pub fn with_uid(kind: Kind, key: Key, uid: &str) -> Self {
        Self { uid: Some(uid.into()), ..Self::named(kind, key) }
    }

    /// Whether an object of this name meets the preconditions.
    pub fn is_met_by(&self, uid: Option<&str>, version: Option<&str>) -> bool {
        (self.uid.is_none() || self.uid.as_deref() == uid)
            && (self.version.is_none() || self.version.as_deref() == version)
    }

    /// Whatever has this name.
    pub fn named(kind: Kind, key: Key) -> Self {
        Self { kind, key, uid: None, version: None }
    }
}

/// What a view keeps of an object's metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta {
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
    /// The resourceVersion. It is not kept for kinds that change often in ways that no decision
    /// reads, so that such a change wakes no work.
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

    /// A target that is met by this object, however it has changed since.
    pub fn target(&self) -> Target {
        Target::with_uid(self.kind, self.key.clone(), &self.uid)
    }

    /// A target that is met only while this object is exactly as it was seen.
    pub fn unchanged(&self) -> Target {
        Target { version: self.version.clone(), ..self.target() }
    }
}

/// A finalizer that could hold up the object's deletion for ever. Kubernetes' own do not.
pub fn foreign_finalizer(metadata: &ObjectMeta) -> Option<&str> {
    const OF_KUBERNETES: [&str; 2] =
        ["kubernetes.io/pvc-protection", "batch.kubernetes.io/job-tracking"];
    let mut finalizers = metadata.finalizers.iter().flatten().map(String::as_str);
    finalizers.find(|finalizer| !OF_KUBERNETES.contains(finalizer))
}
