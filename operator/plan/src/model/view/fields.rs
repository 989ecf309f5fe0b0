//! Reading the fields that several kinds have.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use localpool_api::Bytes;
use serde::de::{DeserializeOwned, value};

/// Parses a quantity. The API server has validated it, so only an absent one reads as zero.
pub(super) fn quantity_bytes(quantity: Option<&Quantity>) -> Bytes {
    quantity.and_then(|quantity| quantity.0.parse().ok()).unwrap_or_default()
}

/// The `storage` entry of a list of resources.
pub(super) fn storage_bytes(resources: Option<&BTreeMap<String, Quantity>>) -> Bytes {
    quantity_bytes(resources.and_then(|resources| resources.get("storage")))
}

/// The variant of one of our enums that a label or annotation names.
pub(super) fn variant<T: DeserializeOwned>(name: Option<impl AsRef<str>>) -> Option<T> {
    T::deserialize(value::StrDeserializer::<value::Error>::new(name?.as_ref())).ok()
}
