//! The mark that tells a disk from the empty directory beneath its mount point.

use std::{fmt, io, os::fd::OwnedFd, path::Path};

use rustix::{io::Errno, rand::GetRandomFlags};
use serde::{Deserialize, Serialize};

use crate::{
    Error, FORMAT_VERSION, Host, Result, Store, durable,
    error::{Context, Tolerate},
    names::METADATA,
    record,
    store::{VOLUMES, ballast},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DiskId(String);

impl DiskId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn random() -> io::Result<Self> {
        let mut bytes = [0; 16];
        rustix::rand::getrandom(&mut bytes, GetRandomFlags::empty())?;
        Ok(Self(format!("{:032x}", u128::from_be_bytes(bytes))))
    }
}

impl From<String> for DiskId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

impl fmt::Display for DiskId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Serialize, Deserialize)]
struct Identity {
    version: u32,
    id: DiskId,
}

struct Stamped {
    id: DiskId,
    root: OwnedFd,
    metadata: OwnedFd,
}

impl Host {
    /// The identity that `path` carries, if any. Changes nothing.
    pub fn identify(&self, path: impl AsRef<Path>) -> Result<Option<DiskId>> {
        Ok(self.open_stamped(path.as_ref())?.map(|stamped| stamped.id))
    }

    /// Readies `path` for volumes, and gives it an identity unless it has one.
    pub fn stamp(&self, path: impl AsRef<Path>, require_mount: bool) -> Result<DiskId> {
        let path = path.as_ref();
        self.refuse_system_directory(path)?;
        self.check_fstab(path)?;
        if require_mount {
            self.check_mount(path)?;
        }
        let action = || format!("prepare {} for volumes", path.display());
        let root = durable::ensure_absolute(&self.local_path(path)?).context(action)?;
        let metadata = durable::ensure_directory(root, METADATA, 0o700).context(action)?;
        let _alone = durable::lock(&metadata).context(action)?;
        durable::ensure_directory(&metadata, VOLUMES, 0o700).context(action)?;
        let id = match read_identity(&metadata, path)? {
            Some(id) => id,
            None => {
                let id = DiskId::random().context(action)?;
                let identity = Identity { version: FORMAT_VERSION, id };
                durable::replace(&metadata, "identity", &identity).context(action)?;
                identity.id
            }
        };
        ballast::refill(&metadata);
        Ok(id)
    }

    /// Opens `path` if it is the disk that we knew. The store pins that disk, so drop it soon.
    pub fn open(&self, path: impl AsRef<Path>, expected: &DiskId) -> Result<Store> {
        let (path, expected) = (path.as_ref().to_owned(), expected.clone());
        match self.open_stamped(&path)? {
            None => Err(Error::DiskMissing { path, expected }),
            Some(Stamped { id: found, .. }) if found != expected => {
                Err(Error::DiskChanged { path, expected, found })
            }
            Some(Stamped { root, metadata, .. }) => Store::new(self.clone(), path, root, metadata),
        }
    }

    fn open_stamped(&self, path: &Path) -> Result<Option<Stamped>> {
        let opened = durable::open_absolute(&self.local_path(path)?)
            .and_then(|root| Ok((durable::open_directory(&root, METADATA)?, root)))
            .tolerate(Errno::NOENT)
            .context(|| format!("open {}", path.display()))?;
        let Some((metadata, root)) = opened else { return Ok(None) };
        Ok(read_identity(&metadata, path)?.map(|id| Stamped { id, root, metadata }))
    }
}

fn read_identity(metadata: &OwnedFd, path: &Path) -> Result<Option<DiskId>> {
    let file = path.join(METADATA).join("identity.json");
    let bytes =
        durable::read(metadata, "identity.json").context(|| format!("read {}", file.display()))?;
    let identity = bytes.map(|bytes| record::decode::<Identity>(&bytes)).transpose();
    Ok(identity.map_err(|why| Error::Unreadable { file, why })?.map(|identity| identity.id))
}
