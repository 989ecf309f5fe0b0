//! Proving that a copy holds nothing, and giving it up on that proof.

use super::OpenCopy;
use crate::{Error, Record, Result, State, Store, gate::Removal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    /// It was never published, is empty, and cannot be published until it is unfenced.
    Held,
    Used,
}

impl Store {
    pub fn fence(&self, name: &str) -> Result<Fence> {
        let mut record = self.require(name)?;
        record.require_live("fence")?;
        if record.used {
            return Ok(Fence::Used);
        }
        match self.find_copy(&record)? {
            Some(mut copy) => {
                if sign_of_use(&mut copy)?.is_some() {
                    return Ok(Fence::Used);
                }
            }
            // `discard` got this far.
            None if record.state == State::Fenced => {}
            None => return Err(self.data_missing(&record)),
        }
        self.update(&mut record, |record| record.state = State::Fenced)?;
        Ok(Fence::Held)
    }

    /// Does nothing to a copy that is not fenced.
    pub fn unfence(&self, name: &str) -> Result<()> {
        let mut record = self.require(name)?;
        self.update(&mut record, |record| {
            if record.state == State::Fenced {
                record.state = State::Ready;
            }
        })
    }

    /// Removes a copy that was never used, or fails with [`Error::Used`]. A directory goes by
    /// `rmdir` alone, so not even a write at the last moment is lost.
    pub fn discard(&self, name: &str) -> Result<()> {
        self.remove_if_unused(name, |_| {})
    }

    /// Discards a copy that nobody seems to want, and first leaves a marker for [`Self::discarded`].
    /// A copy whose data was missing gets none, since nothing shows that it was empty.
    pub fn discard_abandoned(&self, name: &str) -> Result<()> {
        // A disk that is too full for a marker needs the space all the more.
        self.remove_if_unused(name, |record| drop(self.write_marker(record)))
    }

    /// Calls `found_empty` once the copy is fenced, just before its empty data is removed.
    fn remove_if_unused(&self, name: &str, found_empty: impl FnOnce(&Record)) -> Result<()> {
        let Some(mut record) = self.record(name)? else { return self.erase(name) };
        let kept = |why| Error::Used { name: name.to_owned(), why };
        if record.used {
            return Err(kept("it has been mounted"));
        }
        match record.state {
            // Nobody has seen it yet.
            State::Creating => return self.erase(name),
            State::Erasing if !record.holds_directory => return self.erase(name),
            _ => record.require_live("discard")?,
        }
        let mut removal = Removal::permit(self, &record)?;
        if let Some(copy) = removal.copy()
            && let Some(why) = sign_of_use(copy)?
        {
            self.remove_marker(name)?;
            return Err(kept(why));
        }
        self.update(&mut record, |record| record.state = State::Fenced)?;
        if removal.copy().is_some() {
            found_empty(&record);
        }
        let removed = removal.remove_entry();
        if let (Err(_), Some(copy)) = (&removed, removal.copy())
            && let Some(why) = sign_of_use(copy)?
        {
            self.remove_marker(name)?;
            record.backend.driver().allot(copy, record.size)?;
            return Err(kept(why));
        }
        removed.and_then(|()| removal.forget())
    }
}

fn sign_of_use(copy: &mut OpenCopy<'_>) -> Result<Option<&'static str>> {
    let driver = copy.record.backend.driver();
    Ok(if driver.user(copy)?.is_some() {
        Some("it is mounted")
    } else if !driver.is_empty(copy)? {
        Some("it is not empty")
    } else {
        None
    })
}
