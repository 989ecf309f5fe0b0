//! Mounting a volume for a pod.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use super::Volume;
use crate::{Error, PublishOptions, Result, State, Store, host::Target, sys::LoopDevice};

impl Store {
    /// Mounts the volume at `target`, which must lie in kubelet's directory and whose parent must
    /// exist. The volume is durably marked used before anything can write to it.
    pub fn publish(
        &self,
        name: &str,
        target: impl AsRef<Path>,
        options: &PublishOptions,
    ) -> Result<()> {
        let target = self.host.target(target.as_ref())?;
        let record = self.require(name)?;
        if record.state != State::Ready {
            return Err(record.wrong_state("mount"));
        }
        let (driver, flags) = (record.backend.driver(), options.parse(record.backend)?);
        let mut volume = self.volume(record)?;
        driver.mount(&mut volume, &flags, &|volume, mount| attach(volume, &mount, &target))
    }

    pub fn is_published_at(&self, target: impl AsRef<Path>) -> Result<bool> {
        self.host.is_published_at(target)
    }

    /// Whether an attached Image bypasses the node's page cache, which the kernel may silently
    /// decline to do. `None` if the volume is not attached.
    pub fn has_direct_io(&self, name: &str) -> Result<Option<bool>> {
        self.ask_device(name, LoopDevice::has_direct_io)
    }

    /// Whether an attached Image's device still accepts discards, which give its space away.
    /// `None` if the volume is not attached.
    pub fn allows_discard(&self, name: &str) -> Result<Option<bool>> {
        self.ask_device(name, LoopDevice::allows_discard)
    }

    fn ask_device(
        &self,
        name: &str,
        question: fn(&LoopDevice) -> io::Result<bool>,
    ) -> Result<Option<bool>> {
        let volume = self.volume(self.require(name)?)?;
        if !volume.record.backend.is_image() {
            return Ok(None);
        }
        LoopDevice::find(volume.data.as_fd())
            .and_then(|device| device.as_ref().map(question).transpose())
            .map_err(volume.failed("inspect the device of"))
    }
}

fn attach(volume: &mut Volume<'_>, mount: &OwnedFd, target: &Target) -> Result<()> {
    let action = format!("mount volume {} at {}", volume.record.name, target.path.display());
    let failed = |error| Error::io(action.clone(), error);
    if !target.is_mounted()? {
        volume.update(|record| record.used = true)?;
        target.attach(mount).map_err(failed)
    } else if target.shows(mount).map_err(failed)? {
        volume.update(|record| record.used = true)
    } else {
        Err(Error::Conflict {
            name: volume.record.name.clone(),
            path: target.path.clone(),
            why: "something else is mounted there; unmount it".to_owned(),
        })
    }
}
