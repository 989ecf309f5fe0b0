//! The target's end of a round, which leads it.

use std::{
    cell::Cell,
    fs::File,
    thread,
    time::{Duration, Instant, SystemTime},
};

use rustix::fs::Advice;

use super::{
    chunks::Chunks,
    message::{Message, PROTOCOL},
    meter::{Reached, Round, SnapshotSize},
    neighbour::Handover,
    room,
    saved_list::NextList,
    wire::{Frame, TICK, Wire},
};
use crate::{Backend, ImageFormat, Result, State, Store, store::OpenCopy};

/// How much a round may catch up after it was slower than its bandwidth.
const BURST: Duration = Duration::from_millis(100);

pub(super) struct Receiver<'a> {
    pub(super) wire: &'a Wire<'a>,
    pub(super) round: &'a Round,
    pub(super) copy: OpenCopy<'a>,
    /// The bytes that the bandwidth still allows, which may be negative, and when that was so.
    allowance: Cell<(f64, Instant)>,
    /// The time of the instant that the source holds, until that turns out to be spoiled.
    instant: Cell<Option<SystemTime>>,
    /// Whether a file has changed while it was read.
    pub(super) has_met_a_change: Cell<bool>,
}

impl<'a> Receiver<'a> {
    pub(super) fn open(
        store: &'a Store,
        name: &str,
        wire: &'a Wire<'a>,
        round: &'a Round,
    ) -> Result<Self> {
        let copy = open_target(store, name)?;
        let (instant, has_met_a_change) = Default::default();
        Ok(Self {
            wire,
            round,
            copy,
            allowance: Cell::new((0.0, Instant::now())),
            instant,
            has_met_a_change,
        })
    }

    /// There is a `handover` if the source is on this node.
    pub(super) fn run(&self, handover: Option<&Handover>) -> Result<()> {
        let (copy, meter) = (&self.copy, &self.round.meter);
        let list = NextList::create(copy.store, &copy.record.name);
        let list = list.map_err(copy.failed("create the file list of"))?;
        let is_block = copy.record.backend == Backend::Image(ImageFormat::Block);
        self.wire.send(&Message::Begin {
            protocol: PROTOCOL,
            is_block,
            last: self.round.last.clone(),
            wanted: self.round.wanted,
        })?;
        let Message::Begun { instant } = self.wire.next_message()? else {
            return Err(self.wire.confused());
        };
        self.instant.set(instant);

        let filled = if is_block {
            self.fill_image()
        } else {
            self.receive_list(&list)?;
            self.fill_tree(&list, handover.and_then(Handover::take))
        };
        filled.map_err(|error| room::explain(error, copy, meter.total()))?;
        if copy.record.backend.is_image() && copy.record.snapshot.is_none() {
            // A filesystem can punch holes in its image, even with discards turned off.
            copy.record.backend.driver().allot(copy, copy.record.size)?;
            rustix::fs::fsync(&copy.data).map_err(copy.failed("sync"))?;
        }
        self.wire.send(&Message::End)?;
        let Message::Done = self.wire.next_message()? else { return Err(self.wire.confused()) };
        open_target(copy.store, &copy.record.name)?;
        meter.set(meter.total(), meter.total());
        if let Some(time) = self.instant.get() {
            self.round.reached.get_or_init(|| Reached::Instant(time));
        }
        // The source was not synced for an instant's list, so a later round must not trust that.
        if is_block || instant.is_some() {
            Ok(())
        } else {
            list.promote().map_err(copy.failed("save the file list of"))
        }
    }

    /// Lets the source's writers go on, once all has been read. Returns whether that was one instant.
    pub(super) fn resume_source(&self) -> Result<bool> {
        if self.instant.get().is_none() {
            return Ok(false);
        }
        self.wire.send(&Message::Resume)?;
        let why = match self.wire.next_message()? {
            Message::Done if !self.has_met_a_change.get() => return Ok(true),
            Message::Done => "a file changed while it was read".into(),
            Message::Spoiled { why } => why,
            _ => return Err(self.wire.confused()),
        };
        self.instant.set(None);
        self.round.reached.get_or_init(|| Reached::Spoiled(why));
        Ok(false)
    }

    /// The next frame, no sooner than the bandwidth allows.
    pub(super) fn next(&self) -> Result<Frame> {
        let frame = self.wire.next()?;
        let Frame::Bytes(bytes) = &frame else { return Ok(frame) };
        self.round.meter.add_received(bytes.len() as u64);
        let mut cost = bytes.len() as f64;
        while let Some(limit) = self.round.meter.bandwidth().filter(|_| self.round.last.is_none()) {
            let ((before, since), now) = (self.allowance.get(), Instant::now());
            let earned = before + (now - since).as_secs_f64() * limit as f64;
            let allowance =
                earned.min(BURST.as_secs_f64() * limit as f64) - std::mem::take(&mut cost);
            self.allowance.set((allowance, now));
            if allowance >= 0.0 {
                break;
            }
            self.wire.check()?;
            thread::sleep(TICK);
        }
        Ok(frame)
    }

    fn fill_image(&self) -> Result<()> {
        let copy = &self.copy;
        let Message::Image { size, data } = self.wire.next_message()? else {
            return Err(self.wire.confused());
        };
        let room = copy.record.usable_size;
        if copy.record.snapshot.is_some() {
            let file = rustix::fs::fstat(&copy.data).map_err(copy.failed("inspect"))?;
            let held = file.st_blocks as u64 * 512;
            room::admit(
                self.round,
                copy,
                SnapshotSize { needed: data.max(held), held, shares_blocks: false, tree: None },
            )?;
            rustix::fs::ftruncate(&copy.data, size).map_err(copy.failed("set the size of"))?;
        } else if size > room {
            return Err(room::does_not_fit(
                copy,
                format!("the source has {size} bytes, and the target has only {room}"),
            ));
        }
        self.round.meter.set(0, size);
        let image =
            Chunks::of_image(File::from(copy.data.try_clone().map_err(copy.failed("open"))?));
        self.patch(&image, size, &copy.failed("write"))?;
        self.resume_source()?;
        let synced = image.file.sync_all();
        if synced.is_err() {
            // Pages that could not be written count as clean, and would pass the next comparison.
            let _ = rustix::fs::fadvise(&image.file, 0, None, Advice::DontNeed);
        }
        synced.map_err(copy.failed("sync"))
    }

    fn receive_list(&self, list: &NextList<'_>) -> Result<()> {
        loop {
            match self.next()? {
                Frame::Bytes(bytes) => {
                    list.append(&bytes).map_err(self.copy.failed("write the file list of"))?
                }
                Frame::Message(Message::Done) => return Ok(()),
                Frame::Message(_) => return Err(self.wire.confused()),
            }
        }
    }
}

pub(super) fn open_target<'a>(store: &'a Store, name: &str) -> Result<OpenCopy<'a>> {
    match store.require(name)? {
        record if record.state == State::Filling => {
            store.require_still_vacant(&record)?;
            store.open_copy(record)
        }
        record => Err(record.wrong_state("fill")),
    }
}
