//! sync_file_range(2), which rustix lacks.
#![allow(unsafe_code)]

use std::{fs::File, io, ops::Range, os::fd::AsRawFd};

/// Has the dirty pages of `range` written, and does not wait for that. It makes nothing durable, and
/// leaves a failure to write for the next sync to report.
pub(crate) fn start_writeback(file: &File, range: &Range<u64>) -> io::Result<()> {
    let (offset, length) = (range.start as _, (range.end - range.start) as _);
    // SAFETY: it takes only integers, and `file` keeps the descriptor open.
    let result = unsafe {
        libc::sync_file_range(file.as_raw_fd(), offset, length, libc::SYNC_FILE_RANGE_WRITE)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
