//! Decodes each watched object straight into its view, so that a list takes little memory and
//! one bad object stalls nothing. kube's own guard buffers each object twice, as trees.

use std::{borrow::Cow, marker::PhantomData};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, core::PartialObjectMeta};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::value::RawValue;

/// An object of the kind `K`, as a `V`.
#[derive(Clone, Debug)]
pub struct Decoded<K, V> {
    /// Only what identifies it.
    pub metadata: ObjectMeta,
    pub view: Result<V, String>,
    kind: PhantomData<K>,
}

impl<'de, K: Resource + DeserializeOwned + Into<V>, V> Deserialize<'de> for Decoded<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let identity = |full: &ObjectMeta| ObjectMeta {
            namespace: full.namespace.clone(),
            name: full.name.clone(),
            uid: full.uid.clone(),
            resource_version: full.resource_version.clone(),
            ..ObjectMeta::default()
        };
        let (metadata, view) = match serde_json::from_str::<K>(text.get()) {
            Ok(object) => (identity(object.meta()), Ok(object.into())),
            Err(error) => {
                let head = serde_json::from_str::<PartialObjectMeta>(text.get());
                (identity(&head.map_err(D::Error::custom)?.metadata), Err(error.to_string()))
            }
        };
        Ok(Self { metadata, view, kind: PhantomData })
    }
}

impl<K: Resource<DynamicType = ()>, V> Resource for Decoded<K, V> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(unit: &()) -> Cow<'_, str> {
        K::kind(unit)
    }

    fn group(unit: &()) -> Cow<'_, str> {
        K::group(unit)
    }

    fn version(unit: &()) -> Cow<'_, str> {
        K::version(unit)
    }

    fn plural(unit: &()) -> Cow<'_, str> {
        K::plural(unit)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use kube::core::WatchEvent;
    use localpool_api::LocalStoragePool;
    use localpool_plan::model::Pool;

    use super::*;

    #[test]
    fn an_object_from_a_later_release_keeps_its_name_and_breaks_no_watch() {
        for (backend, is_known) in [("Image", true), ("Tape", false)] {
            let object =
                format!(r#"{{"metadata": {{"name": "a"}}, "spec": {{"backend": "{backend}"}}}}"#);
            let line = format!(r#"{{"type": "ADDED", "object": {object}}}"#);
            let event: WatchEvent<Decoded<LocalStoragePool, Pool>> =
                serde_json::from_str(&line).unwrap();
            let WatchEvent::Added(pool) = event else { panic!("{event:?}") };
            assert_eq!((pool.metadata.name.as_deref(), pool.view.is_ok()), (Some("a"), is_known));
        }
    }
}
