//! Which file of a crate imports which, and the two checks on that graph.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;

use super::parse::{ANY_NAMESPACE, read_modules};
use super::resolve::{Target, resolve};

/// Paths are relative to the directory of the crate's root file, if they lie in it.
pub struct ImportGraph {
    root: PathBuf,
    /// Every `.rs` file in that directory, and every module's file outside it.
    files: BTreeSet<PathBuf>,
    /// For each importing and defining file, the name of one imported item.
    imports: BTreeMap<(PathBuf, PathBuf), String>,
}

impl ImportGraph {
    /// Reads the crate whose root file is `root`.
    pub fn read(root: &Path) -> Self {
        let root = root.canonicalize().unwrap();
        let dir = root.parent().unwrap();
        let relative = |file: &PathBuf| file.strip_prefix(dir).unwrap_or(file).to_owned();
        let modules = read_modules(&root);

        let mut imports = BTreeMap::new();
        for (id, module) in modules.iter().enumerate() {
            let uses = module.uses.iter().filter(|it| !it.is_public);
            let uses = uses.map(|it| (&it.path, ANY_NAMESPACE));
            let mentions = module.mentions.iter().map(|it| (&it.path, it.namespaces));
            for (path, namespaces) in uses.chain(mentions) {
                for target in namespaces.iter().filter_map(|it| resolve(&modules, id, path, *it)) {
                    if let Target::Item { module: home, name } = target
                        && modules[home].file != module.file
                    {
                        let pair = (relative(&module.file), relative(&modules[home].file));
                        imports.entry(pair).or_insert(name);
                    }
                }
            }
        }

        let mut files = source_files(dir);
        files.extend(modules.into_iter().map(|module| module.file));
        Self { root: relative(&root), files: files.iter().map(relative).collect(), imports }
    }

    /// Describes each group of files that import each other, with the imports that tie it.
    pub fn circles(&self) -> Vec<String> {
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: BTreeMap<_, _> = self.files.iter().map(|it| (it, graph.add_node(()))).collect();
        graph.extend_with_edges(self.imports.keys().map(|(from, to)| (nodes[from], nodes[to])));

        let mut circles = Vec::new();
        for group in tarjan_scc(&graph).into_iter().filter(|group| group.len() > 1) {
            let mut lines = vec!["These files import each other in a circle:".to_owned()];
            for ((from, to), item) in &self.imports {
                if group.contains(&nodes[from]) && group.contains(&nodes[to]) {
                    lines.push(describe(from, item, to));
                }
            }
            circles.push(lines.join("\n  "));
        }
        circles
    }

    /// Describes each file that lies in no layer, and each import from a later layer.
    ///
    /// A layer is a folder or a file beside the root file. The root file may use every layer, and
    /// no layer may use an item that the root file defines.
    pub fn layer_breaches(&self, layers: &[&str]) -> Vec<String> {
        let layer_of = |file: &Path| {
            if file == self.root {
                return Some(layers.len());
            }
            layers.iter().position(|layer| file.starts_with(layer))
        };
        let mut breaches = Vec::new();
        for file in self.files.iter().filter(|file| layer_of(file).is_none()) {
            let (file, layers) = (file.display(), layers.join(", "));
            breaches.push(format!("{file} lies in none of the layers {layers}."));
        }
        for ((from, to), item) in &self.imports {
            if layer_of(from).zip(layer_of(to)).is_some_and(|(from, to)| from < to) {
                let import = describe(from, item, to);
                breaches.push(format!("{import}, which is not in its layer or an earlier one."));
            }
        }
        breaches
    }
}

fn describe(from: &Path, item: &str, to: &Path) -> String {
    format!("{} imports `{item}` from {}", from.display(), to.display())
}

fn source_files(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(source_files(&path));
        } else if path.extension().is_some_and(|it| it == "rs") {
            files.push(path);
        }
    }
    files
}
