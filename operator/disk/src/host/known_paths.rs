//! The identity expected of each path, kept off its disk so that a missing disk is noticed.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::{
    DiskId, Error, FORMAT_VERSION, Host, Result, durable,
    error::{Context, Tolerate},
    names, record,
};

#[derive(Serialize, Deserialize)]
struct KnownPaths {
    version: u32,
    paths: BTreeMap<PathBuf, DiskId>,
}

impl Host {
    pub fn known_paths(&self) -> Result<BTreeMap<PathBuf, DiskId>> {
        let file = self.plugin_dir().join("paths.json");
        let bytes = std::fs::read(self.local_path(&file)?).tolerate(Errno::NOENT);
        match bytes.context(|| format!("read {}", file.display()))? {
            None => Ok(BTreeMap::new()),
            Some(bytes) => match record::decode::<KnownPaths>(&bytes) {
                Ok(known) => Ok(known.paths),
                Err(why) => Err(Error::Unreadable { file, why }),
            },
        }
    }

    pub fn remember(&self, path: impl AsRef<Path>, id: &DiskId) -> Result<()> {
        self.set_known(path.as_ref(), Some(id))
    }

    pub fn forget(&self, path: impl AsRef<Path>) -> Result<()> {
        self.set_known(path.as_ref(), None)
    }

    fn set_known(&self, path: &Path, id: Option<&DiskId>) -> Result<()> {
        names::check_host_path(path)?;
        let action = || format!("write the known paths in {}", self.plugin_dir().display());
        let local = self.local_path(self.plugin_dir())?;
        let directory = durable::ensure_absolute(&local).context(action)?;
        let _alone = durable::lock(&directory).context(action)?;
        let mut paths = self.known_paths()?;
        if paths.get(path) == id {
            return durable::sync(&directory).context(action);
        }
        match id {
            Some(id) => paths.insert(path.to_owned(), id.clone()),
            None => paths.remove(path),
        };
        let known = KnownPaths { version: FORMAT_VERSION, paths };
        durable::replace(&directory, "paths", &known).context(action)
    }

    fn plugin_dir(&self) -> PathBuf {
        self.kubelet_dir.join("plugins/localpool.dev")
    }
}
