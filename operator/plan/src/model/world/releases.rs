//! The claims that are to be released automatically, and what wakes their work.

use localpool_api::NodeName;

use super::{
    tables::World,
    work::{Wakes, Work},
};
use crate::model::{
    object::Key,
    view::{pod::Owner, pv::Pv},
};

impl World {
    /// Whether the Node has been deleted, or is tainted as out of service. NotReady is not enough:
    /// such a node may only be cut off, or rebooting.
    pub fn is_node_lost(&self, name: &NodeName) -> bool {
        self.node(name).is_none_or(|node| node.is_out_of_service())
    }

    /// The PVs of a namespace's claims that wait to be released, or are being released.
    pub fn pvs_to_release<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Pv> + use<'a> {
        self.pvs_to_release.get(namespace).filter_map(|name| self.pv(name))
    }

    pub(super) fn note_release(&mut self, change: [Option<&Pv>; 2], wakes: &mut Wakes) {
        self.pvs_to_release.update(change, |pv| {
            let is_marked = pv.node_lost_at.is_some() || pv.releasing.is_some();
            is_marked.then(|| (pv.claim.namespace.clone(), pv.name.clone())).into_iter().collect()
        });
        change
            .into_iter()
            .flatten()
            .for_each(|pv| self.wake_releases_in(&pv.claim.namespace, wakes));
    }

    /// Whether a replica may go depends on the other pods and claims of its namespace.
    pub(super) fn wake_releases_in(&self, namespace: &str, wakes: &mut Wakes) {
        for pv in self.pvs_to_release(namespace) {
            let claim = pv.claim_key();
            let owners = self.pods_naming(&claim).filter_map(|pod| match &pod.owner {
                Owner::Controller(uid) => Some(uid.as_str()),
                Owner::None | Owner::Job => None,
            });
            let workloads = owners.chain(pv.releasing.as_deref());
            wakes.now.extend(workloads.map(|uid| Work::Release(Key::new(namespace, uid))));
            wakes.soon.insert(Work::Claim(claim));
        }
    }

    pub(super) fn wake_releases(&self, wakes: &mut Wakes) {
        self.pvs_to_release.keys().for_each(|namespace| self.wake_releases_in(namespace, wakes));
    }
}
