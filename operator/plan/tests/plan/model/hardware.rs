//! What happens to nodes and disks.

use localpool_api::{Bytes, NodeName, Reason};
use localpool_plan::model::{Kind, PvPhase};

use super::{
    Cluster,
    node::{Node, Sickness},
    people::Action,
    plugin::Command,
};
use crate::objects;

pub const HARDWARE_FAULTS: [Action; 6] = [
    Cluster::toggle_power,
    Cluster::lose_node,
    Cluster::toggle_disk,
    Cluster::change_sickness,
    Cluster::change_free_space,
    Cluster::destroy_any_volume,
];

impl Cluster {
    pub(super) fn node(&self, name: &NodeName) -> &Node {
        self.nodes.iter().find(|node| node.name == *name).unwrap()
    }

    /// Nodes and disks come back. Destroyed files do not, and the disks stay as full as they are.
    pub(super) fn mend_hardware(&mut self) {
        for name in self.powered_off.clone() {
            self.power_on(&name);
        }
        for node in &mut self.nodes {
            (node.disk_is_away, node.sickness) = (false, None);
            self.api.create(Kind::Node, objects::node(node.name.as_str())).ok();
        }
    }

    fn toggle_power(&mut self) -> Option<()> {
        let name = self.any_node();
        match self.powered_off.contains(&name) {
            true => self.power_on(&name),
            false => self.power_off(&name),
        }
        Some(())
    }

    /// A node dies, and an administrator gives up its volumes.
    fn lose_node(&mut self) -> Option<()> {
        let name = self.any_node();
        (self.powered_off.is_empty() && self.api.truth.node(&name).is_some()).then_some(())?;
        self.power_off(&name);
        self.sync_node(&name);
        self.start(Command::Release(name));
        Some(())
    }

    fn toggle_disk(&mut self) -> Option<()> {
        let node = self.rng.choice(&mut self.nodes)?;
        node.disk_is_away ^= true;
        self.past_disk_faults.insert((node.name.clone(), Reason::DiskMissing));
        Some(())
    }

    fn change_sickness(&mut self) -> Option<()> {
        let sickness = self.rng.choice([None, Some(Sickness::Hung), Some(Sickness::ReadOnly)])?;
        let node = self.rng.choice(&mut self.nodes)?;
        node.sickness = sickness;
        let name = node.name.clone();
        self.past_disk_faults.extend(self.sickness_of(&name).map(|reason| (name, reason)));
        Some(())
    }

    fn change_free_space(&mut self) -> Option<()> {
        let (node, taken) = (self.rng.choice(&mut self.nodes)?, Bytes::gib(self.rng.u64(..8)));
        node.use_space(taken);
        self.used_by_others.insert(node.name.clone(), taken);
        Some(())
    }

    /// A bound volume's files and its record vanish, as when fsck clears them.
    fn destroy_any_volume(&mut self) -> Option<()> {
        let bound =
            self.api.truth.pvs().filter(|pv| pv.phase == PvPhase::Bound && pv.ours.is_some());
        let volume = self.rng.choice(bound.collect::<Vec<_>>())?.name.clone();
        self.nodes.iter_mut().find_map(|node| node.disk.remove(&volume.first_copy()))?;
        self.executor.oracle.destroyed.insert(volume);
        Some(())
    }
}
