//! A note of what is paused, for the case that a pause loses both this process and its watchdog.
//!
//! It is not synced, since a node that restarts has nothing frozen.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::io::Errno;

use super::cgroup::Freezer;
use crate::{
    Host, Result, durable,
    error::{Context, Tolerate},
    mount::MountTable,
    sys::freeze::thaw_filesystem,
};

/// Removes itself when it is dropped.
pub(super) struct Note(PathBuf);

impl Note {
    /// `targets` are cgroups or a device. `None` if it cannot be written, which is no reason to
    /// refuse a pause that has its watchdog.
    pub(super) fn write(host: &Host, copy: &str, targets: &[PathBuf]) -> Option<Self> {
        let directory = host.notes_of_pauses().ok()?;
        fs::create_dir_all(&directory).ok()?;
        let note = Self(directory.join(copy));
        fs::write(&note.0, serde_json::to_vec(targets).ok()?).ok().map(|()| note)
    }
}

impl Drop for Note {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Host {
    /// Thaws what an earlier process has left paused. Call it before any pause of this one.
    pub fn end_earlier_pauses(&self) -> Result<()> {
        let (directory, mounts) = (self.notes_of_pauses()?, MountTable::read()?);
        let end = || {
            for entry in fs::read_dir(&directory).tolerate(Errno::NOENT)?.into_iter().flatten() {
                let note = Note(entry?.path());
                // One that was cut short was written before anything was frozen.
                let targets: Vec<PathBuf> =
                    serde_json::from_slice(&fs::read(&note.0)?).unwrap_or_default();
                // Mostly the watchdog has thawed it, or it is gone.
                targets.iter().for_each(|target| drop(thaw(target, &mounts)));
            }
            io::Result::Ok(())
        };
        end().context(|| "end the pauses of an earlier agent".to_owned())
    }

    fn notes_of_pauses(&self) -> Result<PathBuf> {
        self.local_path(self.plugin_dir().join("paused"))
    }
}

fn thaw(target: &Path, mounts: &MountTable) -> io::Result<()> {
    let found = fs::metadata(target)?;
    if found.is_dir() {
        return Freezer::open(target)?.thaw().apply();
    }
    let mount = mounts.iter().find(|mount| mount.device == found.rdev()).ok_or(Errno::NOENT)?;
    let top = durable::open_absolute(&mount.point)?;
    if rustix::fs::fstat(&top)?.st_dev == found.rdev() { thaw_filesystem(top) } else { Ok(()) }
}
