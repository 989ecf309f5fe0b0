//! `import -f`, which needs no cluster.

#![cfg(test)]

mod config;
mod gitops;
mod reclaim_policy;
mod scripts;

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

const CONFIG: &str = include_str!("../inputs/config.json");
const VALUES: &str = include_str!("../inputs/values.yaml");
const HELM_RELEASE: &str = include_str!("../inputs/helm-release.yaml");
const APPLICATION: &str = include_str!("../inputs/application.yaml");
const KUSTOMIZATION: &str = include_str!("../inputs/kustomization.yaml");

const CREATE: &str = "mkdir -p -m 777 $VOL_DIR";
const ERASE: &str = "rm -fr $VOL_DIR";

/// The resources, or null after a refusal; and what it said.
fn import(input: impl AsRef<[u8]>) -> (Value, String) {
    import_with(&[], input)
}

fn import_with(options: &[&str], input: impl AsRef<[u8]>) -> (Value, String) {
    run(&[&["-f", "-"], options].concat(), input)
}

fn run(options: &[&str], input: impl AsRef<[u8]>) -> (Value, String) {
    let mut child = Command::new(env!("CARGO_BIN_EXE_kubectl-localpool"))
        .args(["import", "-o", "json"])
        .args(options)
        .env("KUBECONFIG", "/dev/null")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It stops reading what is too large.
    child.stdin.take().unwrap().write_all(input.as_ref()).ok();
    let output = child.wait_with_output().unwrap();
    let list: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    assert_eq!(output.status.code(), Some(list.is_null().into()));
    (list["items"].clone(), String::from_utf8(output.stderr).unwrap())
}

fn paths() -> Value {
    json!([{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["/mnt/db"]}])
}

fn config() -> String {
    json!({"nodePathMap": paths()}).to_string()
}

fn retaining_values() -> Value {
    json!({"nodePathMap": paths(), "storageClass": {"reclaimPolicy": "Retain"}})
}

fn config_map(data: Value) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": "local-path-config"}, "data": data})
}

/// The class local-path, with `fields` added.
fn class(fields: Value) -> Value {
    let mut class = json!({"kind": "StorageClass", "metadata": {"name": "local-path"}, "provisioner": "rancher.io/local-path"});
    json_patch::merge(&mut class, &fields);
    class
}

fn documents(documents: &[Value]) -> String {
    documents.iter().map(|document| format!("---\n{document}\n")).collect()
}

/// A class with the policy Delete, and a ConfigMap with these scripts.
fn with_scripts(setup: &str, teardown: &str) -> String {
    let data = json!({"config.json": config(), "setup": setup, "teardown": teardown});
    documents(&[class(json!({"reclaimPolicy": "Delete"})), config_map(data)])
}

/// Asserts that the outcome is the pool local-path on /mnt/db, and returns what was said.
#[track_caller]
fn assert_pool((resources, said): (Value, String), spec: Value) -> String {
    let found: Vec<_> = (resources.as_array().into_iter().flatten())
        .map(|it| json!([it["metadata"]["name"], it["spec"]]))
        .collect();
    let paths = json!({"pool": "local-path", "paths": [{"path": "/mnt/db"}]});
    assert_eq!(json!(found), json!([["local-path", spec], ["local-path", paths]]), "{said}");
    said
}

#[track_caller]
fn assert_retains(input: impl ToString) -> String {
    assert_pool(import(input.to_string()), json!({"reclaimPolicy": "Retain"}))
}

#[track_caller]
fn assert_refused(input: impl ToString, cause: &str) {
    let (resources, said) = import(input.to_string());
    assert!(resources.is_null() && said.contains(cause), "{}\n{said}", input.to_string());
}

#[track_caller]
fn assert_no_warning(said: String) {
    assert!(!said.contains("warning"), "{said}");
}
