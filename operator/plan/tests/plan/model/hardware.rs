//! What happens to nodes and disks.

use localpool_api::{Bytes, NodeName, Reason};
use localpool_plan::{
    agent::Stored,
    model::{Kind, PvPhase, Stage},
};
use serde_json::json;

use super::{
    Cluster,
    node::{Node, OnDisk, Sickness},
    people::Action,
    plugin::Command,
};
use crate::objects;

pub const HARDWARE_FAULTS: [Action; 7] = [
    Cluster::toggle_power,
    Cluster::lose_node,
    Cluster::toggle_partition,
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
        self.is_partitioned = false;
        for node in &mut self.nodes {
            (node.disk_is_away, node.sickness) = (false, None);
            self.api.create(Kind::Node, objects::node(node.name.as_str())).ok();
            if self.api.truth.is_node_lost(&node.name) {
                self.api.edit(Kind::Node, node.name.as_str(), json!({"spec": {"taints": null}}));
            }
        }
    }

    pub(super) fn toggle_power(&mut self) -> Option<()> {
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

    fn toggle_partition(&mut self) -> Option<()> {
        self.api.truth.pool_moves().next()?;
        self.is_partitioned ^= true;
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

    /// The files and the record of one of a bound volume's copies vanish, as when fsck clears them.
    fn destroy_any_volume(&mut self) -> Option<()> {
        let bound =
            self.api.truth.pvs().filter(|pv| pv.phase == PvPhase::Bound && pv.ours.is_some());
        let volume = self.rng.choice(bound.collect::<Vec<_>>())?.name.clone();
        let copies: Vec<_> = self.copies_on_disks(&volume).map(|(name, _)| name.clone()).collect();
        let copy = self.rng.choice(copies)?;
        // As documented, a request to make the copy that is still on its way would make it again, empty.
        let is_asked = self.api.truth.copy(&copy).is_some_and(|it| it.stage() == Stage::Creating);
        if is_asked || self.executor.is_creating(&copy.target()) {
            return None;
        }
        let OnDisk { found, .. } =
            self.nodes.iter_mut().find_map(|node| node.disk.remove(&copy))?;
        let is_spare = match found.state {
            Stored::Filling => true,
            Stored::Creating => copy.epoch() > 0,
            Stored::Trashed { .. } => found.superseded.is_some(),
            _ => false,
        };
        self.executor.oracle.destroyed.extend((!is_spare).then_some(volume));
        Some(())
    }
}
