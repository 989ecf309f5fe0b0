//! The space that an image holds on its disk.

use rustix::{fs::FallocateFlags, io::Errno};

use crate::{Error, Result, durable, step, store::Volume, watchdog};

pub(super) fn allocated(volume: &Volume<'_>) -> Result<u64> {
    Ok(rustix::fs::fstat(&volume.data).map_err(volume.failed("inspect"))?.st_blocks as u64 * 512)
}

/// Reserves `size` bytes without lengthening the file, so that a failure can be undone unseen.
pub(super) fn reserve(volume: &Volume<'_>, size: u64) -> Result<()> {
    let needed = size.saturating_sub(allocated(volume)?);
    if needed == 0 {
        return Ok(());
    }
    // Trying regardless would fill the disk for a moment, under every other volume on it.
    let disk = rustix::fs::fstatvfs(&volume.data).map_err(volume.failed("inspect"))?;
    let available = disk.f_bavail * disk.f_frsize;
    if needed > available {
        return Err(Error::NoSpace {
            action: format!("give volume {} {size} bytes", volume.record.name),
            detail: format!(
                "it needs {needed} more, and {} has {available}",
                volume.store.path().display()
            ),
        });
    }
    // Where there are no holes, only the new part is asked for: XFS and btrfs want free space for
    // the whole range, allocated or not.
    let length = length(volume)?;
    let start = if allocated(volume)? >= length { length.min(size - needed) } else { 0 };
    match allocate(volume, start, size) {
        Ok(()) => step::done("reserve space"),
        Err(Errno::OPNOTSUPP) => {
            let why = "its filesystem cannot reserve space for a file; use the Directory backend";
            return Err(volume.store.unsupported(volume.record.backend, why.into()));
        }
        Err(error) => {
            // Truncating to the same length frees what was reserved beyond it.
            let _ = rustix::fs::ftruncate(&volume.data, length);
            return Err(volume.failed("reserve space for")(error));
        }
    }
    Ok(())
}

/// Lengthens the file to its recorded size, and never shortens it.
pub(super) fn extend(volume: &Volume<'_>) -> Result<()> {
    let size = volume.record.size;
    // A power cut may have taken back what was reserved past the end.
    reserve(volume, size)?;
    if length(volume)? < size {
        rustix::fs::ftruncate(&volume.data, size).map_err(volume.failed("lengthen"))?;
    }
    durable::sync(&volume.data).map_err(volume.failed("sync"))
}

fn allocate(volume: &Volume<'_>, start: u64, end: u64) -> rustix::io::Result<()> {
    const STRIDE: u64 = 1 << 30;
    (start..end).step_by(STRIDE as usize).try_for_each(|offset| {
        let length = STRIDE.min(end - offset);
        watchdog::progress();
        rustix::fs::fallocate(&volume.data, FallocateFlags::KEEP_SIZE, offset, length)
    })
}

fn length(volume: &Volume<'_>) -> Result<u64> {
    Ok(rustix::fs::fstat(&volume.data).map_err(volume.failed("inspect"))?.st_size as u64)
}
