//! Checks a person's commands and repairs before the agent carries them out.

use localpool_api::{NodeCommand, NodeName, Reason, Repair};

use super::{
    found::Found,
    inventory::Inventory,
    stray::{LiveObjects, Remover, is_needed},
};
use crate::model::{CopyName, Timestamp};

/// A command or a repair in the PoolNode's spec.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Command(NodeCommand),
    Repair(Repair),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandRefusal {
    #[error("the command has expired; run it again")]
    Expired,
    #[error(
        "{path} is not expected to hold disk {disk}; check `kubectl localpool status`, and run the \
         command again"
    )]
    OtherDisk { path: String, disk: String },
    #[error("{path} holds the disk that is expected there, so there is nothing to accept")]
    DiskIsThere { path: String },
    #[error("the disk does not need to be accepted, and no volume has to be given up: {0}")]
    OnlyDamaged(String),
    #[error(
        "volume {name} has a PV or a PoolVolume that uses the copy in {path}, so it is not erased"
    )]
    NotAStray { name: CopyName, path: String },
}

impl Request {
    /// The path that it concerns. A repair of the node's list of paths alone has none.
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Command(command) => Some(&command.path),
            Self::Repair(repair) => repair.path.as_deref(),
        }
    }

    /// Fails if it is too late to begin, so that a restored etcd cannot replay it.
    pub fn check_expiry(&self, now: Timestamp) -> Result<(), CommandRefusal> {
        let expires = match self {
            Self::Command(command) => command.expires.0,
            Self::Repair(repair) => repair.expires.0,
        };
        if now < expires { Ok(()) } else { Err(CommandRefusal::Expired) }
    }
}

impl Inventory {
    /// The IDs of the commands and repairs in the spec.
    pub fn request_ids(&self) -> impl Iterator<Item = &String> {
        let spec = self.spec();
        spec.commands.iter().map(|it| &it.id).chain(spec.repairs.iter().map(|it| &it.id))
    }

    /// Finds the request with this ID, unless it has been answered. It also drops the answers to
    /// requests that have left the spec.
    pub fn unanswered(&mut self, id: &str) -> Option<Request> {
        let current: Vec<String> = self.request_ids().cloned().collect();
        self.answers.retain(|id, _| current.contains(id));
        let spec = self.spec();
        let command = spec.commands.iter().find(|it| it.id == id).cloned().map(Request::Command);
        let repair = spec.repairs.iter().find(|it| it.id == id).cloned().map(Request::Repair);
        command.or(repair).filter(|_| !self.answers.contains_key(id))
    }

    /// Fails unless the command is for the disk that its path is expected to hold.
    pub fn check_disk(&self, command: &NodeCommand) -> Result<(), CommandRefusal> {
        let NodeCommand { path, disk, .. } = command;
        if self.paths.get(path).and_then(|state| state.disk.as_ref()) == Some(disk) {
            return Ok(());
        }
        Err(CommandRefusal::OtherDisk { path: path.clone(), disk: disk.clone() })
    }

    /// Fails if accepting a new disk would give up volumes that are there. The old disk may have come
    /// back, without its identity, since the person saw it missing.
    pub fn check_accept(&self, path: &str) -> Result<(), CommandRefusal> {
        match self.paths.get(path).and_then(|state| state.fault.as_ref()) {
            Some(fault) if fault.reason == Reason::IdentityDamaged => {
                Err(CommandRefusal::OnlyDamaged(fault.message.clone()))
            }
            _ => Ok(()),
        }
    }
}

/// Fails if the disk that was `found` at the path is the one that the command gives up.
pub fn check_new_disk(command: &NodeCommand, found: &str) -> Result<(), CommandRefusal> {
    if found == command.disk {
        return Err(CommandRefusal::DiskIsThere { path: command.path.clone() });
    }
    Ok(())
}

/// Fails if a PV or a PoolVolume uses the copy that a person wants erased.
pub fn check_purge(
    node: &NodeName,
    name: &CopyName,
    found: &Found,
    live: &LiveObjects,
) -> Result<(), CommandRefusal> {
    if is_needed(node, name, found, live, Remover::Person) {
        let path = found.manifest.volume.path.clone();
        return Err(CommandRefusal::NotAStray { name: name.clone(), path });
    }
    Ok(())
}
