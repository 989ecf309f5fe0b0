//! A plain directory, with no limit.

use std::{io, os::fd::OwnedFd};

use rustix::{fs::Mode, io::Errno};

use super::{Driver, Usage};
use crate::{Result, Store, error::Tolerate, store::OpenCopy};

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
}
