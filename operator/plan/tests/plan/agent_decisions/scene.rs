//! The node that these tests start from.

use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Cause, NodeAction, NodeCommand, Reason};
use localpool_plan::{
    agent::*,
    model::{CopyName, Pv, Timestamp, VolumeCopy, after},
};

use crate::{agent::with_data, model::Cluster, objects::PATH};

pub const MINUTE: Duration = Duration::from_secs(60);

/// A node with one volume of 1Gi that holds data.
pub struct Scene {
    pub inventory: Inventory,
    pub copy: VolumeCopy,
    pub found: Found,
    pub pv: Pv,
    pub at: CopyOnPath,
    pub now: Timestamp,
}

pub fn scene() -> Scene {
    let Cluster { api, mut nodes, .. } = with_data();
    let (node, copy) = (nodes.swap_remove(0), api.volume_of("a0").unwrap().clone());
    Scene {
        found: node.disk[&copy.name].found.clone(),
        pv: api.truth.pv(&copy.name.volume()).unwrap().clone(),
        at: CopyOnPath::of(&copy),
        inventory: node.inventory,
        copy,
        now: api.now,
    }
}

impl Scene {
    pub fn path(&mut self) -> &mut PathState {
        self.inventory.paths.get_mut(PATH).unwrap()
    }

    pub fn next_to_measure(&self, now: Instant) -> Option<CopyOnPath> {
        self.inventory.due_for_measuring(PATH, now, 1).pop()
    }

    pub fn found_in(&self, state: Stored) -> Found {
        let holds_directory = !matches!(state, Stored::Trashed { .. });
        Found { state, holds_directory, ..self.found.clone() }
    }

    /// The copy as it was before it had a PV.
    pub fn reserved(&self, state: Stored) -> Found {
        let mut found = Found { mounted_once: false, ..self.found_in(state) };
        found.manifest.volume.pv_uid = None;
        found
    }

    pub fn second_name(&self) -> CopyName {
        format!("{}.localpool-copy-1", self.copy.name).into()
    }

    pub fn command(&self, disk: &str) -> NodeCommand {
        NodeCommand {
            id: "c1".into(),
            expires: Time(after(self.now, MINUTE)),
            action: NodeAction::Accept,
            path: PATH.into(),
            disk: disk.into(),
            volume: None,
        }
    }
}

pub fn cause(reason: Reason) -> Cause {
    Cause::new(reason, "as a test says")
}
