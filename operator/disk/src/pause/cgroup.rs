//! The node's cgroups, in version 1 or 2, and their freezer.

use std::{
    fs::{self, File},
    io,
    os::{fd::AsFd, unix::fs::FileExt},
    path::{Path, PathBuf},
};

use crate::{
    Host,
    mount::{Mount, MountTable},
    sys::freeze::Thaw,
};

const V1_FREEZER: &str = "freezer.state";
const V2_FREEZER: &str = "cgroup.freeze";
/// containerd, CRI-O and Docker name a container's cgroup after its ID, under either cgroup driver.
const CONTAINER_ID_LENGTH: usize = 64;

/// The node's cgroup hierarchies, as this process sees them.
pub(super) struct Hierarchies<'a>(Vec<&'a Mount>);

impl<'a> Hierarchies<'a> {
    pub(super) fn of(host: &Host, mounts: &'a MountTable) -> Self {
        let top = host.sys_cgroup();
        let is_hierarchy =
            |it: &&Mount| it.kind.starts_with("cgroup") && it.point.starts_with(&top);
        // Of two mounts on one point, the later is the one that is reached.
        Self(mounts.iter().rev().filter(is_hierarchy).collect())
    }

    /// The directory of each cgroup in `membership`, which is the text of `/proc/<pid>/cgroup`.
    pub(super) fn directories(&self, membership: &str) -> Vec<PathBuf> {
        lines(membership).filter_map(|line| self.directory(line)).collect()
    }

    /// The directory of the cgroup that has the freezer. Version 1 wins where both are mounted.
    pub(super) fn freezer_of(&self, membership: &str) -> Option<PathBuf> {
        let has_freezer =
            |(controllers, _): &Line<'_>| controllers.split(',').any(|it| it == "freezer");
        let unified = || lines(membership).find(|(controllers, _)| controllers.is_empty());
        self.directory(lines(membership).find(has_freezer).or_else(unified)?)
    }

    fn directory(&self, (controllers, path): Line<'_>) -> Option<PathBuf> {
        let mut mounts = self.0.iter().filter(|mount| match controllers.split(',').next() {
            None | Some("") => mount.kind == "cgroup2",
            Some(first) => mount.filesystem_options.split(',').any(|option| option == first),
        });
        mounts.find_map(|it| Some(it.point.join(Path::new(path).strip_prefix(&it.root).ok()?)))
    }
}

/// The controllers of a hierarchy, and a cgroup in it.
type Line<'a> = (&'a str, &'a str);

fn lines(membership: &str) -> impl Iterator<Item = Line<'_>> {
    membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
}

/// The cgroup of the innermost container that `cgroup` is, or lies in.
pub(super) fn container_around(cgroup: &Path) -> Option<&Path> {
    cgroup.ancestors().find(|ancestor| {
        let name = ancestor.file_name().unwrap_or_default().to_string_lossy();
        name.split(|it: char| !it.is_ascii_hexdigit()).any(|it| it.len() == CONTAINER_ID_LENGTH)
    })
}

/// The open freezer of one cgroup.
pub(super) struct Freezer {
    pub(super) cgroup: PathBuf,
    file: File,
    is_v1: bool,
}

impl Freezer {
    pub(super) fn open(cgroup: &Path) -> io::Result<Self> {
        let is_v1 = cgroup.join(V1_FREEZER).exists();
        let name = if is_v1 { V1_FREEZER } else { V2_FREEZER };
        let file = File::options().write(true).open(cgroup.join(name))?;
        Ok(Self { cgroup: cgroup.into(), file, is_v1 })
    }

    /// Asks the kernel to freeze it. Repeating that also catches a process that version 1 has missed.
    pub(super) fn freeze(&self) -> io::Result<()> {
        self.file.write_all_at(if self.is_v1 { b"FROZEN" } else { b"1" }, 0)
    }

    pub(super) fn thaw(&self) -> Thaw<'_> {
        Thaw::Cgroup(self.file.as_fd(), if self.is_v1 { b"THAWED" } else { b"0" })
    }

    /// Whether all of its processes have stopped.
    pub(super) fn is_frozen(&self) -> io::Result<bool> {
        let (name, frozen) =
            if self.is_v1 { (V1_FREEZER, "FROZEN") } else { ("cgroup.events", "frozen 1") };
        Ok(fs::read_to_string(self.cgroup.join(name))?.lines().any(|line| line == frozen))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const V1: &str = "1 0 0:1 /node /host/cg/freezer rw - cgroup cgroup rw,freezer\n\
        2 0 0:2 /node /host/cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n\
        3 0 0:3 / /host/cg/unified rw - cgroup2 cgroup2 rw\n";
    const V2: &str = "1 0 0:1 / /host/cg rw - cgroup2 cgroup2 rw,nsdelegate\n";

    #[test]
    fn a_container_is_found_under_each_version_driver_and_runtime() {
        let (id, outer) = ("ab".repeat(32), "cd".repeat(32));
        let slice = "kubepods.slice/kubepods-pod0a_1b.slice";
        let cases = [
            (
                V1,
                format!("2:freezer:/node/kubepods/pod0a-1b/{id}\n0::/"),
                Some(format!("freezer/kubepods/pod0a-1b/{id}")),
            ),
            (
                V2,
                format!("0::/{slice}/cri-containerd-{id}.scope"),
                Some(format!("{slice}/cri-containerd-{id}.scope")),
            ),
            (
                V2,
                format!("0::/{slice}/crio-{id}.scope/container"),
                Some(format!("{slice}/crio-{id}.scope")),
            ),
            (
                V2,
                format!("0::/docker-{outer}.scope/k8s.io/{id}"),
                Some(format!("docker-{outer}.scope/k8s.io/{id}")),
            ),
            (V2, "0::/system.slice/kubelet.service".into(), None),
        ];
        for (table, membership, expected) in cases {
            let mounts = MountTable::parse(table.as_bytes()).unwrap();
            let freezer = Hierarchies(mounts.iter().collect()).freezer_of(&membership).unwrap();
            let expected = expected.map(|it| Path::new("/host/cg").join(it));
            assert_eq!(container_around(&freezer), expected.as_deref(), "{membership}");
        }
    }

    #[test]
    fn a_process_is_found_in_every_mounted_hierarchy() {
        let mounts = MountTable::parse(V1.as_bytes()).unwrap();
        let membership = "3:pids:/node/a\n2:freezer:/node/a\n1:cpu,cpuacct:/node/b\n0::/c\n";
        let expected = ["/host/cg/freezer/a", "/host/cg/cpu/b", "/host/cg/unified/c"];
        assert_eq!(
            Hierarchies(mounts.iter().collect()).directories(membership),
            expected.map(PathBuf::from)
        );
    }
}
