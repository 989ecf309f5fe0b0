//! A plain directory, with no limit.

use std::{io, os::fd::OwnedFd};

use rustix::{fs::Mode, io::Errno};

use super::{Driver, Usage};
use crate::{Result, Store, error::Tolerate, store::OpenCopy, sys::btrfs};

pub(super) struct Directory;

impl Driver for Directory {
    fn obstacle(&self, _store: &Store) -> io::Result<Option<String>> {
        Ok(None)
    }

    fn reserve(&self, parent: &OwnedFd, name: &str) -> io::Result<Option<u32>> {
        rustix::fs::mkdirat(parent, name, Mode::RWXU).tolerate(Errno::EXIST)?;
        Ok(None)
    }

    fn allot(&self, _copy: &OpenCopy<'_>, _size: u64) -> Result<()> {
        Ok(())
    }

    fn usage(&self, _copy: &OpenCopy<'_>) -> Result<Option<Usage>> {
        Ok(None)
    }

    /// The snapshot of a Btrfs volume is a subvolume.
    fn retire(
        &self,
        _store: &Store,
        _project: Option<u32>,
        data: Option<&OwnedFd>,
    ) -> io::Result<()> {
        match data {
            Some(data) if btrfs::is_subvolume(data)? => btrfs::remove_qgroup(data),
            _ => Ok(()),
        }
    }
}
