//! The source's end of a round. It keeps nothing, and only reads.

use std::{collections::HashSet, fs::File, io, ops::Range, path::PathBuf, time::SystemTime};

use linux_raw_sys::general::TMPFS_MAGIC;
use rustix::fs::OFlags;

use super::{
    chunks::{Chunks, Part, WINDOW},
    instant::{self, Fingerprint, Hold},
    list::Version,
    lister::{Lister, stat},
    message::{Message, PROTOCOL, Wanted},
    neighbour::Handover,
    rsync,
    saved_list::now,
    tree::Tree,
    wire::{FRAME_SIZE, Wire},
};
use crate::{
    Backend, Error, ImageFormat, MAX_SIZE, PauseLimit, Record, Result, State, Store,
    mount::path_of, record::TreeTotals, store::OpenCopy,
};

pub(super) fn serve(
    store: &Store,
    name: &str,
    pause: Option<PauseLimit>,
    handover: Option<&Handover>,
    wire: &Wire<'_>,
) -> Result<()> {
    let Message::Begin { protocol: PROTOCOL, is_block, last, wanted } = wire.next_message()? else {
        return Err(wire.confused());
    };
    let copy = open_source(store, name, last.as_deref(), wire)?;
    if is_block != (copy.record.backend == Backend::Image(ImageFormat::Block)) {
        let why = "a block volume and a filesystem cannot be copied to each other".to_owned();
        return Err(Error::CannotKeep { name: name.to_owned(), file: "/".into(), why });
    }
    if copy.record.backend.is_image() {
        require_whole_image(&copy, wire)?;
    }
    if last.is_some() {
        // A crash may have come between setting it aside and the second look for users.
        copy.require_idle_on_node()?;
    }
    let held = match pause.filter(|_| wanted != Wanted::Files) {
        Some(limit) => instant::hold(&copy, wanted, limit)?,
        None => None,
    };
    wire.send(&Message::Begun { instant: held.is_some().then(SystemTime::now) })?;
    let (mut hold, frozen) = held.unzip();
    let frozen = frozen.flatten().map(|data| copy.with_data(data)).transpose()?;
    send_data(frozen.as_ref().unwrap_or(&copy), hold.as_mut(), handover, wire)?;
    drop((frozen, hold));

    // A source that was erased or put back meanwhile would pass for one whose files were deleted.
    let still = open_source(store, name, last.as_deref(), wire)?;
    let inode = |copy: &OpenCopy<'_>| {
        let found = stat(&copy.data, c"").map_err(copy.failed("inspect"))?;
        Ok::<_, Error>((found.stx_dev_minor, found.stx_ino))
    };
    if inode(&still)? != inode(&copy)? {
        return Err(wire.failure("the source was replaced during the round"));
    }
    wire.send_last(&Message::Done)
}

fn send_data(
    copy: &OpenCopy<'_>,
    hold: Option<&mut Hold<'_>>,
    handover: Option<&Handover>,
    wire: &Wire<'_>,
) -> Result<()> {
    if copy.record.backend == Backend::Image(ImageFormat::Block) {
        let listed = Fingerprint::of(copy, None)?;
        let inspect = || {
            let image = Chunks::of_image(copy.data.try_clone()?.into());
            io::Result::Ok((image.file.metadata()?.len(), image.data()?, image))
        };
        let (size, data, image) = inspect().map_err(copy.failed("inspect"))?;
        wire.send(&Message::Image { size, data })?;
        return Sender { wire, copy, tree: None, open: Some((PathBuf::new(), image)) }
            .answer(hold, &listed);
    }
    let tree = Tree::open(copy)?;
    handover.inspect(|handover| handover.offer(copy, &tree.root));
    let listed = send_list(&tree, hold.is_some(), wire)?;
    Sender { wire, copy, tree: Some(&tree), open: None }.answer(hold, &listed)
}

fn open_source<'a>(
    store: &'a Store,
    name: &str,
    last: Option<&str>,
    wire: &Wire<'_>,
) -> Result<OpenCopy<'a>> {
    let record = store.require(name)?;
    let token = record.superseded.as_ref().map(|superseded| superseded.token.as_str());
    match (record.state, last) {
        (State::Ready | State::SetAside | State::Snapshot, None) => store.open_copy(record),
        (State::SetAside, Some(_)) if token == last => store.open_copy(record),
        (State::Ready | State::SetAside, Some(last)) => {
            Err(wire.failure(format!("volume {name} is not set aside with the token {last}")))
        }
        _ => Err(record.wrong_state("send")),
    }
}

/// The target would keep what earlier rounds wrote beyond the end, and pass for a whole copy.
fn require_whole_image(copy: &OpenCopy<'_>, wire: &Wire<'_>) -> Result<()> {
    let size = stat(&copy.data, c"").map_err(copy.failed("inspect"))?.stx_size;
    let Record { name, usable_size, .. } = &copy.record;
    let usable_size = copy.record.snapshot.as_ref().map_or(*usable_size, |it| it.length);
    if size >= usable_size {
        return Ok(());
    }
    Err(wire.failure(format!(
        "the image of volume {name} has been cut short, to {size} of its {usable_size} bytes"
    )))
}

fn opened(file: &File) -> io::Result<Message> {
    let found = stat(file, c"")?;
    Ok(Message::Opened { version: Version::of(&found), size: found.stx_size })
}

fn send_list(tree: &Tree<'_>, is_instant: bool, wire: &Wire<'_>) -> Result<Fingerprint> {
    // At least a second back. That covers coarse timestamps, and a write that has set the ctime and
    // has yet to bring its data.
    let recent_from = now() - 1;
    // A write through mmap changes the ctime only if its page was clean, which tmpfs's never are.
    // That matters to the next round, and the list of an instant is not kept for one.
    if !is_instant {
        tree.sync()?;
    }
    let filesystem = rustix::fs::fstatfs(&tree.root).map_err(tree.copy.failed("inspect"))?;
    let hides_writes = filesystem.f_type as u32 == TMPFS_MAGIC;
    let (mut lister, mut bytes, mut linked) = (Lister::new(tree), Vec::new(), HashSet::new());
    let (mut listed, mut totals) = (Fingerprint::default(), TreeTotals::default());
    while let Some(mut entry) = lister.next()? {
        wire.check()?;
        listed.add(&entry);
        entry.count_in(&mut totals);
        let is_second_name = entry.shared_inode().is_some_and(|inode| !linked.insert(inode));
        entry.is_doubtful = hides_writes || is_second_name || entry.version.ctime.0 >= recent_from;
        entry.encode(&mut bytes);
        if bytes.len() >= FRAME_SIZE {
            wire.send_bytes(&bytes)?;
            bytes.clear();
        }
    }
    require_whole_snapshot(&tree.copy.record, totals)?;
    wire.send_bytes(&bytes)?;
    wire.send(&Message::Done).map(|()| listed)
}

/// A snapshot that has lost files would pass for one of a volume that had fewer.
fn require_whole_snapshot(record: &Record, found: TreeTotals) -> Result<()> {
    match record.snapshot.as_ref().and_then(|it| it.tree) {
        Some(taken) if taken != found => Err(Error::SnapshotDamaged(format!(
            "{} has been changed on its disk: it has {} entries of {} bytes, and had {} of {}; use another snapshot",
            record.name, found.entries, found.bytes, taken.entries, taken.bytes
        ))),
        _ => Ok(()),
    }
}

struct Sender<'a> {
    wire: &'a Wire<'a>,
    copy: &'a OpenCopy<'a>,
    /// `None` for a block volume.
    tree: Option<&'a Tree<'a>>,
    /// The file that the receiver is asking about.
    open: Option<(PathBuf, Chunks)>,
}

impl Sender<'_> {
    /// Answers the receiver until it has all that it needs.
    fn answer(mut self, mut hold: Option<&mut Hold<'_>>, listed: &Fingerprint) -> Result<()> {
        loop {
            match (self.wire.next_message()?, self.tree) {
                (Message::Open { path }, Some(tree)) => self.open(tree, path_of(path))?,
                (Message::Rsync, Some(tree)) => rsync::serve(tree, self.wire)?,
                (Message::Hash { range }, _) => {
                    let digests = self.with_file(&range, |file| file.digests(&range))?;
                    self.wire.send_bytes(&digests)?;
                }
                (Message::Read { ranges }, _) => {
                    ranges.iter().try_for_each(|range| self.send_parts(range))?;
                    self.wire.send(&Message::Done)?;
                }
                (Message::Resume, _) => {
                    let hold = hold.take().ok_or_else(|| self.wire.confused())?;
                    let lapse = hold.end(listed, || Fingerprint::of(self.copy, self.tree))?;
                    self.wire.send(&lapse.map_or(Message::Done, |why| Message::Spoiled { why }))?;
                }
                (Message::End, _) => return Ok(()),
                _ => return Err(self.wire.confused()),
            }
        }
    }

    fn open(&mut self, tree: &Tree<'_>, path: PathBuf) -> Result<()> {
        let file = tree.open_file(&path, OFlags::RDONLY).map_err(tree.failed("open", &path))?;
        let answer = file.as_ref().map_or(Ok(Message::Gone), opened);
        let answer = answer.map_err(tree.failed("inspect", &path))?;
        self.open = file.map(|file| (path, Chunks::of_file(file)));
        self.wire.send(&answer)
    }

    fn send_parts(&self, range: &Range<u64>) -> Result<()> {
        let send = |part: Part<'_>| match part {
            Part::Hole(range) => self.wire.send(&Message::Hole { range }),
            Part::Data(offset, bytes) => {
                self.wire.send_with_bytes(&Message::Data { offset }, bytes)
            }
        };
        self.with_file(range, |file| file.parts(range, |part| send(part).is_ok()))?;
        self.wire.check()
    }

    fn with_file<T>(
        &self,
        range: &Range<u64>,
        read: impl FnOnce(&Chunks) -> io::Result<T>,
    ) -> Result<T> {
        let is_sane =
            !range.is_empty() && range.end - range.start <= WINDOW && range.end <= MAX_SIZE;
        let (path, file) =
            self.open.as_ref().filter(|_| is_sane).ok_or_else(|| self.wire.confused())?;
        read(file).map_err(|error| match self.tree {
            Some(tree) => tree.failed("read", path)(error),
            None => self.copy.failed("read")(error),
        })
    }
}
