//! What the user may read: the whole cluster, or only one namespace.

use std::collections::BTreeMap;

use localpool_api::Cause;
use localpool_plan::{
    model::{Claim, Key, Timestamp, World},
    rules::claim::{assess::explain, state::Verdict},
};

use crate::{
    cluster::Cluster,
    error::{Error, Result},
};

pub struct Readable {
    pub world: World,
    /// The controller's message for each claim, if only the namespace could be read.
    messages: Option<BTreeMap<Key, String>>,
}

impl Readable {
    pub fn read(cluster: &Cluster) -> Result<Self> {
        match cluster.read_world() {
            Err(Error::NotAReader(_)) => {
                let (world, messages) = cluster.read_namespace()?;
                Ok(Self { world, messages: Some(messages) })
            }
            world => world.map(Self::from),
        }
    }

    pub fn is_whole_cluster(&self) -> bool {
        self.messages.is_none()
    }

    /// Worked out as the controller does it, or else read from what that has written on the claim.
    pub fn verdict(&self, claim: &Claim) -> Option<Verdict> {
        let Some(messages) = &self.messages else {
            return explain(&self.world, claim, Timestamp::now());
        };
        let (state, reason) = claim.mark().filter(|_| !claim.meta.terminating)?;
        let message = messages.get(&claim.meta.key).cloned().unwrap_or_default();
        Some(Verdict { state, cause: Cause::new(reason, message) })
    }
}

impl From<World> for Readable {
    fn from(world: World) -> Self {
        Self { world, messages: None }
    }
}
