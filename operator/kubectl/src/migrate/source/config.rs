//! Reads local-path-provisioner's config.json.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    error::{Result, SourceError},
    fields::Fields,
    manifest::CONFIG_KEY,
};

pub const OTHER_NODES: &str = "DEFAULT_PATH_FOR_NON_LISTED_NODES";
pub const PATH_KEYS: [&str; 3] = ["nodepathmap", "sharedfilesystempath", "storageclassconfigs"];

/// k3s fills this in when it writes its manifest to a server.
const K3S_PLACEHOLDER: &str = "%{DEFAULT_LOCAL_STORAGE_PATH}%";
const K3S_PATH: &str = "/var/lib/rancher/k3s/storage";

#[derive(Debug, Default)]
pub struct Config {
    pub layout: Layout,
    /// From `storageClassConfigs`.
    pub by_class: BTreeMap<String, Layout>,
    /// A program that runs in place of the setup script.
    pub setup_command: Option<String>,
    /// A program that runs in place of the teardown script.
    pub teardown_command: Option<String>,
}

/// Where volumes go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub nodes: BTreeMap<String, Vec<String>>,
    /// For the nodes that are not listed.
    pub default: Vec<String>,
    pub shared: Option<String>,
}

/// Whether the object has a key that says where volumes go.
pub fn is_config(value: &Value) -> bool {
    let mut keys = value.as_object().into_iter().flat_map(|map| map.keys());
    keys.any(|key| PATH_KEYS.contains(&key.to_ascii_lowercase().as_str()))
}

impl Config {
    /// Whether a class that `storageClassConfigs` does not list gets a pool.
    pub fn uses_top_layout(&self) -> bool {
        self.by_class.is_empty() || self.layout != Layout::default()
    }

    pub fn parse(text: &str, warnings: &mut Vec<String>) -> Result<Self> {
        if text.contains(K3S_PLACEHOLDER) {
            warnings.push(format!(
                "{K3S_PLACEHOLDER} is read as {K3S_PATH}; if k3s runs with --data-dir or --default-local-storage-path, correct the path"
            ));
        }
        let config: Value = serde_json::from_str(&text.replace(K3S_PLACEHOLDER, K3S_PATH))
            .map_err(SourceError::Embedded)?;
        let mut fields = Fields::of(&config, CONFIG_KEY)?;
        let mut by_class = BTreeMap::new();
        for (class, layout) in
            Fields::of(fields.take("storageClassConfigs"), "storageClassConfigs")?.0
        {
            let what = format!("the config of class {class}");
            let layout = Layout::read(Fields::of(layout, &what)?, &what, warnings)?;
            by_class.insert(class.clone(), layout);
        }
        let setup_command = fields.take_text("setupCommand")?.map(String::from);
        let teardown_command = fields.take_text("teardownCommand")?.map(String::from);
        // This limits the helper pods, and localpool has none.
        fields.take("cmdTimeoutSeconds");
        let layout = Layout::read(fields, CONFIG_KEY, warnings)?;
        Ok(Self { layout, by_class, setup_command, teardown_command })
    }
}

impl Layout {
    pub fn paths_of(&self, node: &str) -> &[String] {
        self.nodes.get(node).unwrap_or(&self.default)
    }

    fn read(mut fields: Fields, owner: &str, warnings: &mut Vec<String>) -> Result<Self> {
        let text = |value: &Value, what: &str| {
            let text = value.as_str().filter(|text| !text.is_empty()).map(String::from);
            text.ok_or_else(|| SourceError::Shape(what.into(), "a string that is not empty"))
        };
        let mut nodes = BTreeMap::new();
        for entry in fields.take_list("nodePathMap")? {
            let mut entry = Fields::of(entry, "each entry of nodePathMap")?;
            let node = text(entry.take("node"), "each entry's node")?;
            let paths = entry.take_list("paths")?.iter().map(|path| text(path, "each path"));
            if nodes.insert(node.clone(), paths.collect::<Result<_>>()?).is_some() {
                return Err(SourceError::Twice(format!("node {node}")));
            }
            report_unknown_keys(&entry, &format!("the entry of node {node}"), warnings)?;
        }
        let shared = fields.take_text("sharedFileSystemPath")?.map(String::from);
        report_unknown_keys(&fields, owner, warnings)?;
        let default = nodes.remove(OTHER_NODES).unwrap_or_default();
        Ok(Self { nodes, default, shared })
    }
}

fn report_unknown_keys(fields: &Fields, owner: &str, warnings: &mut Vec<String>) -> Result<()> {
    fields.refuse_keeping_keys(owner)?;
    warnings.extend(fields.0.iter().map(|(key, _)| {
        format!("{key} in {owner} is not carried over: localpool has no such setting")
    }));
    Ok(())
}
