//! The `pathPattern` parser.

use std::path::{Component, Path};

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use localpool_plan::rules::pattern::{Pattern, PatternError};
use proptest::prelude::*;
use serde_json::json;

use crate::objects;

fn render(pattern: &str, note: &str) -> Result<String, PatternError> {
    let mut claim = objects::claim("data", 1);
    let metadata = json!({"uid": "7", "labels": {"app": "db"}, "annotations": {"a.io/dir": note}});
    json_patch::merge(&mut claim["metadata"], &metadata);
    let claim: PersistentVolumeClaim = serde_json::from_value(claim).unwrap();
    Pattern::parse(pattern)?.render(&claim.into())
}

#[test]
fn the_forms_that_people_write_are_understood() {
    let table = [
        ("{{ .PVC.Namespace }}/{{ .PVC.Name }}/", "shop/data"),
        ("{{.PVC.Namespace}}-{{.PVName}}", "shop-pvc-7"),
        ("{{ .PVC.ObjectMeta.Name }}\n", "data"),
        ("x {{- .PVC.Labels.app -}} y", "xdby"),
        (r#"{{ index .PVC.Annotations "a.io/dir" }}/{{ .PVC.UID }}"#, "mine/7"),
    ];
    for (pattern, directory) in table {
        assert_eq!(render(pattern, "mine").as_deref(), Ok(directory), "{pattern}");
    }
}

#[test]
fn the_rest_is_refused_with_its_cause() {
    let table = [
        ("{{ .PVC.Name | lower }}", "supported forms"),
        ("{{ if .PVC.Name }}x{{ end }}", "supported forms"),
        ("{{ .PVC.Name", "does not close"),
        ("../{{ .PVC.Name }}", "must be relative"),
        ("/{{ .PVC.Name }}", "must be relative"),
        ("{{ .PVC.Labels.team }}", "label \"team\""),
        (&"x".repeat(513), "longer than 512"),
    ];
    for (pattern, says) in table {
        let refusal = render(pattern, "mine").unwrap_err().to_string();
        assert!(refusal.contains(says), "{pattern}: {refusal}");
    }
}

proptest! {
    #[test]
    fn no_pattern_or_annotation_leaves_the_path(
        pattern in r#"(\{\{|\}\}|\.|/|-| |é|\.PVName|\{\{ index \.PVC\.Annotations "a\.io/dir" \}\}){0,8}"#,
        note in r"(\.|/|x|\n|localpool){0,4}",
    ) {
        if let Ok(directory) = render(&pattern, &note) {
            let is_plain = |part| matches!(part, Component::Normal(name) if name != ".localpool");
            prop_assert!(!directory.is_empty() && Path::new(&directory).components().all(is_plain));
        }
    }
}
