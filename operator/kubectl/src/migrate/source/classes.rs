//! Reads the StorageClasses of a manifest, and picks out local-path-provisioner's.

use std::collections::BTreeSet;

use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    config::Config,
    error::{Result, SourceError},
    fields::{Fields, is_retain},
    manifest::{DEFAULT_CLASS_NAME, Object, Origin, STORAGE_CLASS},
    values::names_local_path,
};

#[derive(Debug, Default)]
pub struct Classes {
    pub own: Vec<StorageClass>,
    /// Those that have another provisioner.
    pub foreign: Vec<StorageClass>,
    /// The names of the own classes whose reclaim policy the input does not show.
    pub unknown_policy: BTreeSet<String>,
}

impl Classes {
    /// `provisioner` is from `--provisioner`.
    pub fn read(objects: &[Object], config: &Config, provisioner: Option<&str>) -> Result<Self> {
        let mut classes = Self::default();
        for object in merged(objects)? {
            let name = object.name();
            let is_own = match (object.origin, object.value["provisioner"].as_str()) {
                (Origin::Chart, _) => true,
                // The Helm chart adds the release's name to the provisioner's.
                (_, Some(found)) => {
                    provisioner.map_or(found.contains("local-path"), |it| it == found)
                }
                (_, None) => names_local_path(name) || config.by_class.contains_key(name),
            };
            if !is_own {
                classes.foreign.push(deserialize(object.value)?);
                continue;
            }
            let class = checked(&object)?;
            if class.reclaim_policy.is_none() && object.origin != Origin::Whole {
                classes.unknown_policy.insert(name.into());
            }
            classes.own.push(class);
        }
        classes.add_missing(config);
        let mut names = classes.own.iter().map(ResourceExt::name_any);
        match names.find(|name| !is_object_name(name)) {
            Some(name) => Err(SourceError::Shape(
                format!("the class name {name:?}"),
                "lower-case letters and digits, with - or . between them",
            )),
            None => Ok(classes),
        }
    }

    /// Adds the classes that the config needs and the input does not have.
    fn add_missing(&mut self, config: &Config) {
        let mut needed: BTreeSet<&str> = config.by_class.keys().map(String::as_str).collect();
        if self.own.is_empty() && config.uses_top_layout() {
            needed.insert(DEFAULT_CLASS_NAME);
        }
        for name in needed {
            let is_named = |class: &StorageClass| class.name_any() == name;
            if self.own.iter().any(is_named) {
                continue;
            }
            let mut class = StorageClass::default();
            class.metadata.name = Some(name.into());
            // A namesake is probably this class, under a provisioner name that was not recognised.
            if self.foreign.iter().any(|other| is_named(other) && retains(other)) {
                class.reclaim_policy = Some("Retain".into());
            } else {
                self.unknown_policy.insert(name.into());
            }
            self.own.push(class);
        }
    }
}

pub fn retains(class: &StorageClass) -> bool {
    is_retain(&json!(class.reclaim_policy))
}

pub fn is_object_name(name: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    name.split('.').all(|part| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|it| is_plain(it) || it == '-')
    })
}

/// One object for each class name, with the patches for it applied.
fn merged(objects: &[Object]) -> Result<Vec<Object>> {
    let mut written: Vec<&Object> = objects.iter().filter(|it| it.is(STORAGE_CLASS)).collect();
    written.sort_by_key(|object| object.origin == Origin::Patch);
    let mut classes: Vec<Object> = Vec::new();
    for object in written {
        let Some(class) = classes.iter_mut().find(|class| class.name() == object.name()) else {
            classes.push(object.clone());
            continue;
        };
        let (before, after) = (&class.value["reclaimPolicy"], &object.value["reclaimPolicy"]);
        // Nothing says which of the two is in use, so only a patch may raise the policy to Retain.
        let is_settled = match object.origin {
            Origin::Patch => after.is_null() || !is_retain(before),
            Origin::Chart => after.is_null(),
            Origin::Whole => class.origin == Origin::Chart && before.is_null(),
        };
        if !is_settled && is_retain(before) != is_retain(after) {
            return Err(SourceError::Twice(format!("class {}", object.name())));
        }
        let policy = if after.is_null() { before.clone() } else { after.clone() };
        json_patch::merge(&mut class.value, &object.value);
        json_patch::merge(&mut class.value, &json!({ "reclaimPolicy": policy }));
        if object.origin == Origin::Whole {
            class.origin = Origin::Whole;
        }
    }
    Ok(classes)
}

/// The class, if all that it says about keeping data is understood.
fn checked(object: &Object) -> Result<StorageClass> {
    let what = format!("class {}", object.name());
    let mut fields = Fields::of(&object.value, &what)?;
    let written = fields.take("reclaimPolicy");
    let policy = match written {
        _ if is_retain(written) => Some("Retain"),
        Value::String(text) if text == "Delete" => Some("Delete"),
        Value::Null => None,
        _ => {
            let (class, found) = (object.name().into(), written.to_string());
            return Err(SourceError::ReclaimPolicy { class, found });
        }
    };
    if policy != Some("Retain") {
        fields.refuse_keeping_keys(&what)?;
    }
    let mut class = deserialize(object.value.clone())?;
    class.reclaim_policy = policy.map(String::from);
    Ok(class)
}

fn deserialize(mut class: Value) -> Result<StorageClass> {
    // The type checks these two, and a patch need not have them right.
    json_patch::merge(&mut class, &json!({"apiVersion": null, "kind": null}));
    serde_json::from_value(class).map_err(SourceError::Class)
}
