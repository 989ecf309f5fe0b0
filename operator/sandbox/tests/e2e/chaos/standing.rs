//! The faults that have not been healed yet: at most one on each node.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::fault::Fault;
use crate::harness::*;

pub struct Standing<'a> {
    case: &'a Case,
    by_node: BTreeMap<String, (Fault, Disk)>,
}

impl<'a> Standing<'a> {
    pub fn new(case: &'a Case) -> Self {
        Self { case, by_node: BTreeMap::new() }
    }

    pub fn inflict(&mut self, fault: Fault, disk: &Disk, victim: Option<&Value>) {
        let earlier = self.by_node.insert(disk.node.clone(), (fault, disk.clone()));
        assert!(earlier.is_none(), "{earlier:?} was never healed");
        fault.inflict(disk, victim);
    }

    /// Heals this node and perhaps others, so that one more fault makes at most two nodes ill.
    pub fn make_way_on(&mut self, node: &str, rng: &mut fastrand::Rng) {
        self.heal(node);
        let other = match self.by_node.len() {
            0 | 1 => rng.choice(NODES).unwrap().to_owned(),
            _ => rng.choice(self.by_node.keys()).unwrap().clone(),
        };
        self.heal(&other);
    }

    pub fn heal_all(&mut self) {
        NODES.into_iter().for_each(|node| self.heal(node));
    }

    fn heal(&mut self, node: &str) {
        if let Some((fault, disk)) = self.by_node.remove(node) {
            fault.heal(&disk, self.case);
        }
    }

    /// Whether reading from this disk would hang or fail, through no fault of localpool's.
    pub fn blocks_reading(&self, disk: &Disk) -> bool {
        match self.by_node.get(&disk.node) {
            Some((Fault::PowerOff, _)) => true,
            Some((Fault::Freeze | Fault::ShutDown, sick)) => sick == disk,
            _ => false,
        }
    }
}

/// After a failure, the case cannot clean up on sick disks.
impl Drop for Standing<'_> {
    fn drop(&mut self) {
        if !self.by_node.is_empty() {
            eprintln!("Standing faults: {:?}", self.by_node.values());
            for node in NODES {
                eprintln!("{node}: {}", POOL_NODE.all().get(node)["status"]["paths"]);
            }
        }
        for node in NODES {
            // A second panic that left this function would abort the other tests.
            drop(catch_unwind(AssertUnwindSafe(|| self.heal(node))));
        }
    }
}
