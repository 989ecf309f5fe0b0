//! A node, or one path of it, as a person names it in a command.

use std::{convert::Infallible, fmt, str::FromStr};

use localpool_api::NodeName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub node: NodeName,
    pub path: Option<String>,
}

impl Place {
    pub fn includes(&self, node: &NodeName, path: &str) -> bool {
        self.node == *node && self.path.as_ref().is_none_or(|own| own == path)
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
