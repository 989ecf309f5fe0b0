//! The way in from local-path-provisioner.

mod adopt;
mod adopt_directory;
mod holding_path;
mod import;
mod overbooked;
mod reclaim;
mod script;
mod setup;
mod source;
mod translate;

pub use adopt::adopt;
pub use import::{import_cluster, import_file};
use k8s_openapi::api::core::v1::PersistentVolume;
use localpool_plan::{model::Node, rules::selector};

use crate::foreign_pvs::directory_of;

pub use source::SourceError;

/// The node and directory of a `local` or `hostPath` PV that only one of `nodes` can use.
fn locate<'a, 'n>(
    pv: &'a PersistentVolume,
    nodes: impl Iterator<Item = &'n Node>,
) -> Option<(&'n Node, &'a str)> {
    let spec = pv.spec.as_ref()?;
    let directory = directory_of(pv)?;
    let affinity = spec.node_affinity.as_ref().and_then(|it| it.required.as_ref());
    let mut matching =
        nodes.filter(|node| affinity.is_none_or(|it| selector::matches_node(it, node)));
    let node = matching.next().filter(|_| matching.next().is_none())?;
    Some((node, directory))
}

/// `directory` relative to `path`, if it lies inside.
fn inside<'a>(directory: &'a str, path: &str) -> Option<&'a str> {
    directory.strip_prefix(path)?.strip_prefix('/')
}
