//! The source's lists on the target's disk, next to the record.
//!
//! `<name>.next` is the list of the round that runs, and `<name>.list` that of the last one that
//! succeeded. Neither is synced: a list that is lost, old or cut short only makes a round compare more.

use std::{
    fs::File,
    io::{self, Read, Write},
    time::SystemTime,
};

use rustix::{
    fs::{AtFlags, FlockOperation, OFlags, Timespec, Timestamps, UTIME_NOW},
    io::Errno,
};

use super::{
    list::{Entry, Reader, Time},
    lister::stat,
};
use crate::{
    Result, Store, durable,
    error::{Context, Tolerate},
    sys,
};

/// A list begins with this, and then has the second in which its round began.
const MAGIC: [u8; 8] = *b"lplist1\n";
const HEADER: u64 = 16;

pub(super) struct NextList<'a> {
    store: &'a Store,
    name: &'a str,
    file: File,
    is_promoted: bool,
}

impl<'a> NextList<'a> {
    /// Starts an empty list. Its lock keeps a second round away from the copy.
    pub(super) fn create(store: &'a Store, name: &'a str) -> io::Result<Self> {
        let flags = OFlags::WRONLY | OFlags::CREATE;
        let mut file = File::from(durable::open(&store.volumes, format!("{name}.next"), flags)?);
        let lock = || rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive);
        if !sys::wait_until(|| Ok(lock().tolerate(Errno::WOULDBLOCK)?.is_some()))? {
            return Err(io::Error::other("another round is running"));
        }
        // The round that had the lock may have promoted or removed the file.
        let current = durable::open(&store.volumes, format!("{name}.next"), OFlags::PATH)?;
        if stat(&current, c"")?.stx_ino != stat(&file, c"")?.stx_ino {
            return Err(io::Error::other("another round is running"));
        }
        file.set_len(0)?;
        file.write_all(&[MAGIC, now().to_le_bytes()].concat())?;
        Ok(Self { store, name, file, is_promoted: false })
    }

    pub(super) fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.file).write_all(bytes)
    }

    pub(super) fn read(&self) -> io::Result<Reader> {
        let file =
            durable::open(&self.store.volumes, format!("{}.next", self.name), OFlags::RDONLY);
        Reader::new(file?.into(), HEADER)
    }

    /// Makes it the list that the next round trusts. The target must be synced.
    pub(super) fn promote(mut self) -> io::Result<()> {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        rustix::fs::futimens(&self.file, &Timestamps { last_access: now, last_modification: now })?;
        let (volumes, name) = (&self.store.volumes, self.name);
        rustix::fs::renameat(volumes, format!("{name}.next"), volumes, format!("{name}.list"))?;
        self.is_promoted = true;
        Ok(())
    }
}

impl Drop for NextList<'_> {
    fn drop(&mut self) {
        if !self.is_promoted {
            let file = format!("{}.next", self.name);
            let _ = rustix::fs::unlinkat(&self.store.volumes, file, AtFlags::empty());
        }
    }
}

pub(super) struct LastList {
    /// When its round began and ended, by the target's clock.
    pub(super) began: Time,
    pub(super) ended: Time,
    reader: Reader,
    ahead: Option<Entry>,
}

impl LastList {
    /// `None` if there is none that can be read.
    pub(super) fn open(store: &Store, name: &str) -> Option<Self> {
        let file = durable::open(&store.volumes, format!("{name}.list"), OFlags::NONBLOCK).ok()?;
        let (mut file, mut magic, mut began) = (File::from(file), [0; 8], [0; 8]);
        file.read_exact(&mut magic).and_then(|()| file.read_exact(&mut began)).ok()?;
        let ended = stat(&file, c"").ok()?.stx_mtime;
        let mut reader = Reader::new(file, HEADER).ok()?;
        (magic == MAGIC).then(|| Self {
            began: (i64::from_le_bytes(began), 0),
            ended: (ended.tv_sec, ended.tv_nsec),
            ahead: reader.next().ok().flatten(),
            reader,
        })
    }

    /// The entry with the same path as `wanted`. Ask in the order of a list.
    pub(super) fn find(&mut self, wanted: &Entry) -> Option<&Entry> {
        while self.ahead.as_ref().is_some_and(|ahead| ahead.path < wanted.path) {
            self.ahead = self.reader.next().ok().flatten();
        }
        self.ahead.as_ref().filter(|ahead| ahead.path == wanted.path)
    }
}

impl Store {
    pub(crate) fn remove_lists(&self, name: &str) -> Result<()> {
        for file in [format!("{name}.list"), format!("{name}.next")] {
            let removed = rustix::fs::unlinkat(&self.volumes, file, AtFlags::empty());
            removed
                .tolerate(Errno::NOENT)
                .context(|| self.describe("remove the file lists of", name))?;
        }
        Ok(())
    }
}

/// Seconds since the Unix epoch.
pub(super) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64
}
