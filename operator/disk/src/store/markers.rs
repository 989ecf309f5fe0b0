//! Markers, each of which proves that an abandoned copy was empty when it was discarded.
//!
//! A copy may be asked for again just after it was discarded. Its marker tells that case, where
//! making it anew loses nothing, from that of a copy whose data has gone missing.
//!
//! A marker is the copy's last record, in `.localpool/discarded`, which earlier releases never read.
//! While one exists, its copy has no record, or is fenced, or is still being made. Whatever takes a
//! copy out of those states removes the marker first.

use std::{
    io,
    os::fd::OwnedFd,
    time::{Duration, SystemTime},
};

use rustix::{
    fs::{AtFlags, OFlags},
    io::Errno,
};

use super::names_with_suffix;
use crate::{
    Record, Result, Store, durable,
    error::{Context, Tolerate},
    step,
};

const DIRECTORY: &str = "discarded";
/// How long a marker counts. An earlier release would not remove it when it makes the copy again.
pub const MARKER_LIFETIME: Duration = Duration::from_secs(600);

impl Store {
    /// Returns the last record of a copy that [`Self::discard_abandoned`] has lately found empty, if
    /// no copy of that name has been fit to mount since.
    pub fn discarded(&self, name: &str) -> Result<Option<Record>> {
        let read = || {
            let Some(markers) = self.open_markers()? else { return Ok(None) };
            let file = format!("{}.json", stem(name));
            let is_current = age(&markers, &file)?.is_some_and(|age| age < MARKER_LIFETIME);
            if is_current { durable::read(&markers, &file) } else { Ok(None) }
        };
        let bytes = read().context(|| self.describe("read the marker of", name))?;
        // One that cannot be decoded proves nothing.
        let record = bytes.and_then(|bytes| Record::decode(&bytes, || name.into()).ok());
        Ok(record.filter(|record| record.name == name))
    }

    /// Removes the markers that are older than [`MARKER_LIFETIME`].
    pub fn remove_expired_markers(&self) -> Result<()> {
        let remove = || {
            let Some(markers) = self.open_markers()? else { return Ok(()) };
            for suffix in [".json", ".tmp"] {
                for stem in names_with_suffix(&markers, suffix)? {
                    let file = stem + suffix;
                    if age(&markers, &file)?.is_some_and(|age| age >= MARKER_LIFETIME) {
                        rustix::fs::unlinkat(&markers, file, AtFlags::empty())
                            .tolerate(Errno::NOENT)?;
                    }
                }
            }
            io::Result::Ok(())
        };
        remove().context(|| format!("remove the expired markers in {}", self.path.display()))
    }

    pub(super) fn write_marker(&self, record: &Record) -> io::Result<()> {
        let markers = durable::ensure_directory(&self.metadata, DIRECTORY, 0o700)?;
        durable::replace(markers, &stem(&record.name), record)
    }

    /// Removes a copy's marker durably. Without one, this writes and syncs nothing.
    pub(super) fn remove_marker(&self, name: &str) -> Result<()> {
        let remove = || {
            let Some(markers) = self.open_markers()? else { return Ok(()) };
            let file = format!("{}.json", stem(name));
            // It is emptied first. After a crash between an unlink and its sync, the next call could
            // not tell that a sync is owed.
            let flags = OFlags::WRONLY | OFlags::TRUNC | OFlags::NONBLOCK;
            let emptied = durable::open(&markers, file.as_str(), flags).tolerate(Errno::NOENT)?;
            let Some(emptied) = emptied else { return Ok(()) };
            durable::sync(emptied)?;
            rustix::fs::unlinkat(&markers, file, AtFlags::empty()).tolerate(Errno::NOENT)?;
            step::done("remove the marker");
            io::Result::Ok(())
        };
        self.even_if_full(|| remove().context(|| self.describe("remove the marker of", name)))
    }

    fn open_markers(&self) -> io::Result<Option<OwnedFd>> {
        let opened = durable::open_directory(&self.metadata, DIRECTORY);
        match opened.as_ref().err().and_then(Errno::from_io_error) {
            // No marker can be read through a file or a symlink, so neither holds up a new copy.
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            _ => opened.map(Some),
        }
    }
}

/// Names a marker's file by the FNV-1a hash of the copy's name, so that whoever searches a disk for
/// a copy's name finds only data and records. A collision can only lose a marker.
fn stem(name: &str) -> String {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    format!("{:016x}", name.bytes().fold(0xcbf2_9ce4_8422_2325, mix))
}

/// How far a file's mtime is from now, either way, since the clock may have been set back. `None` if
/// the file is missing.
fn age(markers: &OwnedFd, file: &str) -> io::Result<Option<Duration>> {
    let stat =
        rustix::fs::statat(markers, file, AtFlags::SYMLINK_NOFOLLOW).tolerate(Errno::NOENT)?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    Ok(stat.map(|stat| Duration::from_secs(now.abs_diff(stat.st_mtime.try_into().unwrap_or(0)))))
}
