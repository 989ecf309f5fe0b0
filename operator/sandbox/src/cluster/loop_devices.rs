//! Finds and detaches a sandbox's loop devices in the table that the whole machine shares.
//!
//! The kernel shows a backing file's path as it was in the namespace that opened it, so two nodes
//! can both show `/mnt/disk.img`. Ownership goes by device and inode instead.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::makedev;

use super::mounts;
use crate::host::error::{At, Result};
use crate::host::files;
use crate::host::process::{Run, wait_until};

/// An attached loop device and its backing file. The same device with another file is not equal to
/// it.
#[derive(Debug, Clone, PartialEq)]
pub struct LoopDevice {
    path: String,
    device: u64,
    backing_device: u64,
    backing_inode: u64,
}

impl LoopDevice {
    fn parse(line: &str) -> Option<Self> {
        let number = |field: &str| {
            let (major, minor) = field.split_once(':')?;
            Some(makedev(major.parse().ok()?, minor.parse().ok()?))
        };
        let mut fields = line.split_whitespace();
        Some(Self {
            path: fields.next()?.into(),
            device: number(fields.next()?)?,
            backing_device: number(fields.next()?)?,
            backing_inode: fields.next()?.parse().ok()?,
        })
    }

    /// Whether its backing file lies on `below`, or is `below` itself. kubelet attaches a device of
    /// the second kind to each Block volume that a pod uses.
    fn is_stacked_on(&self, below: &Self) -> bool {
        let backing_file = (self.backing_device, self.backing_inode);
        self.backing_device == below.device
            || fs::metadata(&below.path).is_ok_and(|node| (node.dev(), node.ino()) == backing_file)
    }

    fn attribute(&self, name: &str) -> String {
        let device = self.path.trim_start_matches("/dev/");
        files::read(format!("/sys/block/{device}/loop/{name}")).unwrap_or_default()
    }
}

fn attached_devices() -> Result<Vec<LoopDevice>> {
    let columns = "--output=NAME,MAJ:MIN,BACK-MAJ:MIN,BACK-INO";
    let table = Command::new("losetup").args(["--list", "--noheadings", columns]).run()?;
    Ok(table.lines().filter_map(LoopDevice::parse).collect())
}

/// Lists the loop devices whose backing files are on filesystems that `pid` has mounted and the
/// caller has not.
///
/// Call it while `pid` lives. A tmpfs or btrfs has an anonymous device number, which can be traced
/// to a node only while it is mounted.
pub fn on_private_mounts(pid: i32) -> Result<Vec<LoopDevice>> {
    let private: HashSet<_> = mounts::private_to(pid)
        .into_iter()
        .filter_map(|mount| fs::metadata(mount.path).ok())
        .map(|found| found.dev())
        .collect();
    // If a filesystem was unmounted since it was listed, its path now leads to the root filesystem.
    // Leave that one out.
    let root = fs::metadata(format!("/proc/{pid}/root")).map(|found| found.dev()).ok();
    let mut found = attached_devices()?;
    found.retain(|it| private.contains(&it.backing_device) && Some(it.backing_device) != root);
    Ok(found)
}

/// Detaches the `known` devices, those backed by files under `dir`, and those stacked on either.
/// The processes that used them must have exited.
pub fn detach_within(dir: &Path, mut known: Vec<LoopDevice>) -> Result {
    let all = attached_devices()?;
    known.extend(of_deleted_files(dir, &all)?);
    if !all.is_empty() {
        let inodes = inodes_under(dir);
        let is_ours = |it: &&LoopDevice| inodes.contains(&(it.backing_device, it.backing_inode));
        known.extend(all.iter().filter(is_ours).cloned());
    }
    let ours = with_stacked(&all, &known);
    wait_until(&format!("the loop devices under {} to detach", dir.display()), 30, || {
        let mut left = attached_devices()?;
        left.retain(|it| ours.contains(it));
        // Leave autoclear devices to the kernel. It may free one, and another program may reuse it,
        // before losetup opens it.
        for device in left.iter().filter(|it| it.attribute("autoclear").trim() == "0") {
            Command::new("losetup").args(["--detach", &device.path]).run()?;
        }
        Ok(left.is_empty())
    })
}

/// Returns the `known` devices that are still attached, and every device that is stacked on one of
/// them, at any depth.
fn with_stacked(all: &[LoopDevice], known: &[LoopDevice]) -> Vec<LoopDevice> {
    let (mut ours, mut others): (Vec<_>, Vec<_>) =
        all.iter().cloned().partition(|it| known.contains(it));
    while let Some(stacked) =
        others.iter().position(|it| ours.iter().any(|below| it.is_stacked_on(below)))
    {
        ours.push(others.swap_remove(stacked));
    }
    ours
}

fn inodes_under(dir: &Path) -> HashSet<(u64, u64)> {
    let mut inodes = HashSet::new();
    let mut pending = vec![dir.to_path_buf()];
    while let Some(path) = pending.pop() {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => pending.extend(files::entries(&path)),
            Ok(found) => inodes.extend([(found.dev(), found.ino())]),
            Err(_) => {}
        }
    }
    inodes
}

/// Finds the loop devices whose backing files were under `dir` and have been deleted.
///
/// A deleted file cannot be found by walking `dir`. But the path that the kernel shows for it still
/// follows renames of its old parents. So this briefly adds a unique suffix to the directories in
/// `dir`, and sees which paths gain the suffix.
fn of_deleted_files(dir: &Path, all: &[LoopDevice]) -> Result<Vec<LoopDevice>> {
    let Ok(identity) = dir.metadata() else { return Ok(Vec::new()) };
    let suffix = format!(".probe-{}-{}", identity.dev(), identity.ino());
    let unmarked = |path: &Path| path.to_str()?.strip_suffix(&suffix).map(PathBuf::from);
    let mut found = all.to_vec();
    found.retain(|it| it.attribute("backing_file").trim_end().ends_with(" (deleted)"));
    if !found.is_empty() {
        for path in files::subdirectories(dir).iter().filter(|path| unmarked(path).is_none()) {
            fs::rename(path, format!("{}{suffix}", path.display())).at(path)?;
        }
        found.retain(|it| it.attribute("backing_file").contains(&format!("{suffix}/")));
    }
    // Always remove the suffix, in case an earlier call was killed before it could.
    for path in files::subdirectories(dir) {
        if let Some(original) = unmarked(&path) {
            fs::rename(&path, original).at(path)?;
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_stacked_on_ours_are_ours_at_any_depth_and_no_others() {
        let all = [
            "/dev/loop0   7:0     7:2   131",
            "/dev/loop1   7:1   254:0    50",
            "/dev/loop2   7:2     7:1   131",
            "/dev/loop3   7:3   254:0    51",
            "/dev/loop4   7:4     7:3   131",
        ]
        .map(|line| LoopDevice::parse(line).unwrap());

        let ours: Vec<_> = with_stacked(&all, &all[1..2]).into_iter().map(|it| it.path).collect();

        assert_eq!(ours, ["/dev/loop1", "/dev/loop2", "/dev/loop0"]);
    }

    #[test]
    fn a_device_that_was_attached_again_by_somebody_else_is_not_ours() {
        let ours = LoopDevice::parse("/dev/loop1 7:1 254:0 50").unwrap();
        let theirs = LoopDevice::parse("/dev/loop1 7:1 254:0 51").unwrap();
        assert_eq!(with_stacked(&[theirs], &[ours]), []);
    }
}
