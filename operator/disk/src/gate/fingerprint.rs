//! Tells cheaply that a copy's record and the root of its data are as they were.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::SystemTime,
};

use rustix::fs::{FileType, Statx};

use super::inode::Inode;

/// Some filesystems keep a file's times only to the second, so a second write in that second
/// would not show.
const TIME_GRANULE_SECONDS: u64 = 2;

/// Hashes a record's bytes with which file its data is. For an image, that includes its length, its
/// allocated blocks and the time of its last change. `None` if a change could go unnoticed.
pub(super) fn fingerprint(record: &[u8], data: &Statx) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (record, Inode::from(data), data.stx_mode).hash(&mut hasher);
    if !FileType::from_raw_mode(data.stx_mode.into()).is_dir() {
        let (changed, now) = (data.stx_ctime, SystemTime::UNIX_EPOCH.elapsed().ok()?);
        if now.as_secs().abs_diff(changed.tv_sec.try_into().ok()?) < TIME_GRANULE_SECONDS {
            return None;
        }
        (data.stx_size, data.stx_blocks, changed.tv_sec, changed.tv_nsec).hash(&mut hasher);
    }
    Some(hasher.finish())
}
