//! The JSON patch that turns one value into another, and touches nothing else.
//!
//! The stored object may have fields from a later release, which neither value shows. A patch keeps
//! them where a whole new spec or status would not. The `json-patch` crate compares lists by
//! position, which would move such a field from one item to another, so items are matched here by
//! what names them.

use serde_json::{Value, json};

/// The fields that name an item in the lists of our resources.
const NAMING_FIELDS: [&str; 6] = ["/id", "/type", "/name", "/path", "/pool", "/volume/path"];

/// The operations that turn `before` into `after`, at the JSON pointer `at`. They are valid only for
/// the version of the object that `before` was read from.
pub fn between(at: &str, before: Option<&Value>, after: &Value) -> Vec<Value> {
    match before {
        None => vec![json!({ "op": "add", "path": at, "value": after })],
        Some(before) if before == after => Vec::new(),
        Some(before) => match (before, after) {
            (Value::Object(before), Value::Object(after)) => {
                let field =
                    |name: &str| format!("{at}/{}", name.replace('~', "~0").replace('/', "~1"));
                let removed = before.keys().filter(|name| !after.contains_key(*name));
                let changed = after
                    .iter()
                    .flat_map(|(name, value)| between(&field(name), before.get(name), value));
                removed
                    .map(|name| json!({ "op": "remove", "path": field(name) }))
                    .chain(changed)
                    .collect()
            }
            (Value::Array(before), Value::Array(after))
                if !before.is_empty() && after.iter().all(Value::is_object) =>
            {
                between_lists(at, before, after)
            }
            // Unlike `replace`, this also works for a field that is absent and was read as its default.
            _ => between(at, None, after),
        },
    }
}

fn between_lists(at: &str, before: &[Value], after: &[Value]) -> Vec<Value> {
    let is_same_item = |one: &Value, other: &Value| {
        NAMING_FIELDS.iter().all(|field| one.pointer(field) == other.pointer(field))
    };
    let item = |index: usize| format!("{at}/{index}");
    let mut operations = Vec::new();
    // The stored list as the operations so far have left it.
    let mut stored: Vec<&Value> = before.iter().collect();
    for index in (0..stored.len()).rev() {
        if !after.iter().any(|wanted| is_same_item(stored[index], wanted)) {
            operations.push(json!({ "op": "remove", "path": item(index) }));
            stored.remove(index);
        }
    }
    for (index, wanted) in after.iter().enumerate() {
        let found = (index..stored.len()).find(|from| is_same_item(stored[*from], wanted));
        let old = found.map(|from| stored.remove(from));
        if let Some(from) = found.filter(|from| *from != index) {
            operations.push(json!({ "op": "move", "from": item(from), "path": item(index) }));
        }
        operations.extend(between(&item(index), old, wanted));
        stored.insert(index, wanted);
    }
    for index in (after.len()..stored.len()).rev() {
        operations.push(json!({ "op": "remove", "path": item(index) }));
    }
    operations
}
