//! StorageClasses.

use std::collections::BTreeMap;

use k8s_openapi::api::storage::v1::StorageClass;
use localpool_api::names;

use crate::model::{
    object::{Kind, Meta},
    paths::normal_path,
};

/// Classes are few, and ours are compared field by field, so they are kept whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    pub meta: Meta,
    pub object: StorageClass,
}

impl Class {
    pub fn is_ours(&self) -> bool {
        self.object.provisioner == names::DRIVER
    }

    /// The pool that its claims come from.
    pub fn pool(&self) -> Option<&str> {
        self.parameter(names::POOL_PARAMETER).filter(|_| self.is_ours())
    }

    /// The one path of the pool that its volumes go to.
    pub fn node_path(&self) -> Option<&str> {
        self.parameter(names::NODE_PATH_PARAMETER).map(normal_path)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.object.parameters.as_ref()?.get(name).map(String::as_str)
    }

    /// Whether the controller made it for the pool of the same name.
    pub fn is_pools_own(&self) -> bool {
        let owners = self.object.metadata.owner_references.as_deref().unwrap_or_default();
        self.is_ours()
            && owners.iter().any(|o| o.kind == "LocalStoragePool" && o.name == self.meta.name())
    }

    pub fn is_default(&self) -> bool {
        self.annotations().get(names::DEFAULT_CLASS).is_some_and(|value| value == "true")
    }

    /// Whether its mount options are its pool's, and not ones that somebody has added.
    pub fn has_options_from_pool(&self) -> bool {
        self.annotations().contains_key(names::MOUNT_OPTIONS_FROM_POOL)
    }

    pub fn mount_options(&self) -> &[String] {
        self.object.mount_options.as_deref().unwrap_or_default()
    }

    pub fn annotations(&self) -> &BTreeMap<String, String> {
        const NONE: &BTreeMap<String, String> = &BTreeMap::new();
        self.object.metadata.annotations.as_ref().unwrap_or(NONE)
    }
}

impl From<StorageClass> for Class {
    fn from(mut object: StorageClass) -> Self {
        object.metadata.managed_fields = None;
        Self { meta: Meta::of(Kind::Class, &object.metadata), object }
    }
}
