//! Paths and directories on a node.

/// The longest file name on Linux.
pub const FILE_NAME_LIMIT: usize = 255;

/// Whether two directories are the same, or one lies in the other.
pub fn overlap(one: &str, other: &str) -> bool {
    std::path::Path::new(one).starts_with(other) || std::path::Path::new(other).starts_with(one)
}

/// A configured path as the agent gets it, so that `/mnt/a/` and `/mnt/a` are one path.
pub(crate) fn normal_path(path: &str) -> &str {
    path.trim_end_matches('/')
}
