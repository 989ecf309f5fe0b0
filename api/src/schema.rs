//! The CustomResourceDefinitions, and schema pieces that several types share.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;
use schemars::{Schema, json_schema};

use crate::{LocalStoragePool, NodePathConfig, PoolMove, PoolNode, PoolVolume, VolumeMove};

/// All the definitions, as `crds/` holds them.
pub fn crds() -> Vec<CustomResourceDefinition> {
    // Only programs write these, and advice on each entry of a long list exceeds CEL's cost budget.
    let internal = |crd| edited(crd, |schema| schema.x_kubernetes_validations = None);
    let all = [
        LocalStoragePool::crd(),
        NodePathConfig::crd(),
        internal(PoolNode::crd()),
        internal(PoolVolume::crd()),
        VolumeMove::crd(),
        internal(PoolMove::crd()),
    ];
    all.into_iter().map(|crd| edited(crd, tighten)).collect()
}

fn edited(
    mut crd: CustomResourceDefinition,
    edit: fn(&mut JSONSchemaProps),
) -> CustomResourceDefinition {
    fn visit(schema: &mut JSONSchemaProps, edit: fn(&mut JSONSchemaProps)) {
        edit(schema);
        schema.properties.iter_mut().flatten().for_each(|(_, field)| visit(field, edit));
        if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
            visit(item, edit);
        }
    }
    let versions = crd.spec.versions.iter_mut();
    let schemas = versions.filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut());
    schemas.for_each(|schema| visit(schema, edit));
    crd
}

/// Makes the API server treat a key without a value (`trashRetention:`) as absent, and drops the
/// integer format that it warns about.
fn tighten(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    schema.format.take_if(|format| format == "uint32");
}

/// A string that YAML authors tend to write as a number.
///
/// A wrong type stops validation before CEL runs, so the schema admits integers and `rule` turns
/// them down with `advice`.
pub(crate) fn text_with_advice(pattern: &str, rule: &str, advice: &str) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "pattern": pattern,
        "x-kubernetes-validations": [{ "rule": rule, "message": advice }],
    })
}

/// Lets clients merge conditions by their type.
pub(crate) fn keyed_by_type(schema: &mut Schema) {
    schema.insert("x-kubernetes-list-type".into(), "map".into());
    schema.insert("x-kubernetes-list-map-keys".into(), serde_json::json!(["type"]));
}

/// Makes an object without status read as not yet observed, where kstatus would call it healthy.
pub(crate) fn unobserved_by_default(schema: &mut Schema) {
    schema.insert("default".into(), serde_json::json!({ "observedGeneration": -1 }));
}

/// Shows unit variants as they are spelled in resources.
macro_rules! display_as_serialized {
    ($($name:ty),+) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )+};
}
pub(crate) use display_as_serialized;
