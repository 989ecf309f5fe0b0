//! What happens around automatic growth and release, and what the oracle asks of a release.

use std::time::Duration;

use localpool_api::{NodeName, ReclaimPolicy, names};
use localpool_plan::model::{Claim, Kind, Timestamp, after};
use serde_json::{Value, json};

use super::{Api, Cluster, oracle::Oracle, people::Action};
use crate::objects::POOL;

const RELEASE_AFTER: Duration = Duration::from_secs(20);

pub const UNATTENDED: [Action; 7] = [
    Cluster::fill_any_volume,
    Cluster::fill_any_volume,
    Cluster::edit_auto_growth,
    Cluster::annotate_any_claim,
    Cluster::set_any_quota,
    Cluster::lose_any_node_for_a_while,
    Cluster::lose_any_node_for_a_while,
];

impl Cluster {
    pub fn set_auto_growth(&mut self, auto: Value) {
        self.api.edit(Kind::Pool, POOL, json!({"spec": {"resize": {"auto": auto}}}));
    }

    /// Has every claim of the pool's class released 20 s after the loss of its node.
    pub fn release_after_a_while(&mut self) {
        let annotations = json!({names::RELEASE_AFTER: format!("{}s", RELEASE_AFTER.as_secs())});
        self.api.edit(Kind::Class, POOL, json!({"metadata": {"annotations": annotations}}));
    }

    /// The claim's files now take this share of its volume's present size.
    pub fn fill_to(&mut self, claim: &str, percent: u64) -> Option<()> {
        let copy = self.api.volume_of(claim)?;
        let node = self.nodes.iter_mut().find(|node| node.name == copy.spec.node)?;
        let stored = node.disk.get_mut(copy.name.as_str()).filter(|it| it.data.is_some())?;
        stored.occupied = stored.found.usable.scaled(percent, 100);
        Some(())
    }

    /// The node is switched off, and its Node is deleted.
    pub fn delete_node(&mut self, name: &NodeName) {
        self.power_off(name);
        self.executor.oracle.has_deleted_node = true;
        self.executor.oracle.nodes_lost_at.entry(name.clone()).or_insert(self.api.now);
        self.api.delete(&Api::target(Kind::Node, name.as_str())).ok();
    }

    /// The node is switched off, and its Node is tainted as out of service.
    pub fn put_out_of_service(&mut self, name: &NodeName) {
        self.power_off(name);
        self.executor.oracle.nodes_lost_at.entry(name.clone()).or_insert(self.api.now);
        let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"});
        self.api
            .merge(&Api::target(Kind::Node, name.as_str()), &json!({"spec": {"taints": [taint]}}))
            .ok();
    }

    fn fill_any_volume(&mut self) -> Option<()> {
        let claim = self.any(Kind::Claim)?.key.name;
        self.fill_to(&claim, 85)
    }

    fn edit_auto_growth(&mut self) -> Option<()> {
        let (step, limit) =
            (self.rng.choice(["25%", "3Gi"]), self.rng.choice(["2Gi", "5Gi", "20Gi"]));
        let auto = (self.rng.u8(..4) > 0).then(|| json!({"step": step, "limit": limit}));
        self.set_auto_growth(json!(auto));
        Some(())
    }

    fn annotate_any_claim(&mut self) -> Option<()> {
        let claim = self.any(Kind::Claim)?;
        let annotations = match self.rng.bool() {
            true => json!({names::AUTO_GROW: self.rng.choice([None, Some("false"), Some("3Gi")])?}),
            false => json!({names::RELEASE_AFTER: self.rng.choice([None, Some("false")])?}),
        };
        self.api.merge(&claim, &json!({"metadata": {"annotations": annotations}})).ok()
    }

    fn set_any_quota(&mut self) -> Option<()> {
        self.api.storage_quota = self.rng.choice([None, Some("4Gi"), Some("9Gi")])?;
        Some(())
    }

    /// The history goes on at some write of the release that this may cause.
    fn lose_any_node_for_a_while(&mut self) -> Option<()> {
        self.powered_off.is_empty().then_some(())?;
        // No second leader outlasts the wait.
        self.controllers.truncate(1);
        let name = self.any_node();
        match self.rng.bool() {
            true => self.delete_node(&name),
            false => self.put_out_of_service(&name),
        }
        self.run_until(RELEASE_AFTER * 2, |api| api.truth.pvs().any(|pv| pv.releasing.is_some()));
        let end = self.api.writes + self.rng.u64(..12);
        self.run_until(Duration::ZERO, |api| api.writes >= end);
        Some(())
    }
}

impl Oracle {
    /// Whether the controller deletes the claim in order to release it. That must then be safe.
    pub(super) fn is_automatic_release(&self, claim: &Claim, api: &Api) -> bool {
        let Some(pv) = api.truth.pv(&claim.volume_name()).filter(|pv| pv.releasing.is_some())
        else {
            return false;
        };
        assert_eq!(pv.reclaim_policy, ReclaimPolicy::Retain, "a release would erase {}", pv.name);
        let node = &pv.ours.as_ref().unwrap().node;
        let lost_at = self.nodes_lost_at.get(node).copied().unwrap_or(Timestamp::MAX);
        assert!(
            api.now >= after(lost_at, RELEASE_AFTER),
            "{} is released too early",
            claim.meta.key
        );
        true
    }
}
