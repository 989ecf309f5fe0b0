//! Node names, and the label value that stands for one.

use std::{borrow::Borrow, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::shortened;

/// The name of a Node object, which may differ from its hostname label.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct NodeName(#[schemars(length(max = 253))] String);

impl NodeName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The value of [`names::NODE`](crate::names::NODE) for this node.
    pub fn label(&self) -> String {
        shortened(&self.0, 63)
    }
}

impl<T: Into<String>> From<T> for NodeName {
    fn from(name: T) -> Self {
        Self(name.into())
    }
}

impl Borrow<str> for NodeName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_get_distinct_labels_that_never_change() {
        let label = |suffix| NodeName::from(format!("{}.{suffix}", "n".repeat(62))).label();
        assert_eq!(NodeName::from("n".repeat(63)).label(), "n".repeat(63));
        assert_ne!(label("a"), label("b"));
        // Stored in the immutable node affinity of every PV.
        assert_eq!(label("a"), format!("{}-25f20011025feaba", "n".repeat(46)));
    }
}
