//! local-path-provisioner's configuration, in the shapes in which people keep it.

use std::collections::BTreeMap;

use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use serde_json::{Map, Value};

pub const SIZE_LIMIT: u64 = 4 << 20;
pub const CONFIG_KEY: &str = "config.json";

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("is larger than 4Mi, which no local-path configuration is")]
    TooLarge,
    #[error("is not UTF-8 or UTF-16 text; save it as UTF-8")]
    Encoding,
    #[error("is neither JSON nor YAML: {0}")]
    Syntax(String),
    #[error("its config.json is not JSON: {0}")]
    Embedded(serde_json::Error),
    #[error(
        "holds no nodePathMap, and no ConfigMap with a config.json; give local-path-provisioner's config.json, ConfigMap or manifest"
    )]
    NoConfig,
    #[error(
        "holds {0} local-path configurations; save the one to import with `kubectl get configmap -o yaml`, and pass it with -f"
    )]
    Several(usize),
    #[error("{0} must be {1}")]
    Shape(String, &'static str),
    #[error("names {0} twice")]
    Twice(String),
}

type Result<T> = std::result::Result<T, SourceError>;

#[derive(Debug, Default, PartialEq)]
pub struct Source {
    pub layout: Layout,
    /// From `storageClassConfigs`.
    pub by_class: BTreeMap<String, Layout>,
    /// Settings and scripts that localpool has no use for.
    pub unused: Vec<String>,
    pub classes: Vec<StorageClass>,
    /// Those of a file that have another provisioner.
    pub foreign_classes: Vec<StorageClass>,
}

/// Where volumes go.
#[derive(Debug, Default, PartialEq)]
pub struct Layout {
    pub nodes: BTreeMap<String, Vec<String>>,
    /// For the nodes that are not listed.
    pub default: Vec<String>,
    pub shared: Option<String>,
}

impl Layout {
    pub fn paths_of(&self, node: &str) -> &[String] {
        self.nodes.get(node).unwrap_or(&self.default)
    }
}

impl Source {
    pub fn from_bytes(bytes: &[u8], provisioner: Option<&str>) -> Result<Self> {
        if bytes.len() as u64 > SIZE_LIMIT {
            return Err(SourceError::TooLarge);
        }
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        if is_damaged {
            return Err(SourceError::Encoding);
        }
        let documents: Vec<Value> = serde_saphyr::from_multiple(&text)
            .map_err(|error| SourceError::Syntax(error.without_snippet().to_string()))?;
        let objects: Vec<&Value> = (documents.iter())
            .flat_map(|it| it["items"].as_array().map_or(std::slice::from_ref(it), Vec::as_slice))
            .collect();
        let mut source = Self::from_objects(&objects)?;
        for class in objects.into_iter().filter(|object| object["kind"] == "StorageClass") {
            let class = serde_json::from_value(class.clone());
            source.classes.push(class.map_err(|error| SourceError::Syntax(error.to_string()))?);
        }
        let (own, foreign) =
            source.classes.into_iter().partition(|it| is_local_path(it, provisioner));
        (source.classes, source.foreign_classes) = (own, foreign);
        let names = source.classes.iter().map(ResourceExt::name_any);
        match names.chain(source.by_class.keys().cloned()).find(|name| !is_object_name(name)) {
            Some(name) => Err(SourceError::Shape(
                format!("the class name {name:?}"),
                "lower-case letters and digits, with - or . between them",
            )),
            None => Ok(source),
        }
    }

    /// From the one object that is a `config.json`, or a ConfigMap that holds one.
    pub fn from_objects(objects: &[&Value]) -> Result<Self> {
        let mentions_paths = |object: &&Value| {
            let text = match object["data"].get(CONFIG_KEY) {
                Some(embedded) => embedded.to_string(),
                None => object.as_object().into_iter().flat_map(Map::keys).cloned().collect(),
            };
            let text = text.to_ascii_lowercase();
            ["nodepathmap", "sharedfilesystempath", "storageclassconfigs"]
                .iter()
                .any(|key| text.contains(key))
        };
        let found: Vec<&Value> = objects.iter().copied().filter(mentions_paths).collect();
        match found.as_slice() {
            [] => Err(SourceError::NoConfig),
            [one] => match one["data"][CONFIG_KEY].as_str() {
                None => Self::from_config(one),
                Some(text) => {
                    let config = serde_json::from_str(text).map_err(SourceError::Embedded)?;
                    let mut source = Self::from_config(&config)?;
                    let scripts =
                        ["setup", "teardown"].into_iter().filter(|it| one["data"][it].is_string());
                    source.unused.extend(scripts.map(|script| format!("the {script} script")));
                    Ok(source)
                }
            },
            several => Err(SourceError::Several(several.len())),
        }
    }

    fn from_config(config: &Value) -> Result<Self> {
        let mut source = Self::default();
        let mut fields = Fields::of(config, CONFIG_KEY)?;
        let by_class = fields.take("storageClassConfigs");
        source.layout = fields.into_layout(&mut source.unused)?;
        for (class, config) in Fields::of(by_class, "storageClassConfigs")?.0 {
            let layout = Fields::of(config, &format!("the config of class {class}"))?;
            source.by_class.insert(class.clone(), layout.into_layout(&mut source.unused)?);
        }
        Ok(source)
    }
}

pub fn is_object_name(name: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    name.split('.').all(|part| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|it| is_plain(it) || it == '-')
    })
}

/// By default any name will do that has local-path in it, since its Helm chart adds the release's.
pub fn is_local_path(class: &StorageClass, provisioner: Option<&str>) -> bool {
    provisioner.map_or(class.provisioner.contains("local-path"), |name| name == class.provisioner)
}

/// An object's fields, which Go matches in any letter case.
struct Fields<'a>(Vec<(&'a String, &'a Value)>);

impl<'a> Fields<'a> {
    fn of(value: &'a Value, what: &str) -> Result<Self> {
        match value {
            Value::Null => Ok(Self(Vec::new())),
            Value::Object(map) => Ok(Self(map.iter().collect())),
            _ => Err(SourceError::Shape(what.into(), "an object")),
        }
    }

    fn take(&mut self, name: &str) -> &'a Value {
        let index = self.0.iter().position(|(key, _)| key.eq_ignore_ascii_case(name));
        index.map_or(&Value::Null, |index| self.0.remove(index).1)
    }

    fn take_list(&mut self, name: &str) -> Result<&'a [Value]> {
        match self.take(name) {
            Value::Null => Ok(&[]),
            Value::Array(list) => Ok(list),
            _ => Err(SourceError::Shape(name.into(), "a list")),
        }
    }

    fn into_layout(mut self, unused: &mut Vec<String>) -> Result<Layout> {
        let text = |value: &Value, what: &str| {
            let text = value.as_str().filter(|text| !text.is_empty()).map(String::from);
            text.ok_or_else(|| SourceError::Shape(what.into(), "a string that is not empty"))
        };
        let mut nodes = BTreeMap::new();
        for entry in self.take_list("nodePathMap")? {
            let mut entry = Fields::of(entry, "each entry of nodePathMap")?;
            let node = text(entry.take("node"), "each entry's node")?;
            let paths = entry.take_list("paths")?.iter().map(|path| text(path, "each path"));
            if nodes.insert(node.clone(), paths.collect::<Result<_>>()?).is_some() {
                return Err(SourceError::Twice(format!("node {node}")));
            }
            unused.extend(entry.0.iter().map(|(key, _)| format!("{key} of node {node}")));
        }
        let shared = text(self.take("sharedFileSystemPath"), "").ok();
        unused.extend(self.0.iter().map(|(key, _)| (*key).clone()));
        let default = nodes.remove("DEFAULT_PATH_FOR_NON_LISTED_NODES").unwrap_or_default();
        Ok(Layout { nodes, default, shared })
    }
}
