//! Finds the chart's values in a document, and layers values as Helm does.

use serde_json::{Value, json};

use super::{
    config, documents,
    error::{Result, SourceError},
    fields::letters,
};

/// Keys that the chart's values have and a config.json has not.
const CHART_KEYS: [&str; 12] = [
    "storageclass",
    "configmap",
    "setup",
    "teardown",
    "image",
    "helperimage",
    "helperpod",
    "replicacount",
    "resources",
    "nodeselector",
    "tolerations",
    "extraargs",
];

/// Helm refuses a `--set` name with more parts.
const NESTING_LIMIT: usize = 30;

pub fn names_local_path(name: &str) -> bool {
    letters(name).contains("localpath")
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn has_chart_keys(document: &Value) -> bool {
    let has_any =
        |value| entries(value).any(|(key, _)| CHART_KEYS.contains(&letters(key).as_str()));
    let mut classes = entries(document)
        .filter(|(key, _)| key.eq_ignore_ascii_case("storageClassConfigs"))
        .flat_map(|(_, classes)| entries(classes));
    has_any(document) || classes.any(|(_, class)| has_any(class))
}

/// Whether these can be the chart's values although they leave the paths at their default.
pub fn has_class_or_scripts(document: &Value) -> bool {
    let scripts = &document["configmap"];
    document["storageClass"].is_object()
        || scripts["setup"].is_string()
        || scripts["teardown"].is_string()
}

/// The chart's values: the document itself, or what it has under an umbrella chart's key.
pub fn find(document: &Value) -> Result<Option<&Value>> {
    match candidates(document).as_slice() {
        [] => Ok(None),
        [one] => Ok(Some(one)),
        several => Err(SourceError::Several(several.len())),
    }
}

fn candidates(value: &Value) -> Vec<&Value> {
    if config::is_config(value) {
        return vec![value];
    }
    let mut found = Vec::new();
    for (key, inner) in entries(value) {
        let deeper = candidates(inner);
        if deeper.is_empty() && names_local_path(key) && has_chart_keys(inner) {
            found.push(inner);
        }
        found.extend(deeper);
    }
    found
}

/// Lays `layer` over `values`.
pub fn merge(values: &mut Value, layer: &Value, what: &str) -> Result<()> {
    match layer {
        Value::Null => Ok(()),
        Value::Object(_) => {
            json_patch::merge(values, layer);
            Ok(())
        }
        _ => Err(SourceError::Shape(what.into(), "an object")),
    }
}

/// Lays the values that `text` holds over `values`.
pub fn merge_text(values: &mut Value, text: &str, what: &str) -> Result<()> {
    documents::parse_part(text, what)?.iter().try_for_each(|layer| merge(values, layer, what))
}

/// Does what `helm --set name=value` does, for a name like `a.b[0].c\.d`.
pub fn set(values: &mut Value, name: &str, value: &Value) -> Result<()> {
    let unreadable = || SourceError::Unreadable(format!("the Helm parameter {name}"));
    let escaped = name.replace("\\.", "\0");
    let parts: Vec<&str> = escaped.split(['.', '[']).collect();
    if parts.len() > NESTING_LIMIT {
        return Err(unreadable());
    }
    let mut place = values;
    for part in parts {
        place = match part.strip_suffix(']') {
            Some(index) => item(place, index),
            None => field(place, part.replace('\0', ".")),
        }
        .ok_or_else(unreadable)?;
    }
    *place = match value.as_str() {
        Some("true") => json!(true),
        Some("false") => json!(false),
        Some("null") => Value::Null,
        _ => value.clone(),
    };
    Ok(())
}

fn field(object: &mut Value, key: String) -> Option<&mut Value> {
    if object.is_null() {
        *object = json!({});
    }
    Some(object.as_object_mut()?.entry(key).or_insert(Value::Null))
}

fn item<'a>(list: &'a mut Value, index: &str) -> Option<&'a mut Value> {
    if list.is_null() {
        *list = json!([]);
    }
    let (list, index) = (list.as_array_mut()?, usize::from(index.parse::<u8>().ok()?));
    list.resize(list.len().max(index + 1), Value::Null);
    list.get_mut(index)
}
