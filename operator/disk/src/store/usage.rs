//! How much a copy holds. These calls change nothing, and may overlap any other.

use std::{
    collections::HashSet,
    ffi::CStr,
    io,
    os::fd::{AsFd, BorrowedFd},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    fs::{AtFlags, FileType, StatxAttributes, StatxFlags},
    io::Errno,
};

use crate::{
    Ending, Progress, Result, Store, Usage,
    error::Tolerate,
    walk::{self, Visitor},
    watchdog,
};

impl Store {
    /// The kernel's own figures. `None` for a Directory, a block volume and an unmounted Image.
    pub fn usage(&self, name: &str) -> Result<Option<Usage>> {
        let copy = self.open_copy(self.require(name)?)?;
        copy.record.backend.driver().usage(&copy)
    }

    /// The same for a copy that may be filling fast. At or below `percent` of its size, the figure
    /// can be too high. It is never too low.
    pub fn live_usage(&self, name: &str, percent: u32) -> Result<Option<Usage>> {
        let copy = self.open_copy(self.require(name)?)?;
        copy.record.backend.driver().live_usage(&copy, percent)
    }

    /// The bytes that the copy takes on the path's filesystem. `None` if only `measure` can tell.
    pub fn occupied(&self, name: &str) -> Result<Option<u64>> {
        let copy = self.open_copy(self.require(name)?)?;
        match &copy.record.snapshot {
            // What it shares is counted for its source.
            Some(snapshot) => Ok(Some(if snapshot.shares_blocks { 0 } else { copy.record.size })),
            None => copy.record.backend.driver().occupied(&copy),
        }
    }

    /// Adds up in `progress` what the copy takes, as `du -x` would.
    ///
    /// After a cancelled call, the next one starts from the top with a new `progress`. The tree may
    /// have changed meanwhile, so a partial sum is worth nothing.
    pub fn measure(
        &self,
        name: &str,
        entries_per_second: u32,
        progress: &Progress,
    ) -> Result<Ending> {
        let copy = self.open_copy(self.require(name)?)?;
        measure(copy.data.as_fd(), entries_per_second, progress).map_err(copy.failed("measure"))
    }
}

pub(super) fn measure(
    data: BorrowedFd<'_>,
    entries_per_second: u32,
    progress: &Progress,
) -> io::Result<Ending> {
    let mut meter =
        Meter { entries_per_second, progress, batch: (Instant::now(), 0), linked: HashSet::new() };
    let mut count = || match meter.visit(data, c"", FileType::Unknown)? {
        true => walk::walk(data, &mut meter),
        false => Ok(()),
    };
    Ok(count().tolerate(Errno::CANCELED)?.map_or(Ending::Cancelled, |()| Ending::Finished))
}

const BATCHES_PER_SECOND: u32 = 20;

struct Meter<'a> {
    entries_per_second: u32,
    progress: &'a Progress,
    /// When the current batch began, and its entries so far.
    batch: (Instant, u32),
    linked: HashSet<(u32, u64)>,
}

impl Meter<'_> {
    fn keep_pace(&mut self) -> io::Result<()> {
        let rate = self.entries_per_second.max(1);
        let (began, entries) = self.batch;
        if entries > rate / BATCHES_PER_SECOND {
            thread::sleep(
                (Duration::from_secs(1) * entries / rate).saturating_sub(began.elapsed()),
            );
            self.batch = (Instant::now(), 0);
        }
        watchdog::progress();
        self.batch.1 += 1;
        if self.progress.is_cancelled() { Err(Errno::CANCELED.into()) } else { Ok(()) }
    }
}

impl Visitor for Meter<'_> {
    fn visit(&mut self, parent: BorrowedFd<'_>, name: &CStr, _kind: FileType) -> io::Result<bool> {
        self.keep_pace()?;
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::EMPTY_PATH;
        let stat = rustix::fs::statx(parent, name, flags, StatxFlags::BASIC_STATS);
        let Some(stat) = stat.tolerate(Errno::NOENT)? else { return Ok(false) };
        if stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
            return Ok(false);
        }
        let is_directory = FileType::from_raw_mode(stat.stx_mode.into()).is_dir();
        let inode = (stat.stx_dev_minor, stat.stx_ino);
        if is_directory || stat.stx_nlink < 2 || self.linked.insert(inode) {
            self.progress.add(stat.stx_blocks.saturating_mul(512));
        }
        Ok(is_directory)
    }

    fn blocked(&mut self, _name: &CStr, error: io::Error) -> io::Result<()> {
        match Errno::from_io_error(&error) {
            // The copy is live, so a directory may be removed, replaced or mounted on.
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::XDEV) => Ok(()),
            _ => Err(error),
        }
    }
}
