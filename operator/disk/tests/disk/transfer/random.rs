//! Random awkward trees, changed between rounds, and copied between every two backends.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use localpool_disk::Backend;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    strategy::ValueTree,
    test_runner::TestRunner,
};
use rustix::fs::{AtFlags, CWD, FallocateFlags, FileType, Mode, Timespec, Timestamps, XattrFlags};

use super::pair::*;
use crate::rig::*;

const NAMES: &[&[u8]] = &[
    b"a",
    b"a.b",
    b"a-",
    b"data",
    b"-rf",
    b"#x",
    b";x",
    b" ",
    b"new\nline",
    b"cr\r",
    b"\xff\xfe",
    b"*",
    b"[a]?",
    b"back\\slash",
    b"\\#012",
    b"...",
    b"..a",
    b"\"'$x",
    b"caf\xc3\xa9",
    b"lost+found",
    &[b'n'; 255],
];
const XATTRS: &[&str] = &["user.a", "user.rsync.%stat", "trusted.overlay.opaque", "security.x"];

/// Each change is made to an entry that exists, or to a name in a directory that does.
#[derive(Clone, Debug)]
enum Change {
    Write { offset: u64, length: usize, byte: u8, keeps_mtime: bool },
    NewFile { length: usize, byte: u8 },
    Resize(u64),
    Punch(u64, u64),
    Directory,
    Symlink(&'static str),
    Special(FileType),
    Link,
    Rename,
    Remove,
    Mode(u32),
    Owner(u32, u32),
    Mtime(i64, i64),
    Xattr(&'static str, Option<Vec<u8>>),
    Acl { is_default: bool, user: u32 },
}

type Step = (Change, Index, Index, &'static [u8]);

fn steps(count: usize) -> impl Strategy<Value = Vec<Step>> {
    let length = || prop_oneof![4 => 0..9000_usize, 1 => 1_000_000..1_300_000_usize];
    let (offset, id) = (|| 0..1_500_000_u64, || select(&[0, 7, 65534, 4_000_000_000][..]));
    let kinds =
        &[FileType::Fifo, FileType::Socket, FileType::CharacterDevice, FileType::BlockDevice];
    let change = prop_oneof![
        4 => (length(), any::<u8>()).prop_map(|(length, byte)| Change::NewFile { length, byte }),
        3 => (prop_oneof![Just(0), offset()], length(), any::<u8>(), any::<bool>())
            .prop_map(|(offset, length, byte, keeps_mtime)| Change::Write { offset, length, byte, keeps_mtime }),
        1 => offset().prop_map(Change::Resize),
        1 => (offset(), offset()).prop_map(|(offset, length)| Change::Punch(offset, length)),
        3 => Just(Change::Directory),
        1 => select(&["a", "/etc/passwd", "../../..", "a//b/./"][..]).prop_map(Change::Symlink),
        1 => select(&kinds[..]).prop_map(Change::Special),
        2 => Just(Change::Link),
        2 => Just(Change::Rename),
        1 => Just(Change::Remove),
        1 => (0..0o10000_u32).prop_map(Change::Mode),
        1 => (id(), id()).prop_map(|(uid, gid)| Change::Owner(uid, gid)),
        1 => (-99_999..2_100_000_000_i64, 0..1_000_000_000_i64).prop_map(|(s, ns)| Change::Mtime(s, ns)),
        2 => (select(XATTRS), proptest::option::weighted(0.8, vec(any::<u8>(), 0..200)))
            .prop_map(|(name, value)| Change::Xattr(name, value)),
        2 => (any::<bool>(), id()).prop_map(|(is_default, user)| Change::Acl { is_default, user }),
    ];
    vec((change, any::<Index>(), any::<Index>(), select(NAMES)), count)
}

fn apply(root: &Path, steps: &[Step]) {
    for (change, entry, directory, name) in steps {
        let mut all = vec![root.to_owned()];
        let mut next = 0;
        while let Some(path) = all.get(next).cloned() {
            if path.symlink_metadata().unwrap().is_dir() {
                all.extend(fs::read_dir(path).unwrap().map(|it| it.unwrap().path()));
            }
            next += 1;
        }
        all.sort();
        let of_kind = |test: fn(&fs::Metadata) -> bool| {
            Vec::from_iter(all.iter().filter(|it| test(&it.symlink_metadata().unwrap())))
        };
        let candidates = match change {
            Change::Write { .. } | Change::Resize(_) | Change::Punch(..) => {
                of_kind(|it| it.is_file())
            }
            // These calls would follow a symlink out of the volume.
            Change::Mode(_) => of_kind(|it| !it.is_symlink()),
            Change::Link | Change::Rename | Change::Remove => all[1..].iter().collect(),
            _ => all.iter().collect(),
        };
        let new: PathBuf = directory.get(&of_kind(|it| it.is_dir())).join(OsStr::from_bytes(name));
        if !candidates.is_empty() {
            // The kernel refuses some changes, such as a link to a directory.
            let _ = make(change, candidates[entry.index(candidates.len())], &new);
        }
    }
}

fn make(change: &Change, old: &Path, new: &Path) -> io::Result<()> {
    let remove = |path| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    let open = || fs::File::options().write(true).open(old);
    if let Change::NewFile { .. } | Change::Directory | Change::Symlink(_) | Change::Special(_) =
        change
    {
        let _ = remove(new);
    }
    match *change {
        Change::NewFile { length, byte } => fs::write(new, vec![byte; length])?,
        Change::Write { offset, length, byte, keeps_mtime } => {
            let (file, mtime) = (open()?, old.metadata()?.modified()?);
            if keeps_mtime {
                let length = length.min(file.metadata()?.len() as usize);
                file.write_all_at(&vec![byte; length], 0)?;
                file.set_modified(mtime)?;
            } else {
                file.write_all_at(&vec![byte; length], offset)?;
            }
        }
        Change::Resize(size) => open()?.set_len(size)?,
        Change::Punch(offset, length) => {
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            rustix::fs::fallocate(open()?, punch, offset, length)?;
        }
        Change::Directory => fs::create_dir(new)?,
        Change::Symlink(target) => std::os::unix::fs::symlink(target, new)?,
        Change::Special(kind) => {
            rustix::fs::mknodat(CWD, new, kind, Mode::RUSR, rustix::fs::makedev(240, 300))?
        }
        Change::Link => fs::hard_link(old, new)?,
        Change::Rename => fs::rename(old, new)?,
        Change::Remove => remove(old)?,
        Change::Mode(mode) => fs::set_permissions(old, fs::Permissions::from_mode(mode))?,
        Change::Owner(uid, gid) => std::os::unix::fs::lchown(old, Some(uid), Some(gid))?,
        Change::Mtime(tv_sec, tv_nsec) => {
            let time = Timespec { tv_sec, tv_nsec };
            let times = Timestamps { last_access: time, last_modification: time };
            rustix::fs::utimensat(CWD, old, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        }
        Change::Xattr(name, Some(ref value)) => {
            rustix::fs::lsetxattr(old, name, value, XattrFlags::empty())?
        }
        Change::Xattr(name, None) => rustix::fs::lremovexattr(old, name)?,
        Change::Acl { is_default, user } => set_acl(old, is_default, user)?,
    }
    Ok(())
}

/// Copies a random tree for each of `pairs`, with changes after each of two early rounds.
pub fn copies_random_trees(pairs: &[Pair<'_>], changes: usize) {
    let mut runner = TestRunner::default();
    let mut change = |pair: &Pair<'_>, count| {
        let steps = steps(count).new_tree(&mut runner).unwrap().current();
        println!("changing {}: {steps:?}", pair.source);
        apply(&pair.mounted, &steps);
    };
    pairs.iter().for_each(|pair| change(pair, changes));
    let_age();
    for pair in pairs {
        for _ in 0..2 {
            pair.round();
            change(pair, changes / 4);
        }
        pair.switch_and_compare();
    }
}

#[test]
#[ignore = "needs root"]
fn between_any_two_backends() {
    let (ext4, xfs, btrfs) =
        (Rig::on(EXT4, 4096), Rig::on(XFS, 1024), Rig::btrfs_with_quotas(1024));
    let ends = [
        (&xfs, Backend::Directory, 64),
        (&btrfs, Backend::Btrfs, 64),
        (&ext4, XFS_IMAGE, 300),
        (&ext4, EXT4_IMAGE, 64),
    ];
    let all = ends.iter().flat_map(|from| ends.iter().map(move |to| (*from, *to)));
    let pairs = Vec::from_iter(
        all.enumerate().map(|(index, (from, to))| Pair::new(&format!("v{index}"), from, to)),
    );

    copies_random_trees(&pairs, 80);

    pairs.iter().for_each(Pair::erase);
    [&ext4, &xfs, &btrfs].into_iter().for_each(Rig::assert_nothing_is_left);
}
