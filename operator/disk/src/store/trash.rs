//! Deleted copies that can still be brought back.

use super::Aside;
use crate::{
    Record, Result, State, Store,
    gate::{Removal, Taking},
    names,
};

impl Store {
    /// Sets the data aside, which frees the directory's name. `expires`, in seconds since the Unix
    /// epoch, is only recorded, and a repeated call keeps the first. If the data is gone, there is
    /// nothing to keep, and the record goes too.
    pub fn trash(&self, name: &str, expires: u64) -> Result<()> {
        let mut record = self.require(name)?;
        let state = match record.state {
            State::Ready | State::Fenced | State::SetAside => State::Trashed { expires },
            trashed @ State::Trashed { .. } => trashed,
            State::Creating | State::Erasing | State::Filling | State::Filled | State::Snapshot => {
                return Err(record.wrong_state("trash"));
            }
        };
        let aside = trash_of(&record);
        let mut removal = Removal::permit(self, &record)?;
        let is_in_place = removal.is_in_place();
        let Some(copy) = removal.copy() else {
            removal.remove_entry()?;
            return removal.forget();
        };
        if is_in_place {
            copy.require_idle()?;
            removal.make_way(aside)?;
            self.update(&mut record, |record| record.state = state)?;
            removal.move_aside(aside)?;
        }
        if record.holds_directory {
            removal.prune_parents()?;
        }
        self.update(&mut record, |record| {
            record.state = state;
            record.holds_directory = false;
        })
    }

    /// Takes a copy out of the trash to `directory`, which must be free and need not be the one
    /// that it had. A copy that is set aside comes back too. Either is no longer superseded.
    pub fn untrash(&self, name: &str, directory: &str) -> Result<()> {
        names::check_directory(directory)?;
        let mut record = self.require(name)?;
        if record.state == State::SetAside {
            if record.directory == directory {
                return self.put_back(name);
            }
            self.trash(name, u64::MAX)?;
            record = self.require(name)?;
        }
        let State::Trashed { expires } = record.state else {
            record.require_live("restore")?;
            return self.open_copy(record)?.update(|_| {});
        };
        if record.holds_directory && record.directory != directory && self.has_data(&record)? {
            // An earlier call died halfway, on its way into the trash or to another directory.
            self.trash(name, expires)?;
            record = self.require(name)?;
        }
        let mut copy = self.open_copy(record)?;
        if copy.entry.is_aside {
            let placed =
                Record { directory: directory.into(), holds_directory: true, ..copy.record };
            let mut taking = Taking::permit(self, placed.clone())?;
            self.require_vacant(&placed)?;
            let made_parents = match self.require(name)? {
                begun if begun.holds_directory => begun.made_parents,
                _ => taking.count_made_parents(),
            };
            copy.record =
                self.even_if_full(|| taking.write_record(made_parents, placed.project_id))?;
            self.even_if_full(|| taking.move_into_place(trash_of(&placed)))?;
        }
        copy.update(|record| (record.state, record.superseded) = (State::Ready, None))
    }
}

fn trash_of(record: &Record) -> Aside {
    if record.superseded.is_some() { Aside::Superseded } else { Aside::Plain }
}
