//! Volume backends, mounts and on-disk records. Nothing here knows Kubernetes.
//!
//! This crate stores *copies*. A volume has one or more, each with a name, a record and a directory
//! of its own, and nothing here links them. Every `name` is a copy's. Messages say "volume", which
//! is the word that users know.
//!
//! A [`Host`] is the node; a [`Store`] is one configured path on it. Every call blocks, can be
//! repeated, and finishes what a crashed call began. Calls that change or inspect the mounts of one
//! copy must not overlap; calls for different copies may. The calls that can take minutes need no
//! such care, and are stopped through a [`Progress`]: [`Store::empty`], [`Store::measure`], and the
//! rounds of a copy, [`Store::send`] and [`Store::receive`].
//!
//! The clones of a `Host` share one index of paths and copies, which keeps them all apart. So a node
//! must have only one `Host` at a time.

mod backend;
mod durable;
mod error;
mod gate;
mod host;
mod locks;
mod mount;
mod names;
mod pause;
mod progress;
mod record;
#[doc(hidden)]
pub mod step;
mod store;
mod sys;
mod transfer;
mod walk;
mod watchdog;

pub use backend::{Backend, Damage, Growth, ImageFormat, Usage};
pub use backend::{EXT4_MINIMUM, IMAGE_GRANULE, LIMIT_MINIMUM, MAX_SIZE, XFS_MINIMUM};
pub use error::{Error, Result};
pub use gate::Fingerprints;
pub use host::{DiskId, Host, Traces};
pub use mount::PublishOptions;
pub use names::{MAX_DIRECTORY_LENGTH, MAX_NAME_LENGTH};
pub use pause::PauseLimit;
pub use progress::{Ending, Progress};
pub use record::{
    FORMAT_VERSION, MOVED_FORMAT_VERSION, Record, Snapshot, State, Superseded, TreeTotals,
    UnknownFields, Unreadable,
};
pub use store::{Checkup, Fence, MARKER_LIFETIME, NewCopy, Space, Store, Zpool};
pub use transfer::{Admit, Meter, Reached, Round, SnapshotSize, Wanted};
pub use watchdog::{Watchdog, unwatched};
