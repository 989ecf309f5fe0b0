//! The space that an image holds on its disk.

use rustix::{fs::FallocateFlags, io::Errno};

use crate::{Error, Result, durable, step, store::OpenCopy, watchdog};

pub(super) fn allocated(copy: &OpenCopy<'_>) -> Result<u64> {
    Ok(rustix::fs::fstat(&copy.data).map_err(copy.failed("inspect"))?.st_blocks as u64 * 512)
}

/// Reserves `size` bytes without lengthening the file, so that a failure can be undone unseen.
pub(super) fn reserve(copy: &OpenCopy<'_>, size: u64) -> Result<()> {
    let needed = size.saturating_sub(allocated(copy)?);
    if needed == 0 {
        return Ok(());
    }
    // Trying regardless would fill the disk for a moment, under every other copy on it.
    let disk = rustix::fs::fstatvfs(&copy.data).map_err(copy.failed("inspect"))?;
    let available = disk.f_bavail * disk.f_frsize;
    if needed > available {
        return Err(Error::NoSpace {
            action: format!("give volume {} {size} bytes", copy.record.name),
            detail: format!(
                "it needs {needed} more bytes, and {} has {available} free",
                copy.store.path().display()
            ),
        });
    }
    // Where there are no holes, only the new part is asked for: XFS and btrfs want free space for
    // the whole range, allocated or not.
    let length = length(copy)?;
    let start = if allocated(copy)? >= length { length.min(size - needed) } else { 0 };
    match allocate(copy, start, size) {
        Ok(()) => step::done("reserve space"),
        Err(Errno::OPNOTSUPP) => {
            let why = "its filesystem cannot reserve space for a file; use the Directory backend";
            return Err(copy.store.unsupported(copy.record.backend, why.into()));
        }
        Err(error) => {
            // Truncating to the same length frees what was reserved beyond it.
            let _ = rustix::fs::ftruncate(&copy.data, length);
            return Err(copy.failed("reserve space for")(error));
        }
    }
    Ok(())
}

/// Lengthens the file to its recorded size, and never shortens it.
pub(super) fn extend(copy: &OpenCopy<'_>) -> Result<()> {
    let size = copy.record.size;
    // A power cut may have taken back what was reserved past the end.
    reserve(copy, size)?;
    if length(copy)? < size {
        rustix::fs::ftruncate(&copy.data, size).map_err(copy.failed("lengthen"))?;
    }
    durable::sync(&copy.data).map_err(copy.failed("sync"))
}

fn allocate(copy: &OpenCopy<'_>, start: u64, end: u64) -> rustix::io::Result<()> {
    const STRIDE: u64 = 1 << 30;
    (start..end).step_by(STRIDE as usize).try_for_each(|offset| {
        let length = STRIDE.min(end - offset);
        watchdog::progress();
        rustix::fs::fallocate(&copy.data, FallocateFlags::KEEP_SIZE, offset, length)
    })
}

pub(super) fn length(copy: &OpenCopy<'_>) -> Result<u64> {
    Ok(rustix::fs::fstat(&copy.data).map_err(copy.failed("inspect"))?.st_size as u64)
}
