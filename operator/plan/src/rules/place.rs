//! A node, or one path of it, as a person names it in a command.

use std::{convert::Infallible, fmt, str::FromStr};

use localpool_api::NodeName;

use super::lineage::data_of;
use crate::model::{Pv, VolumeCopy, World};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub node: NodeName,
    pub path: Option<String>,
}

impl Place {
    pub fn includes(&self, node: &NodeName, path: &str) -> bool {
        self.node == *node && self.path.as_ref().is_none_or(|own| own == path)
    }

    /// Whether the PV's data is here. Until a move is committed, that goes by its source.
    pub(crate) fn has_data_of(&self, pv: &Pv) -> bool {
        data_of(pv).is_some_and(|(node, record)| self.includes(node, &record.path))
    }

    /// The copies of volumes that are here, without snapshots.
    pub(crate) fn copies<'a>(&self, world: &'a World) -> impl Iterator<Item = &'a VolumeCopy> {
        world.copies_on(&self.node).filter(|it| self.includes(&it.spec.node, &it.spec.volume.path))
    }
}

impl FromStr for Place {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let (node, path) = text.split_once(':').map_or((text, None), |(n, p)| (n, Some(p)));
        Ok(Self { node: node.into(), path: path.map(|path| path.trim_end_matches('/').into()) })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "{}:{path}", self.node),
            None => write!(f, "{}", self.node),
        }
    }
}
