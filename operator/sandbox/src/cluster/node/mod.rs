//! A node: kubelet and containerd with their own root directory, cgroup and namespaces.

mod boot;
mod disk;
mod handle;
mod power;

pub use self::boot::boot;
pub use self::handle::Node;
pub use self::power::{load, start, stop, stop_all};
