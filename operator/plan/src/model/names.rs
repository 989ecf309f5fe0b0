//! The name of a volume, and the name of one copy of it.
//!
//! A volume is what a claim is bound to, and has its PV's name. Its data is in a copy: a directory
//! or an image on one disk, with a record beside it and a PoolVolume in the cluster. The PV names
//! one copy, which is the active one. No other copy is mounted, or erased with the PV.
//!
//! Clones of a name share its text, since several indexes hold each one.

use std::{fmt, sync::Arc};

use serde::Serialize;

use super::object::{Key, Kind, Target};

/// Between a volume's name and the epoch, in the name of each copy after the first.
const COPY_SEPARATOR: &str = ".localpool-copy-";

/// The name of a PV.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct VolumeName(Arc<str>);

/// The name of a PoolVolume, and of the record on its disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct CopyName(Arc<str>);

impl VolumeName {
    /// The copy that provisioning or adoption makes. It has the volume's own name.
    pub fn first_copy(&self) -> CopyName {
        CopyName(self.0.clone())
    }

    /// The copy with this epoch. The first copy's is 0.
    pub fn copy(&self, epoch: u32) -> CopyName {
        match epoch {
            0 => self.first_copy(),
            _ => format!("{}{epoch}", self.later_copies_prefix()).into(),
        }
    }

    /// How the names of all its other copies begin.
    pub(super) fn later_copies_prefix(&self) -> String {
        format!("{self}{COPY_SEPARATOR}")
    }
}

impl CopyName {
    /// The volume that this is a copy of.
    pub fn volume(&self) -> VolumeName {
        match self.0.rsplit_once(COPY_SEPARATOR) {
            Some((volume, number)) if number.parse::<u32>().is_ok() => volume.into(),
            _ => VolumeName(self.0.clone()),
        }
    }

    /// A name for it that is not its volume's too, as the first copy's is.
    pub fn unmistakable(&self) -> String {
        format!("{}{}", self.volume().later_copies_prefix(), self.epoch())
    }

    /// A later copy of a volume has a higher epoch, and none is used twice.
    pub fn epoch(&self) -> u32 {
        self.0.rsplit_once(COPY_SEPARATOR).and_then(|(_, number)| number.parse().ok()).unwrap_or(0)
    }
}

macro_rules! object_name {
    ($($name:ident: $kind:ident),+) => {$(
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }

            pub fn key(&self) -> Key {
                Key::global(self.as_str())
            }

            /// Whichever object has this name.
            pub fn target(&self) -> Target {
                Target::named(Kind::$kind, self.key())
            }
        }

        impl From<String> for $name {
            fn from(name: String) -> Self {
                Self(name.into())
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(name.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )+};
}

object_name!(VolumeName: Pv, CopyName: PoolVolume);
