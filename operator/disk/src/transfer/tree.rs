//! The files of a copy, for the length of a round. No path given here can lead outside them.

use std::{
    ffi::{CStr, OsStr},
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags},
    io::Errno,
};

use super::{list::shown, wire::Wire};
use crate::{
    Error, Result,
    backend::PrivateMount,
    durable,
    error::Tolerate,
    gate::remove_empty_directory,
    mount::detached,
    store::OpenCopy,
    walk::{self, Visitor},
};

pub(super) struct Tree<'a> {
    pub(super) copy: &'a OpenCopy<'a>,
    /// Declared before `image`, so that it is unmounted first.
    pub(super) root: OwnedFd,
    image: Option<PrivateMount>,
}

impl<'a> Tree<'a> {
    pub(super) fn open(copy: &'a OpenCopy<'a>) -> Result<Self> {
        let image = PrivateMount::of(copy)?;
        let root = image.as_ref().map_or_else(|| copy.data.try_clone(), PrivateMount::open);
        Ok(Self { copy, root: root.map_err(copy.failed("open the files of"))?, image })
    }

    /// A detached mount that shows the files and nothing else.
    pub(super) fn mount(&self) -> Result<OwnedFd> {
        let bind = || detached::bind(&self.root, "");
        self.image
            .as_ref()
            .map_or_else(bind, PrivateMount::detached)
            .map_err(self.copy.failed("mount"))
    }

    pub(super) fn sync(&self) -> Result<()> {
        rustix::fs::syncfs(&self.root).map_err(self.copy.failed("sync"))
    }

    /// `None` if `path` or a parent is missing, or has become a symlink or another kind of file.
    pub(super) fn open_if_there(&self, path: &Path, flags: OFlags) -> io::Result<Option<OwnedFd>> {
        open_below(&self.root, path, flags)
    }

    pub(super) fn open_file(&self, path: &Path, access: OFlags) -> io::Result<Option<File>> {
        open_file_below(&self.root, path, access)
    }

    /// The directory that holds `path`, and its name there.
    pub(super) fn parent<'p>(&self, path: &'p Path) -> io::Result<(OwnedFd, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((durable::open_directory(&self.root, Path::new(".").join(parent))?, name))
    }

    /// Removes an entry with all that it holds.
    pub(super) fn remove(&self, path: &Path, wire: &Wire<'_>) -> Result<()> {
        let remove = || {
            let (parent, name) = self.parent(path)?;
            if rustix::fs::unlinkat(&parent, name, AtFlags::empty())
                .tolerate(Errno::ISDIR)?
                .is_none()
            {
                walk::walk(durable::open_directory(&parent, name)?.as_fd(), &mut Remover(wire))?;
                rustix::fs::unlinkat(&parent, name, AtFlags::REMOVEDIR)?;
            }
            io::Result::Ok(())
        };
        remove().map_err(self.failed("remove", path))
    }

    /// Removes everything but the root.
    pub(super) fn clear(&self, wire: &Wire<'_>) -> Result<()> {
        walk::walk(self.root.as_fd(), &mut Remover(wire)).map_err(self.copy.failed("clear"))
    }

    /// Makes the error "cannot `verb` `path` in volume ...".
    pub(super) fn failed<E: Into<io::Error>>(
        &self,
        verb: &'static str,
        path: &Path,
    ) -> impl Fn(E) -> Error {
        move |error| {
            let error = error.into();
            match Errno::from_io_error(&error) {
                Some(Errno::NAMETOOLONG | Errno::MLINK | Errno::FBIG | Errno::ILSEQ) => {
                    self.cannot_keep(path, error)
                }
                _ => {
                    let verb = format!("{verb} {:?} in", shown(path));
                    Error::io(self.copy.store.describe(&verb, &self.copy.record.name), error)
                }
            }
        }
    }

    pub(super) fn cannot_keep(&self, path: &Path, why: impl ToString) -> Error {
        let name = self.copy.record.name.clone();
        Error::CannotKeep { name, file: shown(path), why: why.to_string() }
    }
}

fn open_below(root: &OwnedFd, path: &Path, flags: OFlags) -> io::Result<Option<OwnedFd>> {
    let opened = durable::open(root, Path::new(".").join(path), flags);
    match opened.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        _ => opened.map(Some),
    }
}

/// Opens a regular file. It looks first, since opening a device or a pipe has effects.
pub(super) fn open_file_below(
    root: &OwnedFd,
    path: &Path,
    access: OFlags,
) -> io::Result<Option<File>> {
    let Some(found) = open_below(root, path, OFlags::PATH)? else { return Ok(None) };
    if !FileType::from_raw_mode(rustix::fs::fstat(&found)?.st_mode).is_file() {
        return Ok(None);
    }
    let same = format!("/proc/thread-self/fd/{}", found.as_raw_fd());
    let flags = access | OFlags::NOATIME | OFlags::CLOEXEC;
    Ok(Some(rustix::fs::open(same, flags, Mode::empty())?.into()))
}

struct Remover<'a>(&'a Wire<'a>);

impl Visitor for Remover<'_> {
    fn visit(&mut self, parent: BorrowedFd<'_>, name: &CStr, _kind: FileType) -> io::Result<bool> {
        self.0.check().map_err(io::Error::other)?;
        Ok(rustix::fs::unlinkat(parent, name, AtFlags::empty()).tolerate(Errno::ISDIR)?.is_none())
    }

    fn leave(&mut self, parent: BorrowedFd<'_>, name: &CStr) -> io::Result<()> {
        remove_empty_directory(parent, name)
    }

    fn blocked(&mut self, _name: &CStr, error: io::Error) -> io::Result<()> {
        Err(error)
    }
}
