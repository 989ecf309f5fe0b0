//! Who may read a copy: only the copies, on the nodes, that its own PoolVolume names.

use localpool_api::{Intent, NodeName, Outgoing, OutgoingStep, PauseLimit};

use super::{
    found::{CopyOnPath, Stored},
    inventory::Inventory,
};
use crate::model::{CopyName, VolumeCopy};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadRefusal {
    #[error("the agent has not been asked to send {copy} to {reader} on {node}")]
    NotSent { copy: CopyName, reader: CopyName, node: NodeName },
    #[error("{0} cannot be read now; see `kubectl get poolvolume {0} -o yaml`")]
    NotReadable(CopyName),
}

impl Inventory {
    /// Whether any copy here is to be sent to `node`. Only then is that node's key looked up.
    pub fn sends_to(&self, node: &NodeName) -> bool {
        self.pool_volumes.values().any(|copy| {
            being_sent(copy).is_some_and(|it| it.to.node == *node)
                || copy.spec.readers.iter().any(|it| it.node == *node)
        })
    }

    /// Gives the PoolVolume of the copy `name`, if the copy `reader` on `node` may read it.
    pub fn check_reader(
        &self,
        name: &CopyName,
        node: &NodeName,
        reader: &CopyName,
    ) -> Result<&VolumeCopy, ReadRefusal> {
        let is_reader = |it: &Outgoing| it.to.node == *node && it.to.name == reader.as_str();
        let takes_instant = |copy| pause_limit(copy, node, reader).is_some();
        let copy = (self.pool_volumes.get(name))
            .filter(|it| takes_instant(it) || being_sent(it).is_some_and(is_reader));
        let copy = copy.ok_or_else(|| ReadRefusal::NotSent {
            copy: name.clone(),
            reader: reader.clone(),
            node: node.clone(),
        })?;
        let found = self.entry(&CopyOnPath::of(copy)).map(|entry| &entry.found);
        let is_readable = found.is_some_and(|found| {
            found.belongs_to(copy)
                && matches!(found.state, Stored::Ready | Stored::SetAside | Stored::Snapshot)
                && found.superseded.as_ref().is_none_or(|it| it.is_for(reader.as_str()))
        });
        is_readable.then_some(copy).ok_or_else(|| ReadRefusal::NotReadable(name.clone()))
    }
}

/// How long `reader` on `node` may pause the copy's writers, if it may take an instant of it.
pub fn pause_limit<'a>(
    copy: &'a VolumeCopy,
    node: &NodeName,
    reader: &CopyName,
) -> Option<&'a PauseLimit> {
    let mut readers = copy.spec.readers.iter().filter(|_| copy.spec.intent == Intent::Keep);
    readers.find(|it| it.node == *node && it.name == reader.as_str()).map(|it| &it.pause)
}

fn being_sent(copy: &VolumeCopy) -> Option<&Outgoing> {
    let outgoing = copy.spec.outgoing.as_ref().filter(|_| copy.spec.intent == Intent::Keep);
    outgoing.filter(|outgoing| outgoing.step != OutgoingStep::Retire)
}
