//! Turns files and embedded text into YAML documents.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde_json::Value;

use super::error::{Result, SourceError};

const SIZE_LIMIT: u64 = 4 << 20;

/// Reads one byte past the size limit at most, so that `decode` can tell what is too large.
pub fn read_limited(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn decode(bytes: &[u8]) -> Result<String> {
    if bytes.len() as u64 > SIZE_LIMIT {
        return Err(SourceError::TooLarge);
    }
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        return Err(SourceError::Encoding);
    }
    Ok(text.into_owned())
}

/// The documents of `text`, with each List replaced by its items.
pub fn parse(text: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(text)
        .map_err(|error| SourceError::Syntax(error.without_snippet().to_string()))?;
    let items = documents.into_iter().flat_map(|document| match document["items"].as_array() {
        Some(items) => items.clone(),
        None => vec![document],
    });
    Ok(items.filter(|item| !item.is_null()).collect())
}

/// Like `parse`, for text that the input holds or refers to. `what` names it in an error.
pub fn parse_part(text: &str, what: &str) -> Result<Vec<Value>> {
    parse(text).map_err(|error| SourceError::Part(what.into(), Box::new(error)))
}

/// The text of a file that a kustomization in `directory` names, if that file is there.
pub fn read_beside(directory: Option<&Path>, name: &str) -> Result<Option<String>> {
    let Some(path) = directory.map(|it| it.join(name)).filter(|path| path.is_file()) else {
        return Ok(None);
    };
    let what = format!("the file {name}");
    let bytes = File::open(path).and_then(read_limited);
    let bytes = bytes.map_err(|error| SourceError::Unreadable(format!("{what} ({error})")))?;
    decode(&bytes).map(Some).map_err(|error| SourceError::Part(what, Box::new(error)))
}
