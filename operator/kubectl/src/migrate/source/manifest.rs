//! The Kubernetes objects that every form of input comes down to.

use serde_json::Value;

pub const CONFIG_MAP: &str = "ConfigMap";
pub const STORAGE_CLASS: &str = "StorageClass";
pub const CONFIG_KEY: &str = "config.json";
pub const DEFAULT_CLASS_NAME: &str = "local-path";
pub const DEFAULT_CONFIG_MAP_NAME: &str = "local-path-config";

#[derive(Default)]
pub struct Manifest {
    pub objects: Vec<Object>,
    /// What was assumed or left out on the way from the input to the objects.
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub struct Object {
    pub value: Value,
    pub origin: Origin,
}

/// Says what a missing field means.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Written out in full: a missing field has Kubernetes' default.
    Whole,
    /// Made from Helm values: another values file may set a missing field.
    Chart,
    /// A patch for an object that is not in the input: a missing field is unknown.
    Patch,
}

impl Object {
    /// An object as it stands in a file. A class without a provisioner can only be a patch.
    pub fn written(value: Value) -> Self {
        let mut object = Self { value, origin: Origin::Whole };
        if object.is(STORAGE_CLASS) && object.value["provisioner"].is_null() {
            object.origin = Origin::Patch;
        }
        object
    }

    /// The fields tell where `kind` is missing, as in the API server's lists, or misspelt.
    pub fn kind(&self) -> &str {
        if self.value["provisioner"].is_string() && self.value["metadata"].is_object() {
            STORAGE_CLASS
        } else if !self.value["data"][CONFIG_KEY].is_null() {
            CONFIG_MAP
        } else {
            self.value["kind"].as_str().unwrap_or_default()
        }
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind().eq_ignore_ascii_case(kind)
    }

    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Files often leave the namespace to kustomize or kubectl, so a missing one matches any.
    pub fn may_share_namespace(&self, other: &Self) -> bool {
        match (&self.value["metadata"]["namespace"], &other.value["metadata"]["namespace"]) {
            (Value::String(own), Value::String(others)) => own == others,
            _ => true,
        }
    }
}
