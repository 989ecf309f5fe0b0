//! Sets up a test's pool, and waits until the nodes serve it.

use serde_json::{Value, json};

use super::fixture::Case;
use crate::harness::cluster::api::*;
use crate::harness::cluster::node::Disk;
use crate::harness::cluster::objects::*;

impl Case {
    /// Applies this test's LocalStoragePool.
    pub fn pool(&self, spec: Value) {
        self.apply(object(POOL, &self.name).spec(spec));
    }

    /// Applies a NodePathConfig of this test's pool, and returns its name, `<case>-<suffix>`.
    pub fn config(&self, suffix: &str, spec: Value) -> String {
        let name = format!("{}-{suffix}", self.name);
        self.apply(object(CONFIG, &name).spec(json!({"pool": self.name})).spec(spec));
        name
    }

    /// Creates the pool on [`Self::path`] of every node, and waits until it is Ready.
    pub fn serve(&self, spec: Value) {
        self.serve_path(spec, json!({}));
    }

    /// Like [`Self::serve`], and merges `path` into the NodePathConfig's entry for the path.
    pub fn serve_path(&self, spec: Value, path: Value) {
        self.pool(spec);
        let path = json!({"path": self.path, "reserved": "0"}).with(path);
        self.config("all", json!({"paths": [path]}));
        self.served_by("3/3");
    }

    /// Creates the pool on a new disk of one node, and waits until it is Ready.
    pub fn serve_disk(&self, spec: Value, node: &str, filesystem: &str, size: &str) -> Disk {
        let disk = self.disk(node, "disk", filesystem, size);
        self.pool(spec);
        let path = json!({"path": disk.path, "reserved": "0"});
        self.config(node, json!({"nodeName": node, "paths": [path]}));
        self.served_by("1/1");
        disk
    }

    /// Waits until the pool is Ready and its `status.nodes` is `nodes`, such as `3/3`.
    #[track_caller]
    pub fn served_by(&self, nodes: &str) {
        self.wait(POOL, &self.name, |pool| is(pool, "Ready") && pool["status"]["nodes"] == nodes);
    }

    /// Applies a StorageClass of `pool` with `pattern` as its `pathPattern`, and returns its name.
    pub fn patterned_class(&self, pool: &str, pattern: &str) -> String {
        let name = format!("{pool}-patterned");
        self.apply(class(&name, json!({"pool": pool, "pathPattern": pattern})));
        name
    }
}
