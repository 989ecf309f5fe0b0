//! A node in a temporary directory, with one path, perhaps on a filesystem of its own.

use std::{
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use localpool_disk::{Backend, DiskId, Host, NewCopy, PublishOptions, Store};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use tempfile::TempDir;

pub const MIB: u64 = 1 << 20;
pub const PATH: &str = "/mnt/disk";
pub const KUBELET: &str = "/kubelet";

pub struct Rig {
    pub host: Host,
    pub disk: DiskId,
    pub root: TempDir,
}

/// How to make a filesystem, and how to mount it.
#[derive(Clone, Copy)]
pub struct Filesystem(pub &'static str, pub &'static str);

pub const EXT4: Filesystem = Filesystem("mkfs.ext4 -q -m 0", "mount -o loop");
pub const XFS: Filesystem = Filesystem("mkfs.xfs -q", "mount -o loop");
pub const BTRFS: Filesystem = Filesystem("mkfs.btrfs -q", "mount -o loop");

#[track_caller]
pub fn sh(directory: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

impl Rig {
    /// Needs no root.
    pub fn plain() -> Self {
        Self::around(TempDir::new().unwrap())
    }

    /// For tests that make thousands of volumes, each with several syncs.
    pub fn in_memory() -> Self {
        Self::around(TempDir::new_in("/dev/shm").unwrap())
    }

    pub fn on(Filesystem(make, mount): Filesystem, mib: u64) -> Self {
        let root = TempDir::new().unwrap();
        fs::File::create(root.path().join("disk.img")).unwrap().set_len(mib * MIB).unwrap();
        sh(root.path(), &format!("{make} disk.img; mkdir -p .{PATH}; {mount} disk.img .{PATH}"));
        // With it, ext4 would grow while mounted on some machines, and ignore quotas.
        let mut held = capabilities(None).unwrap();
        held.effective.remove(CapabilitySet::SYS_RESOURCE);
        set_capabilities(None, held).unwrap();
        Self::around(root)
    }

    pub fn btrfs_with_quotas(mib: u64) -> Self {
        let rig = Self::on(BTRFS, mib);
        rig.sh("btrfs quota enable .; btrfs quota rescan -w .");
        rig
    }

    pub fn around(root: TempDir) -> Self {
        fs::create_dir_all(root.path().join(&KUBELET[1..])).unwrap();
        let host = Host::new(root.path(), KUBELET);
        std::os::unix::fs::symlink("/sys", root.path().join("sys")).unwrap();
        let disk = host.stamp(PATH, false).unwrap();
        host.remember(PATH, &disk).unwrap();
        Self { disk, host, root }
    }

    pub fn store(&self) -> Store {
        self.host.open(PATH, &self.disk).unwrap()
    }

    /// Where the test finds something in the path.
    pub fn at(&self, relative: &str) -> PathBuf {
        self.host.local_path(PATH).unwrap().join(relative)
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        sh(&self.at(""), script)
    }

    pub fn target(name: &str) -> String {
        format!("{KUBELET}/{name}")
    }

    /// Returns where the volume can be seen.
    #[track_caller]
    pub fn publish(&self, name: &str) -> PathBuf {
        self.store().publish(name, Self::target(name), &PublishOptions::default()).unwrap();
        self.host.local_path(Self::target(name)).unwrap()
    }

    #[track_caller]
    pub fn unpublish(&self, name: &str) {
        self.host.unpublish(Self::target(name)).unwrap();
    }

    /// The loop devices of volumes.
    pub fn loop_devices(&self) -> Vec<String> {
        let devices = fs::read_dir("/sys/block").unwrap().map(|entry| entry.unwrap().path());
        let files = devices.filter_map(|it| fs::read_to_string(it.join("loop/backing_file")).ok());
        files.filter(|file| Path::new(file).starts_with(self.at(""))).collect()
    }

    /// A device goes at its last close, which may be another test's. It takes no calls from then on,
    /// and is listed a little longer.
    #[track_caller]
    pub fn await_detached(&self) {
        let begun = Instant::now();
        while !self.loop_devices().is_empty() {
            assert!(begun.elapsed() < Duration::from_secs(30), "{:?} is left", self.loop_devices());
            thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        let mut entries = names_in(&self.at(""));
        entries.retain(|name| name != "lost+found");
        assert_eq!(entries, [".localpool"]);
        assert_eq!(names_in(&self.at(".localpool/volumes")), [""; 0]);
        assert_eq!(names_in(&self.host.local_path(KUBELET).unwrap()), ["plugins"]);
        self.await_detached();
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
        let points = mounts.lines().rev().filter_map(|line| line.split(' ').nth(1));
        for point in points.filter(|point| Path::new(point).starts_with(self.root.path())) {
            rustix::mount::unmount(point, rustix::mount::UnmountFlags::DETACH).ok();
        }
    }
}

pub fn volume(name: &str, backend: Backend, size: u64) -> NewCopy {
    NewCopy {
        name: name.into(),
        epoch: 0,
        directory: format!("{name}_shop_data"),
        backend,
        size,
        mode: 0o2770,
        uid: None,
        gid: None,
        manifest: serde_json::json!({"owner": name}),
    }
}

pub fn directory_at(name: &str, directory: &str) -> NewCopy {
    NewCopy { directory: directory.into(), ..volume(name, Backend::Directory, MIB) }
}

pub fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A file in a directory, or a block device itself.
fn file_in(mounted: &Path, name: &str) -> PathBuf {
    if mounted.is_dir() { mounted.join(name) } else { mounted.into() }
}

fn data() -> Vec<u8> {
    b"a row that must never be lost\n".repeat(8000)
}

pub fn write_data(mounted: &Path) {
    let mut file = fs::File::create(file_in(mounted, "data")).unwrap();
    file.write_all(&data()).and_then(|()| file.sync_all()).unwrap();
}

#[track_caller]
pub fn assert_data(mounted: &Path) {
    let mut found = data();
    found.fill(0);
    fs::File::open(file_in(mounted, "data")).unwrap().read_exact(&mut found).unwrap();
    assert!(found == data(), "the data in {} has changed", mounted.display());
}

/// Writes beside the data until that is refused for lack of room, and returns how much was taken.
pub fn fill(mounted: &Path, name: &str) -> u64 {
    use std::{io::ErrorKind::*, os::unix::fs::FileExt};
    let mut options = fs::File::options();
    let file = options.write(true).create(true).open(file_in(mounted, name)).unwrap();
    let (chunk, mut written) = (vec![7; MIB as usize / 4], 0);
    loop {
        match file.write_all_at(&chunk, MIB + written) {
            Ok(()) => written += chunk.len() as u64,
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => break,
            Err(error) => panic!("{error}"),
        }
    }
    file.sync_all().unwrap();
    written
}
