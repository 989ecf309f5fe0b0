//! Turns local-path's configuration into resources that place volumes on the same nodes and paths.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use localpool_api::{NodeName, VolumeType, names, system_directory};
use localpool_plan::rules::pattern::Pattern;
use serde_json::{Value, json};

use super::{
    reclaim, setup,
    source::{DEFAULT_CLASS_NAME, Layout, Source, is_object_name, retains},
};

const PATH_LIMIT: usize = 32;

#[derive(Debug, Default)]
pub struct Translation {
    pub resources: Vec<Value>,
    /// What is not carried over.
    pub warnings: Vec<String>,
}

/// `node` is the one that is to serve a `sharedFileSystemPath`.
pub fn translate(source: &Source, node: Option<&str>) -> Translation {
    let mut out = Translation { resources: Vec::new(), warnings: source.warnings.clone() };
    out.warnings.extend(source.classes.foreign.iter().map(why_left_out));
    // The scripts serve every class, so what they do goes into every pool.
    let mut spec = json!({});
    let mut classes = source.classes.own.clone();
    if let Some(directory) = setup::directory(source, &mut out.warnings) {
        spec["directory"] = directory;
    }
    if reclaim::teardown_keeps_data(source, &mut out.warnings) {
        spec["reclaimPolicy"] = json!("Retain");
        classes.iter_mut().for_each(|class| class.reclaim_policy = Some("Retain".into()));
    }
    for (name, layout) in &source.config.by_class {
        let listed: Vec<_> = classes.extract_if(.., |class| class.name_any() == *name).collect();
        out.pool(layout, &listed, spec.clone(), node);
    }
    classes.sort_by_key(|class| class.name_any() != DEFAULT_CLASS_NAME);
    if source.config.uses_top_layout() {
        out.pool(&source.config.layout, &classes, spec, node);
    } else {
        out.warnings.extend(classes.iter().map(|class| {
            format!(
                "class {} is not carried over: storageClassConfigs gives it no path",
                class.name_any()
            )
        }));
    }
    out
}

fn why_left_out(class: &StorageClass) -> String {
    let name = class.name_any();
    match class.provisioner.as_str() {
        "" => format!(
            "class {name} is not carried over: the input does not show its provisioner; if it is local-path's, run import without -f"
        ),
        other => format!(
            "class {name} is not carried over: its provisioner is {other:?}; if that is local-path's, pass --provisioner"
        ),
    }
}

/// `sharedFileSystemPath` is the only way in which local-path serves ReadWriteMany.
fn describe_shared(class: &StorageClass, path: &str, node: Option<&str>) -> String {
    let name = class.name_any();
    match node {
        Some(node) => format!(
            "class {name} has a sharedFileSystemPath, so its pool allows ReadWriteMany; {path} is used on {node} only, and all pods of its claims will run there"
        ),
        None => format!(
            "class {name} is not carried over: {path} is a shared filesystem (sharedFileSystemPath), and localpool's volumes are on one node; if its pods may all run on one, name that with --node, and its pool will allow ReadWriteMany"
        ),
    }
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
    fn pool(
        &mut self,
        layout: &Layout,
        classes: &[StorageClass],
        mut spec: Value,
        node: Option<&str>,
    ) {
        let Some(first) = classes.first() else { return };
        let mut layout = layout.clone();
        if let Some(path) = layout.shared.take() {
            self.warnings.extend(classes.iter().map(|class| describe_shared(class, &path, node)));
            // Agents on several nodes would each take the others' volumes there for orphans.
            let Some(node) = node else { return };
            layout = Layout { nodes: [(node.into(), vec![path])].into(), ..Layout::default() };
            spec["allowReadWriteMany"] = json!(true);
        }
        let own = classes.iter().find(|class| is_plain(class));
        let name = own.map_or_else(|| format!("{}-pool", first.name_any()), ResourceExt::name_any);
        let name = names::shortened(&name, 63);
        if let Some(class) = own {
            let asked = class.annotations().get(names::DEFAULT_VOLUME_TYPE);
            let fields = [
                ("defaultClass", is_default(class).then_some(json!(true))),
                ("reclaimPolicy", retains(class).then_some(json!("Retain"))),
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
        self.configs(&name, &layout);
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
            } else if ["${", "{{"].iter().any(|start| path.contains(start)) {
                "it has a variable in it; write the path out"
            } else if system_directory(&path) {
                "it is a system directory"
            } else if path.len() > 512
                || path.contains(char::is_control)
                || kept.len() == PATH_LIMIT
            {
                "a NodePathConfig takes at most 32 paths, each of up to 512 printable characters"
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
        let annotated = class
            .annotations()
            .iter()
            .filter(|(key, _)| names::OWNER_PATTERNS.contains(&key.as_str()));
        for (key, value) in class.parameters.iter().flatten().chain(annotated) {
            let problem = match key.as_str() {
                names::NODE_PATH_PARAMETER => None,
                names::PATH_PATTERN_PARAMETER => {
                    Pattern::parse(value).err().map(|error| format!("it {error}"))
                }
                key if names::OWNER_PATTERNS.contains(&key) => {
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
            self.warnings.push(format!(
                "class {name} has volumeBindingMode: Immediate; with localpool, its claims will \
                 wait for a pod"
            ));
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
