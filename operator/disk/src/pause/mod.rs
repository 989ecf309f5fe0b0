//! Stops the writers of a copy for a moment. docs/copies.md says how, and what ends a pause.

mod cgroup;
mod note;
mod turn;
mod writers;

use std::{
    fs::{self, File},
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use rustix::io::Errno;

use self::{
    cgroup::{Freezer, Hierarchies},
    note::Note,
    turn::Turn,
};
use crate::{
    Backend, Error, ImageFormat, Result,
    backend::PrivateMount,
    error::Tolerate,
    mount::MountTable,
    step,
    store::OpenCopy,
    sys::{
        LoopDevice,
        freeze::{Thaw, Thawer, freeze_filesystem},
    },
};

const POLL: Duration = Duration::from_millis(1);

/// How long the writers of a copy may be stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PauseLimit {
    pub longest: Duration,
    /// How long they run between two pauses, so that their probes get to succeed.
    pub rest: Duration,
}

/// What has to be frozen so that nothing writes to a copy.
#[derive(Default)]
pub(crate) struct Writers {
    containers: Vec<Freezer>,
    /// An image's device, and a directory that is known to be on it.
    filesystem: Option<(PathBuf, OwnedFd)>,
}

impl Writers {
    pub(crate) fn of(copy: &OpenCopy<'_>) -> Result<Self> {
        if matches!(copy.record.backend, Backend::Image(ImageFormat::Xfs | ImageFormat::Ext4)) {
            return Ok(Self { filesystem: mounted_filesystem(copy)?, ..Self::default() });
        }
        let open = |cgroup: PathBuf| Freezer::open(&cgroup).tolerate(Errno::NOENT).transpose();
        let containers =
            writers::containers(copy)?.into_iter().filter_map(open).collect::<io::Result<_>>();
        Ok(Self {
            containers: containers.map_err(copy.failed("find the processes that use"))?,
            filesystem: None,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.containers.is_empty() && self.filesystem.is_none()
    }

    fn targets(&self) -> Vec<PathBuf> {
        let device = self.filesystem.iter().map(|(device, _)| device.clone());
        self.containers.iter().map(|it| it.cgroup.clone()).chain(device).collect()
    }

    fn thaws(&self) -> Vec<Thaw<'_>> {
        let filesystem = self.filesystem.iter().map(|(_, top)| Thaw::Filesystem(top.as_fd()));
        self.containers.iter().map(Freezer::thaw).chain(filesystem).collect()
    }

    /// A container that has gone writes no more, and so counts as frozen.
    fn running(&self) -> impl Iterator<Item = &Freezer> {
        self.containers.iter().filter(|it| it.is_frozen().is_ok_and(|is_frozen| !is_frozen))
    }
}

/// Opens an image's filesystem, if a pod has it mounted.
fn mounted_filesystem(copy: &OpenCopy<'_>) -> Result<Option<(PathBuf, OwnedFd)>> {
    let (failed, mounts) = (copy.failed("open the filesystem of"), MountTable::read()?);
    let Some(device) = LoopDevice::find(copy.data.as_fd()).map_err(&failed)? else {
        return Ok(None);
    };
    if device.shown_in(&mounts).map_err(&failed)?.is_none() {
        return Ok(None);
    }
    let Some(mount) = PrivateMount::of(copy)? else { return Ok(None) };
    let open = || {
        let directory = mount.open()?;
        // Any other filesystem could be the node's own, which must never be frozen.
        if rustix::fs::fstat(&directory)?.st_dev != device.number()? {
            return Err(io::Error::other("it is not on its image's device"));
        }
        Ok(Some((device.path(), directory)))
    };
    open().map_err(failed)
}

/// While this lives and its time lasts, the writers are stopped.
pub(crate) struct Pause {
    writers: Writers,
    /// `None` if there was nothing to freeze, and so no time limit.
    frozen: Option<Frozen>,
}

/// The fields are dropped in this order, after the thaw.
struct Frozen {
    _thawer: Thawer,
    _note: Option<Note>,
    turn: Turn,
    longest: Duration,
}

impl Pause {
    /// Freezes the writers. `None` if it is not their turn.
    pub(crate) fn begin(
        copy: &OpenCopy<'_>,
        mut writers: Writers,
        limit: PauseLimit,
    ) -> Result<Option<Self>> {
        let Some(mut turn) = Turn::take(writers.targets(), limit.rest) else { return Ok(None) };
        // What somebody else has frozen is theirs to thaw.
        let running: Vec<PathBuf> = writers.running().map(|it| it.cgroup.clone()).collect();
        writers.containers.retain(|it| running.contains(&it.cgroup));
        if writers.is_empty() {
            return Ok(Some(Self { writers, frozen: None }));
        }

        let mut thawer = spawn_thawer(copy, &writers, limit.longest)?;
        let note = Note::write(&copy.store.host, &copy.record.name, &writers.targets());
        turn.began = Instant::now();
        thawer.start().map_err(copy.failed("pause the processes that use"))?;
        let frozen = Frozen { _thawer: thawer, _note: note, turn, longest: limit.longest };
        let mut pause = Self { writers, frozen: Some(frozen) };
        pause.freeze().map_err(copy.failed("pause the processes that use"))?;
        step::done("pause");
        Ok(Some(pause))
    }

    fn freeze(&mut self) -> io::Result<()> {
        if let Some((_, directory)) = &self.writers.filesystem {
            match freeze_filesystem(directory).tolerate(Errno::BUSY) {
                Ok(Some(())) => {}
                // A backup tool's hook may have frozen it, and that thaws it too.
                Ok(None) => (self.writers.filesystem, self.frozen) = (None, None),
                Err(error) => return Err(error),
            }
        }
        while self.overrun().is_none() && self.writers.running().next().is_some() {
            for container in self.writers.running() {
                container.freeze().tolerate(Errno::NODEV)?;
            }
            thread::sleep(POLL);
        }
        Ok(())
    }

    /// Why the writers may have run since the pause began, if they may.
    pub(crate) fn lapse(&self) -> Option<String> {
        let was_thawed = self.writers.running().next().is_some();
        self.overrun().or_else(|| was_thawed.then(|| "something else ended the pause".into()))
    }

    fn overrun(&self) -> Option<String> {
        let Frozen { turn, longest, .. } = self.frozen.as_ref()?;
        (turn.began.elapsed() >= *longest)
            .then(|| format!("its last changes could not be copied within a pause of {longest:?}"))
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        // It fails for what the watchdog has thawed, and for a container that has gone.
        self.writers.thaws().into_iter().for_each(|thaw| drop(thaw.apply()));
    }
}

/// Starts the watchdog in the cgroups of the node's first process, which nobody kills.
fn spawn_thawer(copy: &OpenCopy<'_>, writers: &Writers, longest: Duration) -> Result<Thawer> {
    let (host, mounts) = (&copy.store.host, MountTable::read()?);
    let refusal = |why: String| Error::CannotPause { name: copy.record.name.clone(), why };
    let init = host.proc().join("1");
    // In a namespace of its own, the watchdog would die with this process.
    if host.is_in_container()
        && fs::read_link(init.join("ns/pid")).ok() != fs::read_link("/proc/self/ns/pid").ok()
    {
        return Err(refusal(
            "the agent's pod lacks hostPID: true; apply this release's manifests".into(),
        ));
    }
    let spawn = || {
        let membership = fs::read_to_string(init.join("cgroup"))?;
        let open = |it: PathBuf| File::options().write(true).open(it.join("cgroup.procs"));
        let directories = Hierarchies::of(host, &mounts).directories(&membership);
        let files = directories.into_iter().map(open).collect::<io::Result<Vec<_>>>()?;
        if files.is_empty() {
            return Err(io::Error::other("the node's cgroups are not under /sys/fs/cgroup"));
        }
        let cgroups: Vec<BorrowedFd<'_>> = files.iter().map(AsFd::as_fd).collect();
        Thawer::spawn(&cgroups, &writers.thaws(), longest)
    };
    spawn()
        .map_err(|error| refusal(format!("the watchdog that ends a pause did not start: {error}")))
}
