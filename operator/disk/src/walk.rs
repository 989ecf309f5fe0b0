//! A walk over a tree that its owner may have made hostile: any depth, symlinks, mounts.

use std::{
    ffi::{CStr, CString},
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::{
    fs::{Dir, FileType, Mode, OFlags},
    io::Errno,
};

use crate::{durable, error::Tolerate};

pub(crate) trait Visitor {
    /// Sees each directory before its entries, the top included.
    fn enter(&mut self, _directory: BorrowedFd<'_>) -> io::Result<()> {
        Ok(())
    }

    /// Sees each entry, and says whether it is a directory to descend into. `kind` may be unknown.
    fn visit(&mut self, parent: BorrowedFd<'_>, name: &CStr, kind: FileType) -> io::Result<bool>;

    /// Sees each directory below the top after its entries.
    fn leave(&mut self, _parent: BorrowedFd<'_>, _name: &CStr) -> io::Result<()> {
        Ok(())
    }

    /// Hears of a directory that could not be opened, and may let the walk go on.
    fn blocked(&mut self, name: &CStr, error: io::Error) -> io::Result<()>;
}

struct Level {
    name: CString,
    inode: (u64, u64),
    unvisited: Vec<CString>,
}

/// Holds a fixed number of descriptors whatever the depth, by climbing back through `..`.
pub(crate) fn walk(top: BorrowedFd<'_>, visitor: &mut impl Visitor) -> io::Result<()> {
    let mut current = durable::open_directory(top, ".")?;
    let mut levels = vec![scan(&current, CString::default(), visitor)?];
    while let Some(mut level) = levels.pop() {
        if let Some(name) = level.unvisited.pop() {
            levels.push(level);
            match durable::open_directory(&current, &name) {
                Ok(child) => {
                    levels.push(scan(&child, name, visitor)?);
                    current = child;
                }
                Err(error) => visitor.blocked(&name, error)?,
            }
        } else if let Some(above) = levels.last() {
            let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
            match rustix::fs::openat(&current, "..", flags, Mode::empty()) {
                Ok(parent) if inode(&parent)? == above.inode => {
                    current = parent;
                    visitor.leave(current.as_fd(), &level.name)?;
                }
                // The directory was moved under us, so `..` could lead anywhere.
                _ => current = descend_again(top, &mut levels)?,
            }
        }
    }
    Ok(())
}

pub(crate) fn is_empty(directory: impl AsFd) -> io::Result<bool> {
    for entry in Dir::read_from(directory)? {
        if !is_dot(entry?.file_name()) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn scan(directory: &OwnedFd, name: CString, visitor: &mut impl Visitor) -> io::Result<Level> {
    visitor.enter(directory.as_fd())?;
    let mut unvisited = Vec::new();
    for entry in Dir::read_from(directory).tolerate(Errno::NOENT)?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name();
        if !is_dot(name) && visitor.visit(directory.as_fd(), name, entry.file_type())? {
            unvisited.push(name.to_owned());
        }
    }
    Ok(Level { name, inode: inode(directory)?, unvisited })
}

/// Follows `levels` from the top, and forgets those that are no longer where they were.
fn descend_again(top: BorrowedFd<'_>, levels: &mut Vec<Level>) -> io::Result<OwnedFd> {
    let mut current = durable::open_directory(top, ".")?;
    let mut reached = 1;
    for level in levels.iter().skip(1) {
        match durable::open_directory(&current, &level.name) {
            Ok(child) if inode(&child)? == level.inode => current = child,
            _ => break,
        }
        reached += 1;
    }
    levels.truncate(reached);
    Ok(current)
}

fn inode(file: impl AsFd) -> io::Result<(u64, u64)> {
    let stat = rustix::fs::fstat(file)?;
    Ok((stat.st_dev, stat.st_ino))
}

fn is_dot(name: &CStr) -> bool {
    name == c"." || name == c".."
}
