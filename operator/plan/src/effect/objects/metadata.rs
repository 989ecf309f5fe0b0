//! Parts of an object's metadata.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::model::Meta;

pub(super) fn string_map<V: Into<String>>(
    entries: impl IntoIterator<Item = (&'static str, V)>,
) -> Option<std::collections::BTreeMap<String, String>> {
    Some(entries.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect())
}

pub(super) fn named(name: impl Into<String>) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

pub(super) fn owned_by(api_version: &str, kind: &str, owner: &Meta) -> Option<Vec<OwnerReference>> {
    Some(vec![OwnerReference {
        api_version: api_version.into(),
        kind: kind.into(),
        name: owner.name().into(),
        uid: owner.uid.clone(),
        ..OwnerReference::default()
    }])
}
