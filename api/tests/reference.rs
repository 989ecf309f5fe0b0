//! `docs/reference.md` is generated from the types. `UPDATE_CRDS=1 cargo test` rewrites it.

#![cfg(test)]

use std::{env, fmt::Write, fs, path::Path};

use localpool_api::Reason;
use serde_json::{Value, json};

fn add_fields(page: &mut String, schema: &Value, parent: &str) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (item, brackets) = field.get("items").map_or((field, ""), |item| (item, "[]"));
        let path = format!("{parent}.{name}{brackets}");
        let code =
            |value: &Value| format!("`{}`", value.as_str().map_or(value.to_string(), Into::into));
        let values = match item["enum"].as_array() {
            Some(all) => {
                all.iter().filter(|it| !it.is_null()).map(code).collect::<Vec<_>>().join(", ")
            }
            None => item["type"].as_str().unwrap_or("string").into(),
        };
        let default = match &field["default"] {
            _ if schema["required"].as_array().is_some_and(|all| all.contains(&json!(name))) => {
                "required".into()
            }
            Value::Null | Value::Object(_) => String::new(),
            value => code(value),
        };
        let meaning = field["description"].as_str().unwrap().replace('\n', " ");
        writeln!(page, "| `{path}` | {values} | {default} | {meaning} |").unwrap();
        if !["nodeSelector", "conditions"].contains(&name.as_str()) {
            add_fields(page, item, &path);
        }
    }
}

#[test]
fn the_committed_reference_matches_the_types() {
    let mut page =
        "# Reference\n\nGenerated from `api/` by `UPDATE_CRDS=1 cargo test`.\n".to_owned();
    for crd in
        localpool_api::crds().into_iter().filter(|it| !it.spec.names.kind.starts_with("Pool"))
    {
        let schema = &json!(crd.spec.versions[0].schema)["openAPIV3Schema"]["properties"];
        let heading = "| Field | Values | Default | Meaning |\n|---|---|---|---|";
        writeln!(page, "\n## {}\n\n{heading}", crd.spec.names.kind).unwrap();
        ["spec", "status"].iter().for_each(|part| add_fields(&mut page, &schema[part], part));
    }
    page += "\n## Reasons\n\n| Reason | Event type | Meaning |\n|---|---|---|\n";
    for reason in Reason::ALL {
        let kind = if reason.is_fault() { "Warning" } else { "Normal" };
        writeln!(page, "| `{reason}` | {kind} | {} |", reason.meaning()).unwrap();
    }

    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference.md");
    if env::var_os("UPDATE_CRDS").is_some() {
        fs::write(&file, &page).unwrap();
    }
    let committed = fs::read_to_string(&file).unwrap_or_default();
    assert!(committed == page, "docs/reference.md is out of date; run UPDATE_CRDS=1 cargo test");
}
