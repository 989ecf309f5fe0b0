//! A person's requests: accept a new disk, purge a stray, mend damaged files.

use std::sync::Arc;

use localpool_api::{CommandAnswer, NodeAction, NodeCommand, Reason, Repair};
use localpool_client::ApiError;
use localpool_disk::DiskId;
use localpool_plan::{agent::Remover, model::Timestamp};

use super::{
    Agent, Job, RETRY,
    disks::{Lane, Unfinished},
};
use crate::queue::Again;

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the command has expired")]
    Expired,
    #[error("{0} is not expected to hold disk {1}; look again")]
    OtherDisk(String, String),
    #[error("{0} holds the disk that is expected there, so there is nothing to accept")]
    DiskIsThere(String),
    #[error("no volume has to be given up: {0}")]
    OnlyDamaged(String),
    #[error("volume {0} has a PV or a PoolVolume that uses the copy in {1}, so it is kept")]
    NotAStray(String, String),
    #[error("{0} is not a configured path of this node")]
    UnknownPath(String),
    #[error("not everything could be mended: {0}")]
    NotMended(String),
    #[error(transparent)]
    Unfinished(#[from] Unfinished),
    #[error(transparent)]
    Disk(#[from] localpool_disk::Error),
    #[error(transparent)]
    Api(#[from] ApiError),
}

enum Request {
    Command(NodeCommand),
    Repair(Repair),
}

impl Agent {
    pub(super) async fn answer_request(self: &Arc<Self>, id: String) -> Result<Again, ApiError> {
        // Until then the agent does not know which volumes have a PoolVolume.
        if !self.has_heard() {
            return Ok(RETRY);
        }
        let Some(request) = self.unanswered(&id) else { return Ok(Again::WhenWoken) };
        let (path, expires) = match &request {
            Request::Command(command) => (Some(command.path.clone()), command.expires.0),
            Request::Repair(repair) => (repair.path.clone(), repair.expires.0),
        };
        let carry_out = move |agent: &Self| match request {
            _ if expires <= Timestamp::now() => Err(Refusal::Expired),
            Request::Command(command) => agent.carry_out(&command),
            Request::Repair(repair) => agent.mend(&repair),
        };
        let outcome = match &path {
            Some(path) => self.on_disk(path, Lane::Call, carry_out).await,
            None => self.blocking(carry_out).await.map_err(Unfinished::from),
        };
        let refusal = match outcome.unwrap_or_else(|unfinished| Err(unfinished.into())) {
            Err(Refusal::Api(error)) => return Err(error),
            outcome => outcome.err().map(|refusal| refusal.to_string()),
        };
        tracing::info!(id, path, refusal, "answered a request");
        self.inventory.lock().answers.insert(id.clone(), CommandAnswer { id, refusal });
        self.queue.wake(Job::Report);
        Ok(Again::WhenWoken)
    }

    fn unanswered(&self, id: &str) -> Option<Request> {
        let mut inventory = self.inventory.lock();
        let current: Vec<String> = inventory.request_ids().cloned().collect();
        inventory.answers.retain(|id, _| current.contains(id));
        let spec = inventory.spec();
        let command = spec.commands.iter().find(|it| it.id == id).cloned().map(Request::Command);
        let repair = spec.repairs.iter().find(|it| it.id == id).cloned().map(Request::Repair);
        command.or(repair).filter(|_| !inventory.answers.contains_key(id))
    }

    fn carry_out(&self, command: &NodeCommand) -> Result<(), Refusal> {
        let NodeCommand { path, disk, .. } = command;
        self.probe(path);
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
        // The disk may have come back, without its identity, since the person saw it missing.
        let fault = self.inventory.lock().paths.get(path).and_then(|state| state.fault.clone());
        if let Some(fault) = fault.filter(|fault| fault.reason == Reason::IdentityDamaged) {
            return Err(Refusal::OnlyDamaged(fault.message));
        }
        let new = self.host.stamp(path, self.requires_mount(path))?;
        if new.as_str() == old {
            return Err(Refusal::DiskIsThere(path.into()));
        }
        self.host.remember(path, &new)?;
        self.inventory.lock().paths.remove(path);
        tracing::info!(path, old, %new, "accepted a disk");
        Ok(())
    }

    fn purge(&self, path: &str, disk: &str, name: &str) -> Result<(), Refusal> {
        let _guard = self.lock_volume(path, name);
        let store = self.host.open(path, &DiskId::from(disk.to_owned()))?;
        let Some(found) = self.reread(&store, path, disk, name)? else { return Ok(()) };
        if self.is_needed(name, &found, Remover::Person)? {
            return Err(Refusal::NotAStray(name.into(), path.into()));
        }
        self.reindex(&store, path, disk)?;
        self.erase(&store, name)?;
        tracing::info!(volume = name, path, "purged");
        self.reread(&store, path, disk, name)?;
        Ok(())
    }
}
