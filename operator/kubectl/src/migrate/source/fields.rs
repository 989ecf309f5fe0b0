//! Reads an object key by key, so that the keys nobody asked for can be checked.

use serde_json::Value;

use super::error::{Result, SourceError};

/// A key with one of these in its name is about what happens to a deleted claim's data.
const KEEPING_WORDS: [&str; 8] =
    ["reclaim", "retain", "retention", "teardown", "archive", "ondelete", "keepdata", "preserve"];

/// Maps whose keys are the user's own words, and mean nothing to the provisioner.
const FREE_FORM: [&str; 4] = ["annotations", "labels", "selector", "managedfields"];

/// The keys of an object that have not been taken yet. Letter case is ignored, as Go does.
pub struct Fields<'a>(pub Vec<(&'a String, &'a Value)>);

impl<'a> Fields<'a> {
    pub fn of(value: &'a Value, what: &str) -> Result<Self> {
        match value {
            Value::Null => Ok(Self(Vec::new())),
            Value::Object(map) => Ok(Self(map.iter().collect())),
            _ => Err(SourceError::Shape(what.into(), "an object")),
        }
    }

    pub fn take(&mut self, name: &str) -> &'a Value {
        let index = self.0.iter().position(|(key, _)| key.eq_ignore_ascii_case(name));
        index.map_or(&Value::Null, |index| self.0.remove(index).1)
    }

    pub fn take_list(&mut self, name: &str) -> Result<&'a [Value]> {
        list(self.take(name), name)
    }

    /// `None` for a key that is missing or an empty string.
    pub fn take_text(&mut self, name: &str) -> Result<Option<&'a str>> {
        Ok(text(self.take(name), name)?.filter(|text| !text.is_empty()))
    }

    /// Fails if a key that is left, at any depth, looks as if it decides whether data is kept.
    pub fn refuse_keeping_keys(&self, owner: &str) -> Result<()> {
        match self.0.iter().find_map(|(key, value)| keeping_key(key, value)) {
            Some(path) => Err(SourceError::UnknownKey(format!("{path} in {owner}"))),
            None => Ok(()),
        }
    }
}

pub fn list<'a>(value: &'a Value, what: &str) -> Result<&'a [Value]> {
    match value {
        Value::Null => Ok(&[]),
        Value::Array(list) => Ok(list),
        _ => Err(SourceError::Shape(what.into(), "a list")),
    }
}

pub fn text<'a>(value: &'a Value, what: &str) -> Result<Option<&'a str>> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        _ => Err(SourceError::Shape(what.into(), "a string")),
    }
}

/// Whether a Helm template's `if` takes the value as true.
pub fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_u64() != Some(0),
        Value::String(text) => !text.is_empty(),
        Value::Array(list) => !list.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

pub fn is_retain(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("Retain"))
}

/// The letters of `name` in lower case, so that `local-path` and `localPath` compare equal.
pub fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphabetic).map(|it| it.to_ascii_lowercase()).collect()
}

/// The dotted path of the first key, from this one down, that is about keeping data.
fn keeping_key(key: &str, value: &Value) -> Option<String> {
    let name = letters(key);
    if FREE_FORM.iter().any(|suffix| name.ends_with(suffix)) {
        return None;
    }
    // The value gives away a key whose name is misspelt.
    if is_retain(value) || KEEPING_WORDS.iter().any(|word| name.contains(word)) {
        return Some(key.into());
    }
    let inner = match value {
        Value::Object(map) => map.iter().find_map(|(key, value)| keeping_key(key, value)),
        Value::Array(list) => {
            (list.iter().enumerate()).find_map(|(at, item)| keeping_key(&at.to_string(), item))
        }
        _ => None,
    };
    inner.map(|inner| format!("{key}.{inner}"))
}
