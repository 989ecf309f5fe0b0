//! A source and a target, and the rounds between them.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{fs::MetadataExt, net::UnixStream},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use localpool_disk::{Backend, Ending, ImageFormat, NewCopy, Progress, Result, Round};
use serde_json::json;

use crate::rig::*;

pub const EXT4_IMAGE: Backend = Backend::Image(ImageFormat::Ext4);
pub const XFS_IMAGE: Backend = Backend::Image(ImageFormat::Xfs);
pub const BLOCK: Backend = Backend::Image(ImageFormat::Block);

/// Scripts that write 30 MiB: in files that rsync copies, and in one that is patched. All sort first.
pub const FOR_RSYNC: &str = "head -c 30M /dev/urandom | split -b 10M -a 1 - a";
pub const FOR_PATCHING: &str = "head -c 30M /dev/urandom >a";

pub struct Pair<'a> {
    pub from: &'a Rig,
    pub to: &'a Rig,
    pub source: String,
    pub target: String,
    /// Where a pod sees the source.
    pub mounted: PathBuf,
    pub round: Round,
}

impl<'a> Pair<'a> {
    /// Two Directory volumes on one path.
    pub fn plain(rig: &'a Rig) -> Self {
        Self::new("a", (rig, Backend::Directory, 64), (rig, Backend::Directory, 64))
    }

    /// Each end is a node, a backend and a size in MiB. The source is published.
    pub fn new(name: &str, from: (&'a Rig, Backend, u64), to: (&'a Rig, Backend, u64)) -> Self {
        let (source, target) = (name.to_owned(), format!("{name}.copy"));
        from.0.store().create(volume(&source, from.1, from.2 * MIB)).unwrap();
        let new = NewCopy { epoch: 7, mode: 0o700, ..volume(&target, to.1, to.2 * MIB) };
        to.0.store().create_incoming(new).unwrap();
        let mounted = from.0.publish(&source);
        Self { from: from.0, to: to.0, source, target, mounted, round: Round::default() }
    }

    /// Runs a script as the source's pod.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        sh(&self.mounted, script)
    }

    /// The target's data before the commit.
    pub fn incoming(&self) -> PathBuf {
        self.to.at(&format!(".localpool/volumes/{}.part", self.target))
    }

    /// Runs a round as two agents would, and returns how it ended for the target.
    pub fn try_round(&self, last: Option<&str>, progress: &Progress) -> Result<Ending> {
        let round = Round { last: last.map(String::from), ..self.round.clone() };
        let (theirs, ours) = UnixStream::pair().unwrap();
        thread::scope(|scope| {
            let sender = scope
                .spawn(|| self.from.store().send(&self.source, None, theirs, &Progress::default()));
            let received = self.to.store().receive(&self.target, ours, &round, progress);
            let sent = sender.join().unwrap();
            assert!(sent.is_ok() || !matches!(received, Ok(Ending::Finished)), "{sent:?}");
            received
        })
    }

    /// Runs an early round, and returns how many bytes it took.
    #[track_caller]
    pub fn round(&self) -> u64 {
        let before = self.round.meter.received();
        assert_eq!(self.try_round(None, &Progress::default()).unwrap(), Ending::Finished);
        self.round.meter.received() - before
    }

    /// Stops the pod and sets the source aside. Returns the token.
    #[track_caller]
    pub fn set_aside(&self) -> String {
        self.from.unpublish(&self.source);
        // Another test's process may have a copy of our mounts for a moment.
        let record = eventually("the source is idle", || {
            self.from.store().set_aside(&self.source, json!("b")).ok()
        });
        record.superseded.unwrap().token
    }

    /// Runs the last round and commits. Returns where a pod sees the target.
    #[track_caller]
    pub fn switch(&self) -> PathBuf {
        let token = self.set_aside();
        assert_eq!(self.try_round(Some(&token), &Progress::default()).unwrap(), Ending::Finished);
        self.commit(&token)
    }

    #[track_caller]
    pub fn commit(&self, token: &str) -> PathBuf {
        self.to.store().mark_filled(&self.target, token).unwrap();
        self.to.store().commit(&self.target).unwrap();
        self.to.publish(&self.target)
    }

    /// Switches, and checks that the target has all that the source had.
    #[track_caller]
    pub fn switch_and_compare(&self) -> PathBuf {
        let expected = describe(&self.mounted);
        let moved = self.switch();
        assert_same(&expected, &describe(&moved));
        moved
    }

    pub fn erase(&self) {
        self.to.unpublish(&self.target);
        eventually("the target is erased", || self.to.store().erase(&self.target).ok());
        eventually("the source is erased", || self.from.store().erase(&self.source).ok());
    }
}

#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened that {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Waits until what was written so far is old enough for a list to vouch for it.
pub fn let_age() {
    let second = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let written = second();
    eventually("two seconds began", || (second() >= written + 2).then_some(()));
}

pub type Description = BTreeMap<PathBuf, String>;

/// Every attribute of every entry that a copy must keep.
pub fn describe(root: &Path) -> Description {
    let (mut found, mut first_names) = (Description::new(), BTreeMap::new());
    let mut unvisited = vec![PathBuf::from(".")];
    while let Some(name) = unvisited.pop() {
        let path = root.join(&name);
        let stat = fs::symlink_metadata(&path).unwrap();
        let contents = if stat.is_dir() {
            let mut names = Vec::from_iter(
                fs::read_dir(&path).unwrap().map(|it| name.join(it.unwrap().file_name())),
            );
            names.sort();
            unvisited.extend(names);
            String::new()
        } else if stat.is_file() {
            format!("{} bytes {}", stat.len(), blake3::hash(&fs::read(&path).unwrap()))
        } else {
            format!("{:?} device {}", fs::read_link(&path).ok(), stat.rdev())
        };
        let first = first_names.entry((stat.dev(), stat.ino())).or_insert(name.clone());
        let (mode, owner, mtime) =
            (stat.mode(), (stat.uid(), stat.gid()), (stat.mtime(), stat.mtime_nsec()));
        let xattrs = xattrs(&path);
        found.insert(
            name,
            format!("{mode:o} {owner:?} {mtime:?} {contents} is {first:?} {xattrs:?}"),
        );
    }
    found
}

/// Gives `user` rights of its own.
pub fn set_acl(path: &Path, is_default: bool, user: u32) -> std::io::Result<()> {
    // The owner, one user, the group, the mask and the others, each with its permissions.
    let entries = [(1, 7, !0), (2, 6, user), (4, 5, !0), (16, 4, !0), (32, 1, !0)];
    let words = entries
        .into_iter()
        .flat_map(|(tag, allowed, id): (u32, u32, u32)| [tag | allowed << 16, id]);
    let value = Vec::from_iter([2].into_iter().chain(words).flat_map(u32::to_le_bytes));
    let name = if is_default { "system.posix_acl_default" } else { "system.posix_acl_access" };
    Ok(rustix::fs::lsetxattr(path, name, &value, rustix::fs::XattrFlags::empty())?)
}

/// With the ACLs, which are xattrs too.
fn xattrs(path: &Path) -> BTreeMap<String, String> {
    let mut names = vec![0; 4096];
    let length = rustix::fs::llistxattr(path, &mut names[..]).unwrap();
    let names = String::from_utf8_lossy(&names[..length]);
    let read = |name: &str| {
        let mut value = vec![0; 65536];
        let length = rustix::fs::lgetxattr(path, name, &mut value[..]).unwrap();
        (name.to_owned(), value[..length].escape_ascii().to_string())
    };
    // XFS shows each ACL a second time under such a name.
    names
        .split_terminator('\0')
        .filter(|name| !name.starts_with("trusted.SGI_ACL"))
        .map(read)
        .collect()
}

#[track_caller]
pub fn assert_same(expected: &Description, found: &Description) {
    for name in expected.keys().chain(found.keys()) {
        assert_eq!(
            expected.get(name),
            found.get(name),
            "the source and the copy differ in {name:?}"
        );
    }
}

pub fn allocated(file: &Path) -> u64 {
    fs::metadata(file).unwrap().blocks() * 512
}
