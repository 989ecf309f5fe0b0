//! local-path-provisioner's configuration, read from the forms in which people keep it.
//!
//! `forms` turns each form into a manifest. The config, the scripts and the classes are read from
//! that, in the same way as from a cluster.

mod chart;
mod classes;
mod config;
mod documents;
mod error;
mod fields;
mod forms;
mod kustomize;
mod manifest;
mod patch;
mod releases;
mod values;

use std::path::Path;

use classes::Classes;
pub use classes::{is_object_name, retains};
use config::Config;
pub use config::Layout;
pub use documents::read_limited;
use error::Result;
pub use error::SourceError;
pub use manifest::DEFAULT_CLASS_NAME;
use manifest::{CONFIG_KEY, CONFIG_MAP, Manifest, Object};
use serde_json::Value;

#[derive(Debug)]
pub struct Source {
    pub config: Config,
    pub classes: Classes,
    /// A file can have several of each script: a ConfigMap's own, and a patch's.
    pub setup_scripts: Vec<String>,
    pub teardown_scripts: Vec<String>,
    /// What was assumed or left out while reading.
    pub warnings: Vec<String>,
}

impl Source {
    /// From a file's content. `directory` holds the file, unless it came from stdin.
    pub fn from_bytes(
        bytes: &[u8],
        directory: Option<&Path>,
        provisioner: Option<&str>,
    ) -> Result<Self> {
        let documents = documents::parse(&documents::decode(bytes)?)?;
        Self::from_manifest(forms::manifest(documents, directory)?, provisioner)
    }

    /// From a cluster's ConfigMaps and StorageClasses.
    pub fn from_objects(objects: Vec<Value>, provisioner: Option<&str>) -> Result<Self> {
        let objects = objects.into_iter().map(Object::written).collect();
        Self::from_manifest(Manifest { objects, warnings: Vec::new() }, provisioner)
    }

    fn from_manifest(manifest: Manifest, provisioner: Option<&str>) -> Result<Self> {
        let Manifest { objects, mut warnings } = manifest;
        let maps: Vec<&Object> = objects.iter().filter(|object| object.is(CONFIG_MAP)).collect();
        let with_paths: Vec<&Object> = maps.iter().copied().filter(|it| has_paths(it)).collect();
        let map = match with_paths.as_slice() {
            [] => return Err(SourceError::NoConfig),
            [one] => *one,
            several => return Err(SourceError::Several(several.len())),
        };
        let text = fields::text(&map.value["data"][CONFIG_KEY], CONFIG_KEY)?.unwrap_or_default();
        let config = Config::parse(text, &mut warnings)?;
        let classes = Classes::read(&objects, &config, provisioner)?;
        // local-path-provisioner tears nothing down for a class that retains.
        if let Some(program) = &config.teardown_command
            && !classes.own.iter().all(retains)
        {
            return Err(SourceError::TeardownCommand(program.clone()));
        }
        let mut data = fields::Fields::of(&map.value["data"], "the ConfigMap's data")?;
        data.0.retain(|(key, _)| *key != "teardown");
        data.refuse_keeping_keys("the ConfigMap")?;
        let setup_scripts = scripts("setup", map, &maps)?;
        let teardown_scripts = scripts("teardown", map, &maps)?;
        Ok(Self { config, classes, setup_scripts, teardown_scripts, warnings })
    }
}

fn has_paths(map: &Object) -> bool {
    let text = map.value["data"][CONFIG_KEY].to_string().to_ascii_lowercase();
    config::PATH_KEYS.iter().any(|key| text.contains(key))
}

/// The scripts under `key` in `own`, and in the ConfigMaps that may patch it or stand in for it.
fn scripts(key: &str, own: &Object, maps: &[&Object]) -> Result<Vec<String>> {
    // The provisioner's --configmap-name can name another ConfigMap for the scripts.
    let is_elsewhere = own.value["data"][key].is_null();
    let mut found = Vec::new();
    for map in maps.iter().filter(|map| map.may_share_namespace(own)) {
        if map.name() != own.name() && !is_elsewhere {
            continue;
        }
        if !map.value["binaryData"][key].is_null() {
            return Err(SourceError::Shape(format!("the {key} script"), "in data, not binaryData"));
        }
        let script = fields::text(&map.value["data"][key], &format!("the {key} script"))?;
        found.extend(script.map(String::from));
    }
    Ok(found)
}
