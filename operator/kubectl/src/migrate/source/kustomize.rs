//! Builds as much of a kustomization as says where data goes and whether it is kept.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    chart,
    documents::{parse_part, read_beside},
    error::{Result, SourceError},
    fields::{is_set, list},
    manifest::{CONFIG_KEY, CONFIG_MAP, Manifest, Object},
    patch, values,
};

const PATCH_LISTS: [&str; 3] = ["patchesStrategicMerge", "patches", "patchesJson6902"];

/// These can change any object, or a class's name, in ways that only kustomize works out.
const UNSUPPORTED: [&str; 6] =
    ["components", "replacements", "transformers", "generators", "namePrefix", "nameSuffix"];

/// The keys of local-path-provisioner's ConfigMap that are imported.
const DATA_KEYS: [&str; 3] = [CONFIG_KEY, "setup", "teardown"];

/// A kustomization.yaml, or the part of a Flux or Argo CD object that has the same fields.
pub fn find(object: &Object) -> Option<&Value> {
    let (document, spec) = (&object.value, &object.value["spec"]);
    let mut lists = PATCH_LISTS.iter().chain(&["resources", "configMapGenerator", "helmCharts"]);
    let embedded = match object.kind() {
        "Kustomization" if spec.is_object() => spec,
        "Application" => &spec["source"]["kustomize"],
        "Kustomization" | "Component" => return Some(document),
        "" if lists.any(|key| document[key].is_array()) => return Some(document),
        _ => return None,
    };
    let patches = PATCH_LISTS.map(|key| embedded[key].to_string()).concat();
    let is_about_storage = |word: &&str| patches.contains(word);
    let words = [CONFIG_KEY, "nodePathMap", "teardown", "reclaimPolicy"];
    words.iter().any(is_about_storage).then_some(embedded)
}

/// Files in `directory` are read. Bases are not, so a patch for one gives a partial object.
pub fn build(
    kustomization: &Value,
    directory: Option<&Path>,
    manifest: &mut Manifest,
) -> Result<()> {
    if let Some(key) = UNSUPPORTED.iter().find(|key| is_set(&kustomization[key])) {
        return Err(SourceError::Unreadable(format!("{key} in the kustomization")));
    }
    for name in list(&kustomization["resources"], "resources")?.iter().filter_map(Value::as_str) {
        if let Some(text) = read_beside(directory, name)? {
            let documents = parse_part(&text, &format!("the file {name}"))?;
            manifest.objects.extend(documents.into_iter().map(Object::written));
        }
    }
    for entry in list(&kustomization["helmCharts"], "helmCharts")? {
        render_chart(entry, directory, manifest)?;
    }
    for generator in list(&kustomization["configMapGenerator"], "configMapGenerator")? {
        patch::apply(&generate(generator, directory)?, &Value::Null, &mut manifest.objects)?;
    }
    apply_patches(kustomization, directory, &mut manifest.objects)
}

pub fn apply_patches(
    kustomization: &Value,
    directory: Option<&Path>,
    objects: &mut Vec<Object>,
) -> Result<()> {
    for key in PATCH_LISTS {
        for entry in list(&kustomization[key], key)? {
            let target = &entry["target"];
            if target["kind"].as_str().is_some_and(|kind| !patch::is_imported_kind(kind)) {
                continue;
            }
            for document in patch_documents(entry, directory)? {
                patch::apply(&document, target, objects)?;
            }
        }
    }
    Ok(())
}

fn patch_documents(entry: &Value, directory: Option<&Path>) -> Result<Vec<Value>> {
    let from_file = |name: &str| {
        let what = format!("the patch file {name}");
        match read_beside(directory, name)? {
            Some(text) => parse_part(&text, &what),
            None => Err(SourceError::Unreadable(what)),
        }
    };
    match (entry, &entry["patch"], &entry["path"]) {
        (Value::String(text), ..) if text.contains(':') => parse_part(text, "an inline patch"),
        (_, Value::String(text), _) => parse_part(text, "an inline patch"),
        (Value::String(name), ..) | (_, _, Value::String(name)) => from_file(name),
        // Flux's older fields hold a patch as YAML, not as text.
        (_, operations @ Value::Array(_), _) => Ok(vec![operations.clone()]),
        _ if entry["kind"].is_string() => Ok(vec![entry.clone()]),
        _ => Err(SourceError::Shape("each patch".into(), "given by patch or by path")),
    }
}

/// The ConfigMap that an entry of `configMapGenerator` stands for.
fn generate(generator: &Value, directory: Option<&Path>) -> Result<Value> {
    let name = generator["name"].as_str().unwrap_or_default();
    if is_set(&generator["envs"]) && values::names_local_path(name) {
        return Err(SourceError::Unreadable(format!("envs of the generator {name}")));
    }
    let mut data = json!({});
    for literal in list(&generator["literals"], "literals")? {
        let pair = literal.as_str().and_then(|literal| literal.split_once('='));
        let (key, value) =
            pair.ok_or_else(|| SourceError::Shape("each literal".into(), "KEY=VALUE"))?;
        data[key] = json!(unquoted(value));
    }
    for file in list(&generator["files"], "files")?.iter().filter_map(Value::as_str) {
        let base_name = file.rsplit('/').next().unwrap_or(file);
        let (key, path) = file.split_once('=').unwrap_or((base_name, file));
        match read_beside(directory, path)? {
            Some(text) => data[key] = json!(text),
            None if DATA_KEYS.contains(&key) => {
                return Err(SourceError::Unreadable(format!("the file {path}")));
            }
            None => {}
        }
    }
    Ok(json!({"kind": CONFIG_MAP, "metadata": {"name": name}, "data": data}))
}

/// kustomize drops one pair of quotes around a literal's value.
fn unquoted(value: &str) -> &str {
    let within = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or(within('\'')).unwrap_or(value)
}

fn render_chart(entry: &Value, directory: Option<&Path>, manifest: &mut Manifest) -> Result<()> {
    let name = entry["name"].as_str().unwrap_or_default();
    if !values::names_local_path(name) && values::find(&entry["valuesInline"])?.is_none() {
        return Ok(());
    }
    if entry["valuesMerge"].as_str().is_some_and(|mode| mode != "override") {
        return Err(SourceError::Unreadable(format!("valuesMerge of the chart {name}")));
    }
    let merge_file = |all: &mut Value, file: &str| {
        let what = format!("the values file {file}");
        match read_beside(directory, file)? {
            Some(text) => values::merge_text(all, &text, &what),
            None => Err(SourceError::Unreadable(what)),
        }
    };
    let mut all = json!({});
    if let Some(file) = entry["valuesFile"].as_str() {
        merge_file(&mut all, file)?;
    }
    values::merge(&mut all, &entry["valuesInline"], "valuesInline")?;
    let more = list(&entry["additionalValuesFiles"], "additionalValuesFiles")?;
    for file in more.iter().filter_map(Value::as_str) {
        merge_file(&mut all, file)?;
    }
    chart::render(values::find(&all)?.unwrap_or(&all), manifest)
}
