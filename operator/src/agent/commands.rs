//! A person's commands: accept a new disk, purge a stray.

use localpool_api::{CommandAnswer, NodeAction, NodeCommand};
use localpool_disk::DiskId;
use localpool_plan::Timestamp;

use super::{Agent, Job};
use crate::{client::ApiError, queue::Again};

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the command has expired")]
    Expired,
    #[error("{0} is not expected to hold disk {1}; look again")]
    OtherDisk(String, String),
    #[error("{0} holds the disk that is expected there, so there is nothing to accept")]
    DiskIsThere(String),
    #[error("volume {0} has a PV or a PoolVolume; delete its claim instead")]
    NotAStray(String),
    #[error(transparent)]
    Disk(#[from] localpool_disk::Error),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Agent {
    pub(super) fn obey(&self) -> Result<Again, ApiError> {
        let commands = {
            let mut inventory = self.inventory.lock();
            let mut commands = inventory.spec().commands.clone();
            inventory.answers.retain(|id, _| commands.iter().any(|command| command.id == *id));
            commands.retain(|command| !inventory.answers.contains_key(&command.id));
            commands
        };
        for command in commands {
            let refusal = match self.carry_out(&command) {
                Err(Refusal::Api(error)) => return Err(error),
                outcome => outcome.err().map(|refusal| refusal.to_string()),
            };
            tracing::info!(action = ?command.action, path = command.path, volume = command.volume, refusal, "command");
            self.inventory
                .lock()
                .answers
                .insert(command.id.clone(), CommandAnswer { id: command.id, refusal });
            self.queue.wake(Job::Report);
        }
        Ok(Again::WhenWoken)
    }

    fn carry_out(&self, command: &NodeCommand) -> Result<(), Refusal> {
        let NodeCommand { path, disk, .. } = command;
        self.probe(path);
        if command.expires.0 <= Timestamp::now() {
            return Err(Refusal::Expired);
        }
        if self.inventory.lock().paths.get(path).and_then(|state| state.disk.as_ref()) != Some(disk)
        {
            return Err(Refusal::OtherDisk(path.clone(), disk.clone()));
        }
        match command.action {
            NodeAction::Accept => self.accept(path, disk)?,
            NodeAction::Purge => {
                self.purge(path, disk, command.volume.as_deref().unwrap_or_default())?
            }
        }
        self.probe(path);
        Ok(())
    }

    /// The old disk's volumes stay lost. They are never made again.
    fn accept(&self, path: &str, old: &str) -> Result<(), Refusal> {
        let _guard = self.path_locks.lock(path);
        let require_mount = self
            .inventory
            .lock()
            .spec()
            .paths
            .iter()
            .any(|w| w.path == path && w.require_mount_point);
        let new = self.host.stamp(path, require_mount)?;
        if new.as_str() == old {
            return Err(Refusal::DiskIsThere(path.into()));
        }
        self.host.remember(path, &new)?;
        self.inventory.lock().paths.remove(path);
        Ok(())
    }

    fn purge(&self, path: &str, disk: &str, name: &str) -> Result<(), Refusal> {
        let _guard = self.volume_locks.lock(name);
        let store = self.host.open(path, &DiskId::from(disk.to_owned()))?;
        let Some(found) = self.reread(&store, path, disk, name)? else { return Ok(()) };
        if self.is_meant(name, &found)? {
            return Err(Refusal::NotAStray(name.into()));
        }
        self.erase(&store, name)?;
        self.reread(&store, path, disk, name)?;
        Ok(())
    }
}
