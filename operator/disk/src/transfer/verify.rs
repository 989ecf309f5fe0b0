//! The check that ends a last round. It trusts neither rsync nor the last list.

use super::{
    list::{Reader, shown},
    lister::Lister,
    tree::Tree,
    wire::Wire,
};
use crate::Result;

/// Fails unless the target has exactly the names of the list, with their kinds, sizes, owners, modes
/// and mtimes.
pub(super) fn verify(tree: &Tree<'_>, mut list: Reader, wire: &Wire<'_>) -> Result<()> {
    let mut target = Lister::new(tree);
    loop {
        wire.check()?;
        let listed = list.next().map_err(tree.copy.failed("read the file list of"))?;
        let why = match (listed, target.next()?) {
            (None, None) => return Ok(()),
            (Some(listed), Some(found)) if listed.path == found.path => {
                let Some(attribute) = listed.difference(&found) else { continue };
                format!("the copy of {:?} has another {attribute}", shown(&listed.path))
            }
            (Some(listed), Some(found)) if found.path < listed.path => {
                format!("only the copy has {:?}", shown(&found.path))
            }
            (None, Some(found)) => format!("only the copy has {:?}", shown(&found.path)),
            (Some(listed), _) => format!("the copy lacks {:?}", shown(&listed.path)),
        };
        return Err(wire.failure(why));
    }
}
