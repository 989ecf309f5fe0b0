//! Who may read a copy: the one copy, on the one node, that its own PoolVolume names.

use localpool_api::{Intent, NodeName, Outgoing, OutgoingStep};

use super::{
    found::{CopyOnPath, Stored},
    inventory::Inventory,
};
use crate::model::{CopyName, VolumeCopy};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadRefusal {
    #[error("no move sends {copy} to {reader} on {node}")]
    NotSent { copy: CopyName, reader: CopyName, node: NodeName },
    #[error("{0} cannot be read now; see `kubectl get poolvolume {0} -o yaml`")]
    NotReadable(CopyName),
}

impl Inventory {
    /// Whether any copy here is to be sent to `node`. Only then is that node's key looked up.
    pub fn sends_to(&self, node: &NodeName) -> bool {
        self.pool_volumes.values().filter_map(being_sent).any(|it| it.to.node == *node)
    }

    /// Gives the PoolVolume of the copy `name`, if the copy `reader` on `node` may read it.
    pub fn check_reader(
        &self,
        name: &CopyName,
        node: &NodeName,
        reader: &CopyName,
    ) -> Result<&VolumeCopy, ReadRefusal> {
        let is_reader = |it: &Outgoing| it.to.node == *node && it.to.name == reader.as_str();
        let copy = self.pool_volumes.get(name).filter(|it| being_sent(it).is_some_and(is_reader));
        let copy = copy.ok_or_else(|| ReadRefusal::NotSent {
            copy: name.clone(),
            reader: reader.clone(),
            node: node.clone(),
        })?;
        let found = self.entry(&CopyOnPath::of(copy)).map(|entry| &entry.found);
        let is_readable = found.is_some_and(|found| {
            found.belongs_to(copy)
                && matches!(found.state, Stored::Ready | Stored::SetAside)
                && found.superseded.as_ref().is_none_or(|it| it.is_for(reader.as_str()))
        });
        is_readable.then_some(copy).ok_or_else(|| ReadRefusal::NotReadable(name.clone()))
    }
}

fn being_sent(copy: &VolumeCopy) -> Option<&Outgoing> {
    let outgoing = copy.spec.outgoing.as_ref().filter(|_| copy.spec.intent == Intent::Keep);
    outgoing.filter(|outgoing| outgoing.step != OutgoingStep::Retire)
}
