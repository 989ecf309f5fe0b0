//! The old copies that finished moves leave in the trash, for an hour or more.

use serde_json::Value;

use super::fixture::Case;
use crate::harness::cluster::api::*;
use crate::harness::wait::until;

impl Case {
    /// The names of those of this test's claims. Other trash and orphans are not among them.
    pub fn old_copies(&self) -> Vec<String> {
        let is_old_copy = |stray: &&Value| {
            stray["kind"] == "Trash"
                && stray["supersededBy"].is_object()
                && stray["volume"]["claim"]["namespace"] == self.name
        };
        let nodes = POOL_NODE.all().list();
        let strays = nodes.iter().flat_map(|node| items(&node["status"]["strays"]));
        strays.filter(is_old_copy).map(|stray| text(&stray["name"]).into()).collect()
    }

    /// Purges those that are listed now, and waits until they no longer are.
    #[track_caller]
    pub fn purge_old_copies(&self) {
        let purge = || {
            let names = self.old_copies();
            if names.is_empty() {
                return Ok(names);
            }
            self.try_kubectl(&format!("localpool purge --yes {}", names.join(" "))).map(|_| names)
        };
        // `purge` leaves a volume's copies alone while another move of it is switching.
        let must_wait = |error: &String| error.contains("is switching volume");
        let names = until("the moves to switch", purge, |it| !it.as_ref().is_err_and(must_wait));
        let names = names.unwrap();
        let is_purged = |left: &Vec<String>| left.iter().all(|name| !names.contains(name));
        until("the old copies to be purged", || self.old_copies(), is_purged);
    }
}
