//! A subvolume, limited by its qgroup.

use std::{io, os::fd::OwnedFd};

use rustix::io::Errno;

use super::{Driver, Usage, directory::Directory, usage_within_limit};
use crate::{Result, Store, error::Tolerate, store::OpenCopy, sys::btrfs};

pub(super) struct Btrfs;

impl Driver for Btrfs {
    fn obstacle(&self, store: &Store) -> io::Result<Option<String>> {
        Ok(if !btrfs::is_btrfs(&store.root)? {
            Some(
                "it is not on btrfs; mount a btrfs filesystem there, or use the Image backend"
                    .into(),
            )
        } else if !btrfs::has_quotas(&store.root)? {
            Some(format!("quotas are off; run `btrfs quota enable {}`", store.path().display()))
        } else {
            None
        })
    }

    fn reserve(&self, parent: &OwnedFd, name: &str) -> io::Result<Option<u32>> {
        btrfs::create_subvolume(parent, name).tolerate(Errno::EXIST)?;
        // Syncing the record would not make the subvolume durable.
        btrfs::commit(parent)?;
        Ok(None)
    }

    fn allot(&self, copy: &OpenCopy<'_>, size: u64) -> Result<()> {
        let limit = || {
            // On a plain directory, the limit would fall on the subvolume around it.
            if !btrfs::is_subvolume(&copy.data)? {
                return Err(io::Error::other("it is no longer a subvolume"));
            }
            btrfs::set_limit(&copy.data, size)?;
            btrfs::commit(&copy.data)
        };
        limit().map_err(copy.failed("limit"))
    }

    fn usage(&self, copy: &OpenCopy<'_>) -> Result<Option<Usage>> {
        let read = || {
            let bytes = btrfs::referenced(&copy.data).tolerate(Errno::NOENT)?;
            bytes.map(|bytes| usage_within_limit(copy, bytes, None)).transpose()
        };
        read().map_err(copy.failed("read the qgroup of"))
    }

    /// A qgroup shows what the last commit has counted, and that can be 30 s old.
    fn fresh_usage(&self, copy: &OpenCopy<'_>) -> Result<Option<Usage>> {
        let usage = self.usage(copy)?;
        if !usage.is_some_and(may_be_full) {
            return Ok(usage);
        }
        // A read-only disk commits nothing, and its figures do not change either.
        btrfs::commit(&copy.data).ok();
        self.usage(copy)
    }

    /// The limit also counts what has been written since the last commit. That includes data which
    /// only overwrites other data, so only a sync tells whether the copy is really over `percent`.
    fn live_usage(&self, copy: &OpenCopy<'_>, percent: u32) -> Result<Option<Usage>> {
        let read = || {
            // In this order, a commit in between counts data twice and misses none.
            let at_most =
                btrfs::reserved(&copy.data)?.saturating_add(btrfs::referenced(&copy.data)?);
            if u128::from(at_most) * 100 <= u128::from(copy.record.size) * u128::from(percent) {
                return usage_within_limit(copy, at_most, None);
            }
            rustix::fs::syncfs(&copy.data)?;
            usage_within_limit(copy, btrfs::referenced(&copy.data)?, None)
        };
        read().tolerate(Errno::NOENT).map_err(copy.failed("read the qgroup of"))
    }

    fn quota_id(&self, copy: &OpenCopy<'_>, usage: Usage) -> Option<u64> {
        btrfs::id(&copy.data).ok().filter(|_| !may_be_full(usage))
    }

    fn retire(
        &self,
        store: &Store,
        project: Option<u32>,
        data: Option<&OwnedFd>,
    ) -> io::Result<()> {
        Directory.retire(store, project, data)
    }
}

/// Whether what is not yet committed could well have filled it.
fn may_be_full(usage: Usage) -> bool {
    usage.used_bytes >= usage.total_bytes / 5 * 4
}
