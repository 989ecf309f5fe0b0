//! Checks on the names and paths that callers hand in.

use std::path::{Component, Path};

use crate::{Error, Result};

/// Leaves room for our suffixes within a file name's 255 bytes.
pub const MAX_NAME_LENGTH: usize = 250;
pub const MAX_DIRECTORY_LENGTH: usize = 1024;
const MAX_COMPONENT_LENGTH: usize = 255;
const MAX_PATH_LENGTH: usize = 2048;

/// The directory of our own files in each configured path.
pub(crate) const METADATA: &str = ".localpool";

pub(crate) fn check_name(name: &str) -> Result<()> {
    let fits = name.len() <= MAX_NAME_LENGTH
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    if fits {
        return Ok(());
    }
    let why = format!(
        "use up to {MAX_NAME_LENGTH} letters, digits, '-', '.' and '_', starting with a letter or digit"
    );
    Err(Error::invalid("volume name", name, why))
}

pub(crate) fn check_directory(directory: &str) -> Result<()> {
    let any_part = |test: fn(&str) -> bool| directory.split('/').any(test);
    let why = if directory.len() > MAX_DIRECTORY_LENGTH {
        format!("it is longer than {MAX_DIRECTORY_LENGTH} bytes")
    } else if any_part(|part| part.len() > MAX_COMPONENT_LENGTH) {
        format!("a part of it is longer than {MAX_COMPONENT_LENGTH} bytes")
    } else if any_part(|part| matches!(part, "" | "." | "..")) {
        "it must be relative, and no part may be empty, '.' or '..'".to_owned()
    } else if any_part(|part| part.eq_ignore_ascii_case(METADATA)) {
        format!("{METADATA} is reserved for records")
    } else if directory.contains(char::is_control) {
        "it holds a control character".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::invalid("directory", directory, why))
}

pub(crate) fn check_host_path(path: &Path) -> Result<()> {
    let why = match path.to_str() {
        None => "it is not UTF-8".to_owned(),
        Some(text) if text.len() > MAX_PATH_LENGTH => {
            format!("it is longer than {MAX_PATH_LENGTH} bytes")
        }
        Some(text) if text.contains(char::is_control) => "it holds a control character".to_owned(),
        _ if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) => {
            "it must be absolute, and must not contain '..'".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Error::invalid("path", path.display(), why))
}
