//! Writes a record anew for data whose own is damaged or lost. It changes nothing in the data.

use std::{
    fs::File,
    io,
    os::{fd::AsFd, unix::fs::FileExt},
};

use rustix::{fs::OFlags, io::Errno};

use super::{Aside, NewCopy, set_aside::supersede, usage};
use crate::{
    Backend, Error, ImageFormat, Progress, Record, Result, State, Store, durable,
    error::{Context, Tolerate},
    gate::Taking,
    names,
    sys::{btrfs, project},
};

impl Store {
    /// The backend that the data of a copy looks like, in the trash or else at `directory`, and
    /// its size: an image's length, or what a directory holds. `None` if there is no data.
    pub fn recognize(&self, name: &str, directory: &str) -> Result<Option<(Backend, u64)>> {
        names::check_name(name)?;
        names::check_directory(directory)?;
        let recognize = || {
            let aside = self.first_present(name, &Aside::ALL)?.map(|aside| aside.in_path(name));
            let entry = aside.as_deref().unwrap_or(directory);
            let data = durable::open(&self.root, entry, OFlags::NONBLOCK).tolerate(Errno::NOENT)?;
            let found = data.map(|data| self.backend_of(data.into())).transpose()?;
            // Whatever a snapshot was taken of, it is a plain tree or a raw file.
            let is_snapshot = entry == Aside::Snapshot.in_path(name);
            io::Result::Ok(found.map(|(backend, size)| match backend {
                Backend::Image(_) if is_snapshot => (Backend::Image(ImageFormat::Block), size),
                _ if is_snapshot => (Backend::Directory, size),
                _ => (backend, size),
            }))
        };
        recognize().context(|| self.describe("inspect the data of", name))
    }

    fn backend_of(&self, data: File) -> io::Result<(Backend, u64)> {
        let metadata = data.metadata()?;
        if metadata.is_dir() {
            let has_project = self.supports(Backend::Quota).is_ok() && project::of(&data)? != 0;
            let backend = match btrfs::is_subvolume(&data)? {
                true => Backend::Btrfs,
                false if has_project => Backend::Quota,
                false => Backend::Directory,
            };
            let progress = Progress::default();
            return usage::measure(data.as_fd(), u32::MAX, &progress)
                .map(|_| (backend, progress.bytes()));
        }
        let has_magic = |offset: u64, magic: &[u8]| {
            let mut found = vec![0; magic.len()];
            data.read_exact_at(&mut found, offset).map(|()| found == magic)
        };
        let format = match has_magic(0, b"XFSB")? {
            true => ImageFormat::Xfs,
            false if has_magic(1080, &[0x53, 0xef])? => ImageFormat::Ext4,
            false => ImageFormat::Block,
        };
        Ok((Backend::Image(format), metadata.len()))
    }

    /// Records the data of a copy again, as used. `new.size` is the size that it is known to have
    /// reached. Data in the trash stays there, and no longer expires. A source that was set aside
    /// stays so, with a new token and no successor. A target that was not committed is filling again.
    ///
    /// A record that describes data which is there is kept, and so is one from a newer version.
    pub fn rebuild(&self, new: NewCopy) -> Result<Record> {
        let is_snapshot =
            self.has_data_in(&new.name, &Aside::Snapshot.in_path(&new.name), new.backend)?;
        let mut record = match is_snapshot {
            true => Record { state: State::Snapshot, ..new.into_snapshot_record()? },
            false => Record { state: State::Ready, used: true, ..new.into_record()? },
        };
        match self.record(&record.name) {
            Ok(Some(sound)) if self.has_data(&sound)? => return Ok(sound),
            Ok(Some(outdated)) => record.unknown = outdated.unknown,
            Ok(None) | Err(Error::Damaged { .. }) => {}
            Err(error) => return Err(error),
        }
        match self.data_aside(&record.name, &Aside::ALL, record.backend)? {
            // What is at the directory of these two may be an empty stand-in.
            Some(Aside::Superseded) => {
                record.state = State::SetAside;
                record.superseded = Some(supersede(serde_json::Value::Null)?);
            }
            Some(Aside::Incoming) => {
                self.remove_lists(&record.name)?;
                (record.state, record.used) = (State::Filling, false);
            }
            Some(Aside::Plain)
                if !self.is_unclaimed(&record.name, &record.directory, record.backend)? =>
            {
                record.state = State::Trashed { expires: u64::MAX };
                record.holds_directory = false;
            }
            Some(Aside::Plain | Aside::Snapshot) | None => {}
        }
        let copy = self.open_copy(record.clone())?;
        self.remove_marker(&record.name)?;
        if record.backend == Backend::Quota {
            record.project_id = Some(project::of(&copy.data).map_err(copy.failed("inspect"))?);
        }
        if record.backend.is_image() && !is_snapshot {
            let image = rustix::fs::fstat(&copy.data).map_err(copy.failed("inspect"))?;
            record.size = image.st_size as u64;
            record.usable_size = record.usable_size.min(record.size);
            // The lost record may have said that an offline resize was under way.
            record.needs_repair = record.backend == Backend::Image(ImageFormat::Ext4)
                && record.usable_size < record.size
                && copy.require_idle().is_ok();
        }
        if record.state == State::SetAside && Taking::permit(self, record.clone()).is_err() {
            // It may have been in the trash, and another copy may have got its directory since.
            record.holds_directory = false;
        }
        if !record.holds_directory {
            return self.write(&mut record).map(|()| record);
        }
        let project_id = record.project_id;
        let mut taking = Taking::permit(self, record)?;
        let made_parents = taking.guess_made_parents();
        self.even_if_full(|| taking.write_record(made_parents, project_id))
    }

    /// Renames a record to `<name>.bad`, where it counts for nothing. Any data stays as it is, and
    /// [`Self::reindex`] then frees the directory.
    pub fn set_record_aside(&self, name: &str) -> Result<()> {
        names::check_name(name)?;
        let rename = || {
            let (from, to) = (format!("{name}.json"), format!("{name}.bad"));
            rustix::fs::renameat(&self.volumes, from, &self.volumes, to).tolerate(Errno::NOENT)?;
            durable::sync(&self.volumes)
        };
        self.even_if_full(|| rename().context(|| self.describe("set aside the record of", name)))
    }
}
