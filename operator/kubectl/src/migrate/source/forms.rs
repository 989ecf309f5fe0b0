//! Tells the forms of input apart, and turns each into a ConfigMap and StorageClasses.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    chart, config,
    error::Result,
    fields::Fields,
    kustomize,
    manifest::{CONFIG_KEY, CONFIG_MAP, Manifest, Object},
    patch, releases, values,
};

/// `directory` holds the input, and the files that a kustomization names.
pub fn manifest(documents: Vec<Value>, directory: Option<&Path>) -> Result<Manifest> {
    let mut manifest = Manifest::default();
    let mut json_patches = Vec::new();
    let has_several = documents.len() > 1;
    for document in documents {
        let object = Object::written(document);
        if patch::is_json_patch(&object.value) {
            json_patches.push(object.value);
        } else if let Some(kustomization) = kustomize::find(&object) {
            kustomize::build(kustomization, directory, &mut manifest)?;
        } else if !object.kind().is_empty() {
            manifest.objects.push(object);
        } else if config::is_config(&object.value) && !values::has_chart_keys(&object.value) {
            let map = json!({"kind": CONFIG_MAP, "data": {CONFIG_KEY: object.value.to_string()}});
            manifest.objects.push(Object::written(map));
        } else if let Some(values) = values::find(&object.value)? {
            chart::render(values, &mut manifest)?;
        } else if values::has_class_or_scripts(&object.value) {
            chart::render(&object.value, &mut manifest)?;
        } else if has_several && object.value.is_object() {
            // A stray `---` can cut a key off from its class.
            let what = "a document without a kind";
            Fields::of(&object.value, what)?.refuse_keeping_keys(what)?;
        }
    }
    for operations in &json_patches {
        patch::apply(operations, &Value::Null, &mut manifest.objects)?;
    }
    releases::render(&mut manifest)?;
    Ok(manifest)
}
