//! A directory, limited by an XFS or ext4 project quota.

use std::{io, ops::Range, os::fd::OwnedFd, sync::MutexGuard};

use linux_raw_sys::general::{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC};

use super::{Driver, Usage, directory::Directory, usage_within_limit};
use crate::{
    Result, Store, durable,
    locks::{FilesystemLocks, lock},
    store::OpenCopy,
    sys::project::{self, Account, Quotas},
};

/// Above the IDs that people assign by hand, and below kubelet's.
const PROJECTS: Range<u32> = 500_000..1_000_000;

pub(super) struct Quota;

impl Driver for Quota {
    fn obstacle(&self, store: &Store) -> io::Result<Option<String>> {
        let fix = match rustix::fs::fstatfs(&store.root)?.f_type as u32 {
            XFS_SUPER_MAGIC => "unmount it and mount it with the option prjquota",
            EXT4_SUPER_MAGIC => {
                "unmount it, run `tune2fs -O project,quota` on its device, and mount it with the \
                 option prjquota"
            }
            _ => return Ok(Some("it is on neither XFS nor ext4; use the Image backend".into())),
        };
        if !Quotas::of(&store.root)?.are_enforced()? {
            return Ok(Some(format!("its filesystem does not enforce project quotas; {fix}")));
        }
        Ok(match project::of(&store.root)? {
            0 => None,
            id => Some(format!(
                "it is already in quota project {id}, and projects do not nest; choose another path"
            )),
        })
    }

    /// The kernel is the register of IDs: one is taken as soon as a directory counts against it.
    fn reserve(&self, parent: &OwnedFd, name: &str) -> io::Result<Option<u32>> {
        Directory.reserve(parent, name)?;
        let (directory, quotas) = (durable::open_directory(parent, name)?, Quotas::of(parent)?);
        let _alone = lock_projects(parent)?;
        let Some(id) = find_free(PROJECTS, |id| Ok(quotas.account(id)? == Account::default()))?
        else {
            return Err(io::Error::other(format!(
                "every quota project ID in {PROJECTS:?} is in use"
            )));
        };
        project::assign(&directory, id)?;
        Ok(Some(id))
    }

    /// The limit is journalled, so the sync that follows on the same filesystem makes it durable.
    fn allot(&self, copy: &OpenCopy<'_>, size: u64) -> Result<()> {
        let limit = || Quotas::of(&copy.data)?.set_limit(project_of(copy)?, size);
        limit().map_err(copy.failed("limit"))
    }

    fn usage(&self, copy: &OpenCopy<'_>) -> Result<Option<Usage>> {
        let read = || {
            let quotas = Quotas::of(&copy.data)?;
            if !quotas.are_enforced()? {
                return Ok(None);
            }
            let account = quotas.account(project_of(copy)?)?;
            usage_within_limit(copy, account.bytes, Some(account.inodes)).map(Some)
        };
        read().map_err(copy.failed("read the quota of"))
    }

    fn quota_id(&self, copy: &OpenCopy<'_>, _usage: Usage) -> Option<u64> {
        copy.record.project_id.map(u64::from)
    }

    fn retire(
        &self,
        store: &Store,
        project: Option<u32>,
        data: Option<&OwnedFd>,
    ) -> io::Result<()> {
        let Some(id) = project else { return Ok(()) };
        // A disk that lost its quotas must not keep a copy from being deleted.
        if self.obstacle(store)?.is_some() {
            return Ok(());
        }
        let quotas = Quotas::of(&store.root)?;
        let _alone = lock_projects(&store.root)?;
        // After a crash at this step, the ID may have gone to another copy.
        if data.map(project::of).transpose()? == Some(id) || quotas.account(id)?.inodes == 0 {
            quotas.set_limit(id, 0)?;
        }
        Ok(())
    }
}

/// A free ID that is the first, or follows one in use. IDs are in use mostly from the start, so it
/// looks ahead in doubling steps and then halves the gap.
fn find_free(
    ids: Range<u32>,
    mut is_free: impl FnMut(u32) -> io::Result<bool>,
) -> io::Result<Option<u32>> {
    let doubling = (0..ids.len().ilog2()).map(|power| ids.start + (1 << power) - 1);
    let mut low = ids.start;
    for id in doubling.chain(ids.clone()) {
        if !is_free(id)? {
            low = id + 1;
            continue;
        }
        let mut free = id;
        while low < free {
            let middle = low.midpoint(free);
            if is_free(middle)? { free = middle } else { low = middle + 1 }
        }
        return Ok(Some(free));
    }
    Ok(None)
}

fn project_of(copy: &OpenCopy<'_>) -> io::Result<u32> {
    copy.record.project_id.ok_or_else(|| io::Error::other("its record has no quota project ID"))
}

/// Paths that share a filesystem share its IDs.
fn lock_projects(directory: &OwnedFd) -> io::Result<MutexGuard<'static, ()>> {
    Ok(lock(&FilesystemLocks::of(rustix::fs::fstat(directory)?.st_dev).projects))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_id_is_found_whichever_are_in_use() {
        for used in 0_u32..1 << 10 {
            let is_free = |id: u32| used >> (id - 100) & 1 == 0;
            let found = find_free(100..110, |id| Ok(is_free(id))).unwrap();
            assert_eq!(found.map(is_free), (100..110).any(is_free).then_some(true), "{used:b}");
        }
    }

    #[test]
    fn the_id_after_thousands_takes_few_calls() {
        let (next, mut calls) = (PROJECTS.start + 2000, 0);
        let is_free = |id| {
            calls += 1;
            Ok(id >= next)
        };
        assert_eq!(find_free(PROJECTS, is_free).unwrap(), Some(next));
        assert_eq!(calls, 22);
    }
}
