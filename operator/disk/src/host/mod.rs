//! The node, seen through the directory where its root is mounted.

mod fstab;
mod identity;
mod known_paths;
mod mend;
mod propagation;
mod remount;
mod suitability;
mod target;

use std::{
    ffi::OsString,
    fs, io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use identity::DiskId;
pub use mend::Traces;
use rustix::io::Errno;
pub(crate) use target::Target;

use crate::{Result, durable, error::Context, gate::Gate, names};

/// As many as the kernel follows.
const MAX_SYMLINKS: usize = 40;

/// Every path given to a `Host` is a path on the node.
#[derive(Clone, Debug)]
pub struct Host {
    root: PathBuf,
    kubelet_dir: PathBuf,
    gate: Arc<Gate>,
}

impl Host {
    /// `root` is where this process sees the node's `/`; `kubelet_dir` is a path on the node.
    pub fn new(root: impl Into<PathBuf>, kubelet_dir: impl Into<PathBuf>) -> Self {
        let root = root.into();
        let root = fs::canonicalize(&root).unwrap_or(root);
        Self { root, kubelet_dir: kubelet_dir.into(), gate: Gate::new() }
    }

    /// Where this process finds the node's `path`, which need not exist.
    pub fn local_path(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        Ok(self.inside(&self.resolve(path.as_ref())?))
    }

    /// The node's own name for `path`, with symlinks followed as the node would follow them.
    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf> {
        names::check_host_path(path)?;
        self.follow_symlinks(path).context(|| format!("resolve {}", path.display()))
    }

    /// Opens `path`, or its nearest parent that exists.
    pub(crate) fn open_nearest(&self, path: &Path) -> Result<OwnedFd> {
        let local = self.local_path(path)?;
        let nearest = local.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&local);
        durable::open_absolute(nearest).context(|| format!("open {}", path.display()))
    }

    pub(crate) fn kubelet_dir(&self) -> &Path {
        &self.kubelet_dir
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.gate
    }

    /// The directory in which the node has the settings of its block devices.
    pub(crate) fn sys_block(&self) -> PathBuf {
        self.root.join("sys/block")
    }

    /// The directory in which the node has its cgroups.
    pub(crate) fn sys_cgroup(&self) -> PathBuf {
        if self.is_in_container() {
            self.root.join("sys/fs/cgroup")
        } else {
            "/sys/fs/cgroup".into()
        }
    }

    pub(crate) fn is_in_container(&self) -> bool {
        self.root.join("proc/1").exists()
    }

    /// The directory that lists the node's processes. A root without one is not a container's view
    /// of its node, so this process sees them all itself.
    pub(crate) fn proc(&self) -> PathBuf {
        if self.is_in_container() { self.root.join("proc") } else { "/proc".into() }
    }

    /// The node's name for a path that the agent sees.
    pub(crate) fn as_on_node(&self, local: &Path) -> PathBuf {
        Path::new("/").join(local.strip_prefix(&self.root).unwrap_or(local))
    }

    pub(crate) fn inside(&self, resolved: &Path) -> PathBuf {
        self.root.components().chain(resolved.components().skip(1)).collect()
    }

    fn follow_symlinks(&self, path: &Path) -> io::Result<PathBuf> {
        let reversed = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let mut remaining = reversed(path);
        let mut resolved = PathBuf::from("/");
        let mut followed = 0;
        while let Some(part) = remaining.pop() {
            if part == ".." {
                resolved.pop();
            } else if part != "." {
                // Pushing the `/` of an absolute link starts again from the node's root.
                resolved.push(part);
                match rustix::fs::readlink(self.inside(&resolved), Vec::new()) {
                    Ok(_) if followed == MAX_SYMLINKS => return Err(Errno::LOOP.into()),
                    Ok(link) => {
                        followed += 1;
                        resolved.pop();
                        remaining.extend(reversed(&crate::mount::path_of(link.into_bytes())));
                    }
                    // EIO is the root of a failed disk, which must still be unmountable.
                    Err(Errno::INVAL | Errno::NOENT | Errno::IO) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(resolved)
    }
}
