//! Makes the ConfigMap and the StorageClasses that local-path-provisioner's Helm chart would.

use localpool_api::names;
use serde_json::{Value, json};

use super::{
    config::OTHER_NODES,
    error::{Result, SourceError},
    fields::{Fields, is_retain, is_set, text},
    manifest::{
        CONFIG_KEY, CONFIG_MAP, DEFAULT_CLASS_NAME, DEFAULT_CONFIG_MAP_NAME, Manifest, Object,
        Origin, STORAGE_CLASS,
    },
};

const DEFAULT_PATH: &str = "/opt/local-path-provisioner";

/// Stands for the chart's own teardown script, which erases the directory.
const ERASING_SCRIPT: &str = "rm -r $VOL_DIR";

const PARAMETERS: [&str; 5] =
    ["pathPattern", "nodeAffinityKey", "userPattern", "groupPattern", "permPattern"];

pub fn render(values: &Value, manifest: &mut Manifest) -> Result<()> {
    let mut fields = Fields::of(values, "the Helm values")?;
    let top_class = fields.take("storageClass");
    let top_layout = layout(&mut fields);
    let by_class = Fields::of(fields.take("storageClassConfigs"), "storageClassConfigs")?;
    let mut config = if by_class.0.is_empty() {
        render_only_class(top_class, manifest)?;
        with_default_path(top_layout, manifest)
    } else {
        render_class_configs(&by_class, top_class, manifest)?
    };
    for key in ["setupCommand", "teardownCommand"] {
        config[key] = fields.take(key).clone();
    }
    render_config_map(&mut fields, &config, manifest)?;
    let arguments = fields.take_list("extraArgs")?;
    if let Some(flag) = arguments.iter().filter_map(Value::as_str).find(|it| is_config_flag(it)) {
        return Err(SourceError::Unreadable(format!("what {flag} in extraArgs points to")));
    }
    fields.refuse_keeping_keys("the Helm values")
}

/// `--config` and `--configmap-name` replace the paths and scripts of the values.
fn is_config_flag(argument: &str) -> bool {
    argument.trim_start_matches('-').starts_with("config")
}

fn layout(fields: &mut Fields) -> Value {
    json!({
        "nodePathMap": fields.take("nodePathMap"),
        "sharedFileSystemPath": fields.take("sharedFileSystemPath"),
    })
}

fn with_default_path(mut layout: Value, manifest: &mut Manifest) -> Value {
    if layout["nodePathMap"].is_null() && !is_set(&layout["sharedFileSystemPath"]) {
        layout["nodePathMap"] = json!([{"node": OTHER_NODES, "paths": [DEFAULT_PATH]}]);
        manifest.warnings.push(format!(
            "the Helm values have no nodePathMap, so the pool gets the chart's default path, {DEFAULT_PATH}; if another values file sets the paths, run import without -f"
        ));
    }
    layout
}

fn render_only_class(settings: &Value, manifest: &mut Manifest) -> Result<()> {
    let mut fields = Fields::of(settings, "storageClass")?;
    let name = fields.take_text("name")?.unwrap_or(DEFAULT_CLASS_NAME);
    let create = fields.take("create");
    let class = class(name, fields, create.is_null() || is_set(create), manifest)?;
    manifest.objects.push(class);
    Ok(())
}

/// Returns the config.json. The chart makes no class from the top-level keys in this case.
fn render_class_configs(
    by_class: &Fields,
    top_class: &Value,
    manifest: &mut Manifest,
) -> Result<Value> {
    let mut top_class = Fields::of(top_class, "storageClass")?;
    let top_retains = is_retain(top_class.take("reclaimPolicy"));
    top_class.refuse_keeping_keys("storageClass")?;
    let mut layouts = json!({});
    for (name, config) in &by_class.0 {
        let what = format!("storageClassConfigs.{name}");
        let mut fields = Fields::of(config, &what)?;
        layouts[name.as_str()] = layout(&mut fields);
        let mut settings =
            Fields::of(fields.take("storageClass"), &format!("{what}.storageClass"))?;
        fields.refuse_keeping_keys(&what)?;
        manifest.warnings.extend(fields.0.iter().map(|(key, _)| {
            format!("{what}.{key} is not carried over: the chart has no such value")
        }));
        let is_created = is_set(settings.take("create"));
        let mut class = class(name, settings, is_created, manifest)?;
        if top_retains && class.value["reclaimPolicy"].is_null() {
            class.value["reclaimPolicy"] = json!("Retain");
            manifest.warnings.push(format!(
                "class {name} gets Retain from storageClass.reclaimPolicy, which the chart ignores beside storageClassConfigs; its PVs may have Delete, so check them before you adopt them"
            ));
        }
        manifest.objects.push(class);
    }
    Ok(json!({ "storageClassConfigs": layouts }))
}

fn class(
    name: &str,
    mut settings: Fields,
    is_created: bool,
    manifest: &mut Manifest,
) -> Result<Object> {
    let mut class = json!({"kind": STORAGE_CLASS, "metadata": {"name": name}});
    // A class that the chart does not make has its policy elsewhere, so only Retain is believed.
    let policy = settings.take("reclaimPolicy");
    if is_created || policy != "Delete" {
        class["reclaimPolicy"] = policy.clone();
    }
    for key in ["volumeBindingMode", "allowedTopologies"] {
        let value = settings.take(key);
        if is_set(value) {
            class[key] = value.clone();
        }
    }
    let mut annotations = vec![(names::DEFAULT_CLASS, settings.take("defaultClass"))];
    // hostPath is the chart's default, and so no choice to hold against localpool's own default.
    let volume_type = settings.take("defaultVolumeType");
    if volume_type != "hostPath" {
        annotations.push((names::DEFAULT_VOLUME_TYPE, volume_type));
    }
    let written = Fields::of(settings.take("annotations"), "storageClass.annotations")?;
    annotations.extend(written.0.iter().map(|(key, value)| (key.as_str(), *value)));
    class["metadata"]["annotations"] = string_map(annotations);
    class["parameters"] = string_map(PARAMETERS.map(|key| (key, settings.take(key))));
    for key in ["name", "provisionerName"] {
        settings.take(key);
    }
    settings.refuse_keeping_keys(&format!("the values of class {name}"))?;
    manifest.warnings.extend(settings.0.iter().map(|(key, _)| {
        format!("{key} of class {name} is not carried over: the chart has no such value")
    }));
    Ok(Object { value: class, origin: Origin::Chart })
}

/// The values that are set, each as the string that the chart prints for it.
fn string_map<'a>(entries: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Value {
    let printed = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let set = entries.into_iter().filter(|(_, value)| is_set(value));
    set.map(|(key, value)| (key, printed(value))).collect()
}

fn render_config_map(values: &mut Fields, config: &Value, manifest: &mut Manifest) -> Result<()> {
    let mut settings = Fields::of(values.take("configmap"), "configmap")?;
    let name = settings.take_text("name")?.unwrap_or(DEFAULT_CONFIG_MAP_NAME);
    let mut data = json!({CONFIG_KEY: config.to_string(), "teardown": ERASING_SCRIPT});
    for key in ["setup", "teardown"] {
        // Early versions of the chart had the scripts at the top level.
        match (text(settings.take(key), key)?, text(values.take(key), key)?) {
            (Some(_), Some(_)) => return Err(SourceError::Twice(format!("the {key} script"))),
            (Some(script), None) | (None, Some(script)) => data[key] = json!(script),
            (None, None) => {}
        }
    }
    settings.refuse_keeping_keys("configmap")?;
    let value = json!({"kind": CONFIG_MAP, "metadata": {"name": name}, "data": data});
    manifest.objects.push(Object { value, origin: Origin::Chart });
    Ok(())
}
