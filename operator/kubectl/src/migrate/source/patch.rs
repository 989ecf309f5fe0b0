//! Applies one kustomize patch, whether or not the input has the object that it is for.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::{
    error::{Result, SourceError},
    fields::is_set,
    manifest::{
        CONFIG_MAP, DEFAULT_CLASS_NAME, DEFAULT_CONFIG_MAP_NAME, Object, Origin, STORAGE_CLASS,
    },
    releases,
};

pub fn is_json_patch(document: &Value) -> bool {
    document[0]["op"].is_string()
}

pub fn is_imported_kind(kind: &str) -> bool {
    let mut kinds = [CONFIG_MAP, STORAGE_CLASS].into_iter().chain(releases::KINDS);
    kinds.any(|known| known.eq_ignore_ascii_case(kind))
}

/// `patch` is a strategic merge patch or a JSON patch. `target` is its selector, or null.
pub fn apply(patch: &Value, target: &Value, objects: &mut Vec<Object>) -> Result<()> {
    let kind = target["kind"].as_str().or(patch["kind"].as_str()).or(kind_by_fields(patch));
    let Some(kind) = kind.filter(|kind| is_imported_kind(kind)) else { return Ok(()) };
    // A target overrules the name in the patch.
    let name = if target.is_null() { &patch["metadata"]["name"] } else { &target["name"] };
    let name = name.as_str();
    let is_pattern = name.is_some_and(|name| name.contains(|it| "*+?|[(^$\\".contains(it)));
    if is_pattern || is_set(&target["labelSelector"]) || is_set(&target["annotationSelector"]) {
        return Err(SourceError::Unreadable(format!("the patch target {target}")));
    }
    let is_target = |it: &Object| it.is(kind) && name.is_none_or(|name| name == it.name());
    if patch["$patch"] == "delete" {
        objects.retain(|object| !is_target(object));
        return Ok(());
    }
    if !objects.iter().any(is_target) {
        objects.push(unseen_object(kind, name));
    }
    for object in objects.iter_mut().filter(|object| is_target(object)) {
        match patch {
            Value::Array(operations) => apply_operations(operations, object)?,
            Value::Object(_) => merge(patch, object)?,
            _ => return Err(SourceError::Shape("each patch".into(), "an object or a list")),
        }
    }
    Ok(())
}

/// The kind that a patch is for, going by the fields that it sets.
fn kind_by_fields(patch: &Value) -> Option<&'static str> {
    let sets = |field: &str| {
        let mut paths = patch.as_array().into_iter().flatten().filter_map(|it| it["path"].as_str());
        !patch[field].is_null() || paths.any(|path| path.split('/').nth(1) == Some(field))
    };
    match (sets("data"), sets("reclaimPolicy")) {
        (_, true) => Some(STORAGE_CLASS),
        (true, false) => Some(CONFIG_MAP),
        (false, false) => None,
    }
}

fn unseen_object(kind: &str, name: Option<&str>) -> Object {
    let is_class = kind.eq_ignore_ascii_case(STORAGE_CLASS);
    let name = name.unwrap_or(if is_class { DEFAULT_CLASS_NAME } else { DEFAULT_CONFIG_MAP_NAME });
    let mut value =
        json!({"kind": kind, "metadata": {"name": name, "annotations": {}, "labels": {}}});
    value[if is_class { "parameters" } else { "data" }] = json!({});
    Object { value, origin: Origin::Patch }
}

/// The imported kinds have no list that is merged by key, so a plain merge patch does the same.
fn merge(patch: &Value, object: &mut Object) -> Result<()> {
    let name = object.name().to_owned();
    if patch.to_string().contains("\"$patch\":") {
        return Err(SourceError::Unreadable(format!("$patch in the patch for {name}")));
    }
    json_patch::merge(&mut object.value, patch);
    json_patch::merge(&mut object.value, &json!({"metadata": {"name": name}}));
    Ok(())
}

fn apply_operations(operations: &[Value], object: &mut Object) -> Result<()> {
    for written in operations {
        let what = format!("the patch for {} of {}", written["path"], object.name());
        let operation: PatchOperation = serde_json::from_value(written.clone())
            .map_err(|error| SourceError::Unreadable(format!("{what} ({error})")))?;
        let Err(error) = json_patch::patch(&mut object.value, std::slice::from_ref(&operation))
        else {
            continue;
        };
        // The real object may have a field that the one made here lacks.
        let is_applied = match operation {
            _ if object.origin == Origin::Whole => false,
            PatchOperation::Remove(_) | PatchOperation::Test(_) => true,
            PatchOperation::Replace(json_patch::ReplaceOperation { path, value }) => {
                let add = PatchOperation::Add(json_patch::AddOperation { path, value });
                json_patch::patch(&mut object.value, &[add]).is_ok()
            }
            _ => false,
        };
        if !is_applied {
            return Err(SourceError::Unreadable(format!("{what} ({error})")));
        }
    }
    Ok(())
}
