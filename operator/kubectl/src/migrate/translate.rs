//! Turns local-path's configuration into resources that place volumes on the same nodes and paths.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use localpool_api::{NodeName, VolumeType, names, system_directory};
use localpool_plan::pattern::Pattern;
use serde_json::{Value, json};

use super::source::{Layout, Source, is_object_name};

const DEFAULT_CLASS_NAME: &str = "local-path";
const PATH_LIMIT: usize = 32;

#[derive(Debug, Default)]
pub struct Translation {
    pub resources: Vec<Value>,
    /// What is not carried over.
    pub warnings: Vec<String>,
}

pub fn translate(source: &Source) -> Translation {
    let mut out = Translation::default();
    out.warnings.extend(source.unused.iter().map(|what| {
        format!("{what} is not carried over; localpool makes and removes directories itself, as the pool's directory field says")
    }));
    out.warnings.extend(source.foreign_classes.iter().map(|class| {
        format!(
            "class {} is not carried over: its provisioner is {:?}; if that is local-path's, pass --provisioner",
            class.name_any(),
            class.provisioner
        )
    }));
    let class_named = |name: &str| {
        let known = source.classes.iter().find(|class| class.name_any() == name).cloned();
        let mut class = known.unwrap_or_default();
        class.metadata.name = Some(name.into());
        class
    };
    for (class, layout) in &source.by_class {
        out.pool(layout, &[class_named(class)]);
    }
    let mut others = source.classes.clone();
    others.retain(|class| !source.by_class.contains_key(&class.name_any()));
    if source.classes.is_empty() && !source.by_class.contains_key(DEFAULT_CLASS_NAME) {
        others.push(class_named(DEFAULT_CLASS_NAME));
    }
    others.sort_by_key(|class| class.name_any() != DEFAULT_CLASS_NAME);
    if source.by_class.is_empty() || source.layout != Layout::default() {
        out.pool(&source.layout, &others);
    }
    out
}

/// Whether the class that a pool makes can stand for it.
fn is_plain(class: &StorageClass) -> bool {
    let keeps = |key: &String| {
        [names::NODE_PATH_PARAMETER, names::PATH_PATTERN_PARAMETER].contains(&key.as_str())
    };
    !class.parameters.iter().flatten().any(|(key, _)| keeps(key))
        && class.mount_options.is_none()
        && class.allowed_topologies.is_none()
}

fn is_default(class: &StorageClass) -> bool {
    class.annotations().get(names::DEFAULT_CLASS).is_some_and(|value| value == "true")
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": "localpool.dev/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec })
}

impl Translation {
    /// One pool for the classes that share a layout. Every class keeps its name.
    fn pool(&mut self, layout: &Layout, classes: &[StorageClass]) {
        let Some(first) = classes.first() else { return };
        if let Some(path) = &layout.shared {
            return self.warnings.push(format!(
                "class {} is not carried over: {path} is a shared filesystem (sharedFileSystemPath), and localpool's volumes are on one node",
                first.name_any()
            ));
        }
        let own = classes.iter().find(|class| is_plain(class));
        let name = own.map_or_else(|| format!("{}-pool", first.name_any()), ResourceExt::name_any);
        let name = names::shortened(&name, 63);
        let mut spec = json!({});
        if let Some(class) = own {
            let asked = class.annotations().get(names::DEFAULT_VOLUME_TYPE);
            let fields = [
                ("defaultClass", is_default(class).then_some(json!(true))),
                (
                    "reclaimPolicy",
                    class.reclaim_policy.as_ref().filter(|p| *p == "Retain").map(|p| json!(p)),
                ),
                (
                    "volumeType",
                    asked.and_then(|value| VolumeType::from_annotation(value)).map(|t| json!(t)),
                ),
            ];
            fields
                .into_iter()
                .filter_map(|(field, value)| Some((field, value?)))
                .for_each(|(field, value)| spec[field] = value);
        }
        self.resources.push(resource("LocalStoragePool", &name, spec));
        self.configs(&name, layout);
        for class in classes {
            let parameters = self.parameters(class, &name);
            if class.name_any() != name {
                self.class(class, parameters);
            }
        }
    }

    fn configs(&mut self, pool: &str, layout: &Layout) {
        let before = self.resources.len();
        let listed: Vec<String> =
            layout.nodes.keys().map(|node| NodeName::from(node.as_str()).label()).collect();
        let others = json!({ "matchExpressions": [{ "key": names::NODE, "operator": "NotIn", "values": listed }] });
        let scope = if listed.is_empty() { json!({}) } else { json!({ "nodeSelector": others }) };
        self.config(pool, pool, scope, &layout.default);
        for (node, paths) in &layout.nodes {
            let name = names::shortened(&format!("{pool}-{node}"), 253);
            match is_object_name(node) {
                true => self.config(&name, pool, json!({ "nodeName": node }), paths),
                false => self
                    .warnings
                    .push(format!("{node:?} is not carried over: no node can have that name")),
            }
        }
        if self.resources.len() == before {
            self.warnings
                .push(format!("pool {pool} has no path on any node; add a NodePathConfig"));
        }
    }

    fn config(&mut self, name: &str, pool: &str, mut spec: Value, paths: &[String]) {
        let (mut kept, mut seen) = (Vec::new(), BTreeSet::new());
        for written in paths {
            let path = clean(written);
            let problem = if !written.starts_with('/') || path.split('/').any(|part| part == "..") {
                "it is relative, or has .. in it"
            } else if system_directory(&path) {
                "it is a system directory"
            } else if path.len() > 512
                || path.contains(char::is_control)
                || kept.len() == PATH_LIMIT
            {
                "a config takes 32 printable paths of up to 512 characters"
            } else {
                kept.extend(seen.insert(path.clone()).then(|| json!({ "path": path })));
                continue;
            };
            self.warnings.push(format!("the path {written:?} is not carried over: {problem}"));
        }
        if !kept.is_empty() {
            (spec["pool"], spec["paths"]) = (json!(pool), json!(kept));
            self.resources.push(resource("NodePathConfig", name, spec));
        }
    }

    fn parameters(&mut self, class: &StorageClass, pool: &str) -> BTreeMap<String, String> {
        let name = class.name_any();
        let mut kept = BTreeMap::from([(names::POOL_PARAMETER.into(), pool.into())]);
        for (key, value) in class.parameters.iter().flatten() {
            let problem = match key.as_str() {
                names::NODE_PATH_PARAMETER => None,
                names::PATH_PATTERN_PARAMETER => {
                    Pattern::parse(value).err().map(|error| format!("it {error}"))
                }
                "userPattern" | "groupPattern" | "permPattern" => {
                    Some("set uid, gid and mode in the pool's directory field".into())
                }
                _ => Some("localpool has no such parameter".into()),
            };
            match problem {
                None => kept.extend([(key.clone(), value.clone())]),
                Some(why) => {
                    self.warnings.push(format!("{key} of class {name} is not carried over: {why}"))
                }
            }
        }
        if class.volume_binding_mode.as_deref() == Some("Immediate") {
            self.warnings.push(format!("class {name} binds at once, and will wait for a pod"));
        }
        kept
    }

    fn class(&mut self, old: &StorageClass, parameters: BTreeMap<String, String>) {
        let mut annotations = old.annotations().clone();
        annotations.retain(|key, _| {
            [names::DEFAULT_CLASS, names::DEFAULT_VOLUME_TYPE].contains(&key.as_str())
        });
        let mut class = StorageClass {
            metadata: Default::default(),
            provisioner: names::DRIVER.into(),
            parameters: Some(parameters),
            allow_volume_expansion: Some(true),
            volume_binding_mode: Some("WaitForFirstConsumer".into()),
            ..old.clone()
        };
        class.metadata.name = Some(old.name_any());
        class.metadata.annotations = Some(annotations).filter(|all| !all.is_empty());
        self.resources.push(json!(class));
    }
}

/// Without doubled or trailing slashes and `.` parts, as local-path itself reads it.
pub fn clean(path: &str) -> String {
    let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
    format!("/{}", parts.collect::<Vec<_>>().join("/"))
}
