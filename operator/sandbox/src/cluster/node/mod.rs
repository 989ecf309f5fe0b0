//! A node: kubelet and containerd with their own root directory, cgroup and namespaces.

mod boot;
mod handle;
mod power;
mod rootfs;

pub use self::boot::boot;
pub use self::handle::Node;
pub use self::power::{load, start, stop, stop_all};
