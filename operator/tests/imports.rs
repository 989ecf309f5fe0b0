//! Checks that no files import each other in a circle, and that layers use only earlier layers.
//!
//! A file imports another if it names an item that the other defines, in a `use` or in a path.
//! Re-exports are followed to the definition. A `mod` declaration is no import, and neither is a
//! `pub use` of an item that the file does not otherwise name.
//!
//! The check reads source text and knows no types. So it does not see a call of a method whose
//! `impl` block is in another file than its type.

#![cfg(test)]

mod imports {
    pub mod graph;
    mod parse;
    mod resolve;
}

use std::{fs, path::Path};

use imports::graph::ImportGraph;

const PLAN_LAYERS: &[&str] = &["model", "rules", "effect", "procedure", "reconcile", "agent"];
const SANDBOX_LAYERS: &[&str] =
    &["host", "state", "tools", "build", "cluster", "sandbox.rs", "workflow", "cli.rs", "main.rs"];

/// Reads the crate whose root file is `root`, relative to `operator/`.
fn read(root: &str) -> ImportGraph {
    ImportGraph::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(root))
}

#[track_caller]
fn assert_none(problems: Vec<String>) {
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}

#[test]
fn plan_has_no_import_circles() {
    assert_none(read("plan/src/lib.rs").circles());
}

#[test]
fn plan_keeps_to_its_layers() {
    assert_none(read("plan/src/lib.rs").layer_breaches(PLAN_LAYERS));
}

#[test]
fn the_sandbox_has_no_import_circles() {
    assert_none(read("sandbox/src/lib.rs").circles());
}

#[test]
fn the_sandbox_keeps_to_its_layers() {
    assert_none(read("sandbox/src/lib.rs").layer_breaches(SANDBOX_LAYERS));
}

#[test]
fn the_end_to_end_tests_have_no_import_circles() {
    assert_none(read("sandbox/tests/e2e/main.rs").circles());
}

#[test]
fn the_benchmarks_have_no_import_circles() {
    assert_none(read("sandbox/examples/bench/main.rs").circles());
}

/// Writes a crate to a temporary directory, and returns its circles and its layer breaches.
fn check_made_up_crate(files: &[(&str, &str)]) -> (Vec<String>, Vec<String>) {
    let dir = tempfile::tempdir().unwrap();
    for (name, source) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, source).unwrap();
    }
    let graph = ImportGraph::read(&dir.path().join("lib.rs"));
    (graph.circles(), graph.layer_breaches(&["low", "high"]))
}

#[test]
fn a_circle_and_a_layer_breach_are_found_through_re_exports() {
    let (circles, breaches) = check_made_up_crate(&[
        ("lib.rs", "mod high; mod low; mod loose; pub use high::Top;"),
        ("high/mod.rs", "mod top; pub use top::*;"),
        ("high/top.rs", "use crate::low::base; pub struct Top;"),
        ("low/mod.rs", "pub fn base(_: crate::Top) {}"),
        ("loose.rs", ""),
    ]);

    let circle = "These files import each other in a circle:\n  \
        high/top.rs imports `base` from low/mod.rs\n  \
        low/mod.rs imports `Top` from high/top.rs";
    assert_eq!(circles, [circle]);
    assert_eq!(
        breaches,
        [
            "loose.rs lies in none of the layers low, high.",
            "low/mod.rs imports `Top` from high/top.rs, which is not in its layer or an earlier one.",
        ]
    );
}

/// Whether a parent with this source imports its child, which imports an item of the parent.
fn imports_child(parent: &str) -> bool {
    let parent = format!("mod child; struct Shared; {parent}");
    let child = "use super::Shared; pub fn child() {} pub struct Item; constants! { MADE }";
    let files = [("lib.rs", "mod low;"), ("low/mod.rs", &parent), ("low/child.rs", child)];
    !check_made_up_crate(&files).0.is_empty()
}

#[test]
fn every_way_to_name_an_item_is_an_import() {
    for parent in [
        "use self::child::Item;",
        "use crate::low::child::{self as other}; fn f() { other::child() }",
        "use child::*; fn f(_: Item) {}",
        "use child::*; fn f() -> u8 { MADE }",
        "pub use child::child; fn f() { let child = child(); }",
        "pub use child::Item as Other; impl Other {}",
        "fn f() { use child::Item; }",
        "fn f() { child::Item::new() }",
        "fn f() { assert!(matches!(x, crate::low::child::Item)) }",
        "mod tests { use super::child::Item; }",
    ] {
        assert!(imports_child(parent), "{parent}");
    }
}

#[test]
fn declarations_re_exports_and_local_variables_are_not_imports() {
    for parent in [
        "",
        "pub use child::Item;",
        "pub(crate) use child::*;",
        "pub use child::*; fn f(child: u8) -> u8 { child }",
        "pub use child::*; fn f() { assert!(x.child()) }",
        "pub use child::*; use std::other::Item; fn f(_: Item) {}",
    ] {
        assert!(!imports_child(parent), "{parent}");
    }
}
