//! Taking the source of a copy out of every writer's reach, and giving it back.

use std::{fs, os::fd::AsFd};

use rustix::rand::{GetRandomFlags, getrandom};
use serde_json::Value;

use super::{Aside, OpenCopy, holders};
use crate::{
    Error, Record, Result, State, Store, Superseded, error::Context, gate::Removal,
    mount::MountTable, sys::LoopDevice,
};

impl Store {
    /// Moves an idle copy out of its directory, which stays reserved, and records it as superseded
    /// with a new token. A repeated call keeps the token and the successor.
    ///
    /// Fails with [`Error::InUse`] while any mount namespace of the node shows a part of the copy,
    /// or a process holds one. A round that is being sent counts as a use.
    pub fn set_aside(&self, name: &str, successor: Value) -> Result<Record> {
        let mut record = self.require(name)?;
        match record.state {
            State::Ready => {
                let mut removal = Removal::permit(self, &record)?;
                let copy = removal.copy().ok_or_else(|| self.data_missing(&record))?;
                copy.require_idle_on_node()?;
                removal.make_way(Aside::Superseded)?;
                record.superseded = Some(supersede(successor)?);
                self.write(&mut record)?;
                removal.move_aside(Aside::Superseded)?;
                drop(removal);
                record.state = State::SetAside;
                // kubelet may have mounted the directory between the first look and the rename.
                if let Err(error) = self.open_copy(record.clone())?.require_idle_on_node() {
                    return self.put_back(name).and(Err(error));
                }
            }
            State::SetAside => drop(self.open_copy(record.clone())?),
            _ => return Err(record.wrong_state("set aside")),
        }
        self.write(&mut record)?;
        Ok(record)
    }

    /// Undoes [`Self::set_aside`]. The token is void from then on.
    pub fn put_back(&self, name: &str) -> Result<()> {
        let record = self.require(name)?;
        let mut record = match record.state {
            State::SetAside => {
                self.bring_into_place(self.open_copy(record)?.record, Aside::Superseded)?
            }
            State::Ready => self.confirm(record)?,
            _ => return Err(record.wrong_state("put back")),
        };
        record.superseded = None;
        self.write(&mut record)
    }
}

impl OpenCopy<'_> {
    /// As [`Self::require_idle`], and also looks into the mount namespace of every container, and at
    /// what each process has open, mapped or as its working directory.
    pub(crate) fn require_idle_on_node(&self) -> Result<()> {
        let proc = self.store.host.proc();
        let location = MountTable::read()?.locate(&self.data)?;
        let found = if self.record.backend.is_image() {
            LoopDevice::find(self.data.as_fd()).and_then(|device| {
                let Some(device) = device else { return Ok(None) };
                MountTable::find_in_any_namespace(&proc, |mounts| {
                    Ok(device.shown_in(mounts)?.map(|mount| mount.point.clone()))
                })
            })
        } else {
            MountTable::find_in_any_namespace(&proc, |mounts| {
                Ok(mounts.showing(&location).map(|mount| mount.point.clone()))
            })
        };
        let process = |pid: u32| {
            let command = fs::read_to_string(proc.join(format!("{pid}/comm"))).unwrap_or_default();
            format!("process {pid} ({})", command.trim())
        };
        let why = match found.map_err(self.failed("look for the mounts of"))? {
            Some((pid, point)) => format!(
                "the container or mount namespace of {} has a mount at {}",
                process(pid),
                point.display()
            ),
            None => {
                let holder = holders::find(self, &proc, location.device);
                match holder.map_err(self.failed("look for the processes that use"))? {
                    Some((pid, how)) => format!("{} {how}", process(pid)),
                    None => return self.require_idle(),
                }
            }
        };
        Err(Error::InUse { name: self.record.name.clone(), why })
    }
}

pub(super) fn supersede(successor: Value) -> Result<Superseded> {
    let mut bytes = [0; 16];
    getrandom(&mut bytes, GetRandomFlags::empty()).context(|| "make a random token".to_owned())?;
    Ok(Superseded { token: format!("{:032x}", u128::from_be_bytes(bytes)), successor })
}
