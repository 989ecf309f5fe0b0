use super::create::checked_size;
use crate::{Growth, Result, Store, step};

impl Store {
    /// Grows the storage to `size`, then the filesystem. Never shrinks: a smaller `size` only
    /// finishes growth that had begun. After a failure the volume works at its `usable_size`.
    pub fn grow(&self, name: &str, size: u64) -> Result<Growth> {
        let record = self.require(name)?;
        record.require_live("grow")?;
        let backend = record.backend;
        let size = checked_size(backend, size)?.max(record.size);
        let mut volume = self.volume(record)?;
        if size > volume.record.size {
            self.supports(backend)?;
            backend.driver().allot(&volume, size)?;
            step::done("allot");
        }
        volume.update(|record| {
            record.size = size;
            if !backend.is_image() {
                record.usable_size = size;
            }
        })?;
        if volume.record.usable_size < size {
            if backend.driver().expand(&mut volume)? == Growth::NeedsUnmount {
                return Ok(Growth::NeedsUnmount);
            }
            step::done("expand");
            volume.update(|record| record.usable_size = size)?;
        }
        Ok(Growth::Done)
    }

    /// Reserves again the space of an image that has got holes. Turning discard off does not stop
    /// every way in which a pod can punch one through a block device.
    pub fn refill_holes(&self, name: &str) -> Result<()> {
        let record = self.require(name)?;
        record.require_live("reserve space for")?;
        if !record.backend.is_image() {
            return Ok(());
        }
        let volume = self.volume(record)?;
        volume.record.backend.driver().allot(&volume, volume.record.size)
    }
}
