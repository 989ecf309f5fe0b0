//! Deleting a copy's data, and nothing else.

use std::ffi::CString;

use rustix::{
    fs::{AtFlags, FileType},
    io::Errno,
};

use super::{Aside, names_with_suffix};
use crate::{
    Ending, Progress, Result, State, Store, durable,
    error::{Context, Tolerate},
    gate::{Removal, remove_empty_directory},
    walk,
};

impl Store {
    /// Deletes a copy in any state, unless it is in use, overlaps another, or holds a path.
    /// Without a record there is nothing to delete.
    pub fn erase(&self, name: &str) -> Result<()> {
        self.erase_until_cancelled(name, &Progress::default()).map(drop)
    }

    /// Does what [`Self::erase`] does, as far as `progress` lets it. A cancelled call leaves the
    /// record [`State::Erasing`], from which no call brings the copy back and any erase goes on.
    pub fn erase_until_cancelled(&self, name: &str, progress: &Progress) -> Result<Ending> {
        let Some(mut record) = self.record(name)? else {
            self.clear_leftovers(name)?;
            return self.remove_record(name).map(|()| Ending::Finished);
        };
        let mut removal = Removal::permit(self, &record)?;
        if let Some(copy) = removal.copy() {
            copy.require_idle()?;
        }
        removal.make_way(Aside::Plain)?;
        self.update(&mut record, |record| {
            record.state = State::Erasing;
            // Once the data is gone, a repeated call must not turn on what is at the directory.
            record.holds_directory = removal.is_in_place();
        })?;
        if removal.empty(progress)? == Ending::Cancelled {
            return Ok(Ending::Cancelled);
        }
        removal.remove_entry()?;
        removal.forget().map(|()| Ending::Finished)
    }

    /// Erases the contents of a copy that is [`State::Erasing`], and leaves its emptied directory
    /// and its record to [`Self::erase`].
    ///
    /// It writes no record, so it may overlap any call that does not remove or replace this one.
    pub fn empty(&self, name: &str, progress: &Progress) -> Result<Ending> {
        let Some(record) = self.record(name)? else { return Ok(Ending::Finished) };
        if record.state != State::Erasing {
            return Err(record.wrong_state("empty"));
        }
        let mut removal = Removal::permit(self, &record)?;
        if let Some(copy) = removal.copy() {
            copy.require_idle()?;
        }
        removal.empty(progress)
    }

    /// The names under which a `create` may have died before writing its record. [`Self::erase`]
    /// removes what that left.
    pub fn leftovers(&self) -> Result<Vec<String>> {
        let names = names_with_suffix(&self.volumes, &Aside::Plain.entry(""));
        let mut names =
            names.context(|| format!("list the records of {}", self.path().display()))?;
        names.retain(|name| self.is_leftover(name));
        Ok(names)
    }

    /// Whether `name` has no record, and an empty entry next to where that would be.
    pub fn is_leftover(&self, name: &str) -> bool {
        let exists = |entry: String| durable::exists(&self.volumes, &entry).ok();
        exists(Aside::Plain.entry(name)) == Some(true)
            && exists(format!("{name}.json")) == Some(false)
            && !self.holds_anything(&Aside::Plain.in_path(name))
    }

    /// Removes the empty entry of a `create` that died before writing its record. An entry with
    /// anything in it is data whose record was lost, and stays.
    pub(super) fn clear_leftovers(&self, name: &str) -> Result<()> {
        let entry = Aside::Plain.entry(name);
        let clear = || {
            let stat = rustix::fs::statat(&self.volumes, &entry, AtFlags::SYMLINK_NOFOLLOW);
            let Some(stat) = stat.tolerate(Errno::NOENT)? else { return Ok(()) };
            if !FileType::from_raw_mode(stat.st_mode).is_dir() && stat.st_size == 0 {
                return Ok(rustix::fs::unlinkat(&self.volumes, &entry, AtFlags::empty())?);
            }
            if !walk::is_empty(durable::open_directory(&self.volumes, &entry)?)? {
                return Err(Errno::NOTEMPTY.into());
            }
            remove_empty_directory(&self.volumes, &CString::new(entry.as_str())?)
        };
        clear().context(|| self.describe(&format!("clear {entry}, which has no record, for"), name))
    }
}
