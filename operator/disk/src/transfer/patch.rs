//! Brings a large or sparse file up to date in place, or a block volume.
//!
//! rsync would send every hole as zeroes, and would read the two copies of a changed file one after
//! the other. Here both ends hash at once, and only the chunks that differ are sent and written.

use std::{
    fs::File,
    io,
    ops::Range,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::Path,
};

use rustix::fs::OFlags;

use super::{
    chunks::{CHUNK, Chunks, DIGEST_SIZE, WINDOW},
    list::{Entry, Version, shown},
    lister::stat,
    message::Message,
    neighbour::Neighbour,
    receiver::Receiver,
    tree::Tree,
    wire::Frame,
};
use crate::{Error, Result, durable};

impl Receiver<'_> {
    /// Patches one file, or takes it from `neighbour`. Returns whether the source is still as it
    /// was listed. If it is not, the next round comes back to it.
    pub(super) fn patch_file(
        &self,
        tree: &Tree<'_>,
        entry: &Entry,
        neighbour: Option<&Neighbour>,
        can_reflink: bool,
    ) -> Result<bool> {
        let path = &entry.path;
        let is_as_listed = match self.open_at_source(path)? {
            Some((version, size)) if version.inode == entry.version.inode => {
                let file = open_alone(tree, path).map_err(tree.failed("make", path))?;
                let is_new = file.metadata().is_ok_and(|it| it.len() == 0);
                file.set_len(size).map_err(tree.failed("set the size of", path))?;
                let file = Chunks::of_file(file);
                let is_plain =
                    is_new && !entry.is_sparse() && self.round.meter.bandwidth().is_none();
                let is_taken = match neighbour {
                    Some(source) if can_reflink && source.reflink(entry, &file.file).is_some() => {
                        true
                    }
                    Some(source) if is_plain => source
                        .copy(entry, size, &file, self.wire)
                        .map_err(tree.failed("write", path))?,
                    _ => false,
                };
                if is_taken {
                    self.round.meter.add_copied(entry.data());
                } else {
                    self.patch(&file, size, &tree.failed("write", path))?;
                }
                if !entry.is_sparse() {
                    file.fill_holes().map_err(tree.failed("reserve the space of", path))?;
                }
                self.open_at_source(path)?.is_some_and(|(version, _)| version == entry.version)
            }
            _ => {
                // The file may come back unchanged, and must not find an outdated copy trusted.
                if tree.open_file(path, OFlags::RDONLY).is_ok_and(|file| file.is_some()) {
                    tree.remove(path, self.wire)?;
                }
                false
            }
        };
        if !is_as_listed && self.round.last.is_some() {
            return Err(self.wire.failure(format!("{:?} changed in the last round", shown(path))));
        }
        self.has_met_a_change.update(|before| before || !is_as_listed);
        Ok(is_as_listed)
    }

    /// Makes the first `size` bytes of `target` equal to the file that the sender has open.
    pub(super) fn patch(
        &self,
        target: &Chunks,
        size: u64,
        failed: &dyn Fn(io::Error) -> Error,
    ) -> Result<()> {
        // Where the part begins of which the target had nothing.
        let mut new_from = 0;
        for start in (0..size).step_by(WINDOW as usize) {
            let window = start..size.min(start + WINDOW);
            let ranges = if target.is_hole(&window).map_err(failed)? {
                vec![window.clone()]
            } else {
                new_from = window.end;
                self.differences(target, &window, failed)?
            };
            if ranges.is_empty() {
                continue;
            }
            self.wire.send(&Message::Read { ranges })?;
            // The earlier windows go to the disk while the source reads this one.
            target.write_out(&(new_from..window.start));
            let holds = |range: &Range<u64>| window.start <= range.start && range.end <= window.end;
            loop {
                match self.wire.next_message()? {
                    Message::Done => break,
                    Message::Hole { range } if holds(&range) && !range.is_empty() => {
                        target.clear(&range).map_err(failed)?;
                    }
                    Message::Data { offset } => {
                        let bytes = self.next_bytes()?;
                        if !holds(&(offset..offset.saturating_add(bytes.len() as u64))) {
                            return Err(self.wire.confused());
                        }
                        target.file.write_all_at(&bytes, offset).map_err(failed)?;
                        self.round.meter.add_copied(bytes.len() as u64);
                    }
                    _ => return Err(self.wire.confused()),
                }
            }
        }
        target.write_out(&(new_from..size));
        Ok(())
    }

    fn differences(
        &self,
        target: &Chunks,
        window: &Range<u64>,
        failed: &dyn Fn(io::Error) -> Error,
    ) -> Result<Vec<Range<u64>>> {
        self.wire.send(&Message::Hash { range: window.clone() })?;
        let (ours, theirs) = (target.digests(window).map_err(failed)?, self.next_bytes()?);
        if ours.len() != theirs.len() {
            return Err(self.wire.confused());
        }
        let mut ranges: Vec<Range<u64>> = Vec::new();
        let pairs = ours.chunks(DIGEST_SIZE).zip(theirs.chunks(DIGEST_SIZE));
        for (start, (ours, theirs)) in window.clone().step_by(CHUNK as usize).zip(pairs) {
            let end = window.end.min(start + CHUNK);
            match ranges.last_mut() {
                _ if ours == theirs && ours == [0; DIGEST_SIZE] => {}
                _ if ours == theirs => self.round.meter.add_copied(end - start),
                Some(range) if range.end == start => range.end = end,
                _ => ranges.push(start..end),
            }
        }
        Ok(ranges)
    }

    fn open_at_source(&self, path: &Path) -> Result<Option<(Version, u64)>> {
        self.wire.send(&Message::Open { path: path.as_os_str().as_bytes().into() })?;
        match self.wire.next_message()? {
            Message::Opened { version, size } => Ok(Some((version, size))),
            Message::Gone => Ok(None),
            _ => Err(self.wire.confused()),
        }
    }

    fn next_bytes(&self) -> Result<Vec<u8>> {
        match self.next()? {
            Frame::Bytes(bytes) => Ok(bytes),
            Frame::Message(_) => Err(self.wire.confused()),
        }
    }
}

/// Opens or makes a file that has no other name, so that writing to it changes nothing else.
fn open_alone(tree: &Tree<'_>, path: &Path) -> io::Result<File> {
    let (parent, name) = tree.parent(path)?;
    match tree.open_file(path, OFlags::RDWR)? {
        Some(file) if stat(&file, c"")?.stx_nlink == 1 => return Ok(file),
        Some(_) => rustix::fs::unlinkat(&parent, name, rustix::fs::AtFlags::empty())?,
        None => {}
    }
    Ok(durable::open(parent, name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)?.into())
}
