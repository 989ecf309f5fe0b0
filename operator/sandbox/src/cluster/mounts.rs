//! The filesystems that a node has mounted and the host has not.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::fs::{major, minor};

use crate::host::files;
use crate::host::process::Run;

/// The major number of loop devices, as it starts a `major:minor` field of mountinfo.
const LOOP_MAJOR: &str = "7:";

pub struct Mount {
    /// As `major:minor`.
    device: String,
    /// The mount point, as the caller can reach it.
    pub path: PathBuf,
}

/// The mounts of `pid` whose filesystems the caller has not mounted, oldest first.
pub fn private_to(pid: i32) -> Vec<Mount> {
    let shared: HashSet<_> = of("self").into_iter().map(|mount| mount.device).collect();
    let mut mounts = of(&pid.to_string());
    mounts.retain(|mount| !shared.contains(&mount.device));
    mounts
}

/// Thaws the loop-mounted disks that are private to `pid`. A process that waits for a frozen disk
/// cannot be killed, and a frozen disk keeps its loop device even when it is mounted nowhere.
pub fn thaw_private_disks(pid: i32) {
    let mut seen = HashSet::new();
    for Mount { device, path } in private_to(pid) {
        if device.starts_with(LOOP_MAJOR) && seen.insert(device.clone()) {
            // Check the device first. If the disk was just unmounted, the path leads to the
            // filesystem below it.
            let found =
                path.metadata().map(|it| format!("{}:{}", major(it.dev()), minor(it.dev())));
            if found.is_ok_and(|found| found == device) {
                // This fails on a disk that is not frozen.
                let _ = Command::new("fsfreeze").arg("--unfreeze").arg(path).run();
            }
        }
    }
}

fn of(process: &str) -> Vec<Mount> {
    let table = files::read(format!("/proc/{process}/mountinfo")).unwrap_or_default();
    let parse = |line: &str| {
        let mut fields = line.split(' ');
        let device = fields.nth(2)?.into();
        let point = fields.nth(1)?.replace("\\040", " ");
        Some(Mount { device, path: format!("/proc/{process}/root{point}").into() })
    };
    table.lines().filter_map(parse).collect()
}
