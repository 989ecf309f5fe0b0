use super::create::checked_size;
use crate::{Growth, Result, Store, step};

impl Store {
    /// Grows the storage to `size`, then the filesystem. Never shrinks: a smaller `size` only
    /// finishes growth that had begun. After a failure the copy works at its `usable_size`.
    pub fn grow(&self, name: &str, size: u64) -> Result<Growth> {
        let record = self.require(name)?;
        if !record.is_incoming() {
            record.require_live("grow")?;
        }
        let backend = record.backend;
        let size = checked_size(backend, size)?.max(record.size);
        let mut copy = self.open_copy(record)?;
        if size > copy.record.size {
            self.supports(backend)?;
            backend.driver().allot(&copy, size)?;
            step::done("allot");
        }
        copy.update(|record| {
            record.size = size;
            if !backend.is_image() {
                record.usable_size = size;
            }
        })?;
        if copy.record.usable_size < size {
            if backend.driver().expand(&mut copy)? == Growth::NeedsUnmount {
                return Ok(Growth::NeedsUnmount);
            }
            step::done("expand");
            copy.update(|record| record.usable_size = size)?;
        }
        Ok(Growth::Done)
    }

    /// Reserves again the space of an image that has got holes. Turning discard off does not stop
    /// every way in which a pod can punch one through a block device.
    pub fn refill_holes(&self, name: &str) -> Result<()> {
        let record = self.require(name)?;
        if !record.is_incoming() {
            record.require_live("reserve space for")?;
        }
        if !record.backend.is_image() {
            return Ok(());
        }
        let copy = self.open_copy(record)?;
        copy.record.backend.driver().allot(&copy, copy.record.size)
    }
}
