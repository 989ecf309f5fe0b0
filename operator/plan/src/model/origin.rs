//! What the name of a directory without a record tells of the volume that it was.

use super::{names::CopyName, object::Key};

/// The length of `pvc-` and a UID.
const PV_NAME_LENGTH: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    /// The name of the copy that it was.
    pub name: &'a str,
    /// The namespace and name of its claim. The trash does not tell them.
    pub claim: Option<(&'a str, &'a str)>,
}

impl Origin<'_> {
    pub fn claim_key(&self) -> Option<Key> {
        self.claim.map(|(namespace, name)| Key::new(namespace, name))
    }
}

/// `None` unless `directory`, relative to its path, is named as a volume without a `pathPattern`
/// is, or lies in the trash. Any other may be somebody else's.
pub fn origin(directory: &str) -> Option<Origin<'_>> {
    if let Some(in_trash) = directory.strip_prefix(".localpool/volumes/") {
        let name =
            [".data", ".old", ".part", ".snap"].iter().find_map(|it| in_trash.strip_suffix(it))?;
        return Some(Origin { name, claim: None });
    }
    let (name, claim) = directory.split_once('_')?;
    let is_ours = CopyName::from(name).volume().as_str().len() == PV_NAME_LENGTH
        && name.starts_with("pvc-")
        && !directory.contains('/');
    Some(Origin { name, claim: Some(claim.split_once('_')?) }).filter(|_| is_ours)
}
