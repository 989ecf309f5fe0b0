//! Deleted volumes that can still be brought back.

use crate::{Record, Result, State, Store};

impl Store {
    /// Sets the data aside, which frees the directory's name. `expires`, in seconds since the Unix
    /// epoch, is only recorded, and a repeated call keeps the first.
    pub fn trash(&self, name: &str, expires: u64) -> Result<()> {
        let record = self.require(name)?;
        let state = match record.state {
            State::Ready | State::Fenced => State::Trashed { expires },
            trashed @ State::Trashed { .. } => trashed,
            State::Creating | State::Erasing => return Err(record.wrong_state("trash")),
        };
        let mut volume = self.volume(record)?;
        if !volume.entry.is_aside {
            volume.require_idle()?;
            self.refuse_overlap(&volume.record)?;
            volume.update(|record| record.state = state)?;
            self.move_aside(&volume.record, &volume.entry)?;
        }
        if volume.record.holds_directory {
            self.prune_parents(&volume.record)?;
        }
        volume.update(|record| {
            record.state = state;
            record.holds_directory = false;
        })
    }

    /// Puts a trashed volume back at its directory, which must be free.
    pub fn untrash(&self, name: &str) -> Result<()> {
        let record = self.require(name)?;
        if !matches!(record.state, State::Trashed { .. }) {
            record.require_live("restore")?;
            return self.volume(record)?.update(|_| {});
        }
        let mut volume = self.volume(record)?;
        if volume.entry.is_aside {
            self.require_vacant(&volume.record)?;
            let made_parents = self.count_made_parents(&volume.record)?;
            if !volume.record.holds_directory {
                volume.record = Record { holds_directory: true, made_parents, ..volume.record };
            }
            self.even_if_full(|| self.claim_directory(&volume.record))?;
            self.even_if_full(|| self.move_into_place(&volume.record))?;
        }
        volume.update(|record| record.state = State::Ready)
    }
}
