//! A large file as chunks, so that two ends can find where their copies differ.

use std::{
    fs::File,
    io,
    num::NonZeroU64,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt},
};

use rustix::{
    fs::{Advice, FallocateFlags, SeekFrom},
    io::Errno,
};

use super::{list::BLOCK, wire::FRAME_SIZE};
use crate::error::Tolerate;

pub(super) const CHUNK: u64 = 64 << 10;
/// How much of a file one message asks about.
pub(super) const WINDOW: u64 = 32 << 20;
pub(super) const DIGEST_SIZE: usize = 16;
const SPAN: u64 = FRAME_SIZE as u64;
static ZEROES: [u8; CHUNK as usize] = [0; _];

pub(super) struct Chunks {
    pub(super) file: File,
    /// The image of a block volume. Its zeroes need not be sent, and it must not get holes.
    is_image: bool,
}

/// A part of a file.
pub(super) enum Part<'a> {
    Data(u64, &'a [u8]),
    Hole(Range<u64>),
}

impl Chunks {
    pub(super) fn of_file(file: File) -> Self {
        Self { file, is_image: false }
    }

    pub(super) fn of_image(file: File) -> Self {
        // Space that is only reserved looks like data once it has been read ahead.
        let _ = rustix::fs::fadvise(&file, 0, None, Advice::Random);
        Self { file, is_image: true }
    }

    /// The bytes that are not in holes.
    pub(super) fn data(&self) -> io::Result<u64> {
        let (mut sum, mut from) = (0, 0);
        while let Some(start) = Some(self.next_data(from)?).filter(|start| *start < u64::MAX) {
            from = rustix::fs::seek(&self.file, SeekFrom::Hole(start))?.max(start + 1);
            sum += from - start;
        }
        Ok(sum)
    }

    pub(super) fn is_hole(&self, range: &Range<u64>) -> io::Result<bool> {
        Ok(self.next_data(range.start)? >= range.end)
    }

    /// One digest for each chunk of `range`. That of a hole is all zeroes.
    pub(super) fn digests(&self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut digests = vec![0; (range.end - range.start).div_ceil(CHUNK) as usize * DIGEST_SIZE];
        let mut buffer = vec![0; FRAME_SIZE];
        let mut from = range.start;
        while let Some(span) = self.next_span(from..range.end)? {
            let bytes = self.read(&span, &mut buffer)?;
            for (at, chunk) in (span.start..).step_by(CHUNK as _).zip(bytes.chunks(CHUNK as _)) {
                if !self.counts_as_hole(at, chunk)? {
                    let index = ((at - range.start) / CHUNK) as usize * DIGEST_SIZE;
                    digests[index..][..DIGEST_SIZE]
                        .copy_from_slice(&blake3::hash(chunk).as_bytes()[..DIGEST_SIZE]);
                }
            }
            from = span.end;
        }
        Ok(digests)
    }

    /// Shows `visit` all of `range`, in order, until it returns false.
    pub(super) fn parts(
        &self,
        range: &Range<u64>,
        mut visit: impl FnMut(Part<'_>) -> bool,
    ) -> io::Result<()> {
        let mut buffer = vec![0; FRAME_SIZE.min((range.end - range.start) as usize)];
        let (mut from, mut shown) = (range.start, range.start);
        while let Some(span) = self.next_span(from..range.end)? {
            let bytes = self.read(&span, &mut buffer)?;
            let mut runs: Vec<Range<u64>> = Vec::new();
            for (at, block) in (span.start..).step_by(BLOCK as _).zip(bytes.chunks(BLOCK as _)) {
                match runs.last_mut() {
                    _ if self.counts_as_hole(at, block)? => {}
                    Some(run) if run.end == at => run.end += block.len() as u64,
                    _ => runs.push(at..at + block.len() as u64),
                }
            }
            for run in runs {
                let data =
                    &bytes[(run.start - span.start) as usize..(run.end - span.start) as usize];
                if (shown < run.start && !visit(Part::Hole(shown..run.start)))
                    || !visit(Part::Data(run.start, data))
                {
                    return Ok(());
                }
                shown = run.end;
            }
            from = span.end;
        }
        if shown < range.end {
            visit(Part::Hole(shown..range.end));
        }
        Ok(())
    }

    /// Makes `range` read as zeroes.
    pub(super) fn clear(&self, range: &Range<u64>) -> io::Result<()> {
        if self.is_hole(range)? {
            return Ok(());
        }
        if !self.is_image {
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let punched =
                rustix::fs::fallocate(&self.file, punch, range.start, range.end - range.start);
            if punched.tolerate(Errno::OPNOTSUPP)?.is_some() {
                return Ok(());
            }
        }
        range.clone().step_by(CHUNK as usize).try_for_each(|at| {
            self.file.write_all_at(&ZEROES[..CHUNK.min(range.end - at) as usize], at)
        })
    }

    /// Reserves the space of the file's holes. Space that a program has reserved and not written
    /// reads as a hole, and the program counts on having it.
    pub(super) fn fill_holes(&self) -> io::Result<()> {
        let found = self.file.metadata()?;
        if found.blocks().saturating_mul(512) < found.len() {
            let reserved =
                rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, found.len());
            reserved.tolerate(Errno::OPNOTSUPP)?;
        }
        Ok(())
    }

    /// Starts writing `range` to the disk, and drops what is written already from the page cache. So
    /// the disk works while more arrives, and a large copy leaves the cache to the node's pods.
    pub(super) fn write_out(&self, range: &Range<u64>) {
        if let Some(length) = NonZeroU64::new(range.end.saturating_sub(range.start)) {
            // It is only advice. The round's sync reports any failure to write.
            let _ = rustix::fs::fadvise(&self.file, range.start, Some(length), Advice::DontNeed);
        }
    }

    fn counts_as_hole(&self, at: u64, bytes: &[u8]) -> io::Result<bool> {
        Ok(*bytes == ZEROES[..bytes.len()]
            && (self.is_image || self.is_hole(&(at..at + bytes.len() as u64))?))
    }

    /// The next stretch of `range` that may hold data. It begins a whole number of chunks in.
    fn next_span(&self, range: Range<u64>) -> io::Result<Option<Range<u64>>> {
        let data = self.next_data(range.start)?.max(range.start);
        Ok((data < range.end).then(|| {
            let start = data - (data - range.start) % CHUNK;
            start..range.end.min(start + SPAN)
        }))
    }

    fn next_data(&self, from: u64) -> io::Result<u64> {
        let found = rustix::fs::seek(&self.file, SeekFrom::Data(from)).tolerate(Errno::NXIO)?;
        Ok(found.unwrap_or(u64::MAX))
    }

    /// What lies past the end reads as zeroes. Only a file that is changing has such a part.
    fn read<'a>(&self, span: &Range<u64>, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let (buffer, mut filled) = (&mut buffer[..(span.end - span.start) as usize], 0);
        while filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], span.start + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        buffer[filled..].fill(0);
        Ok(buffer)
    }
}
