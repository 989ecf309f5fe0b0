//! PodDisruptionBudgets: their controller, and the Eviction API's use of them.
//!
//! A budget here has the name of the workload whose pods it selects, and sets `minAvailable`.

use std::collections::BTreeSet;

use localpool_plan::model::{Key, Kind, Pod};
use serde_json::json;

use super::api::{Api, Outcome, Refusal};

fn is_healthy(pod: &Pod) -> bool {
    pod.ready && !pod.meta.terminating
}

impl Api {
    /// How many of a workload's pods are healthy now, and how many its budget demands.
    fn health_of(&self, workload: &str) -> Option<(u64, u64)> {
        let budget = self.get(&Self::target(Kind::Budget, workload)).ok()?;
        let pods = self.truth.pods().filter(|pod| pod.labels.get("app") == Some(workload));
        Some((
            pods.filter(|pod| is_healthy(pod)).count() as u64,
            budget["spec"]["minAvailable"].as_u64()?,
        ))
    }

    /// Whether taking this pod away would leave its workload below its budget.
    pub fn budget_needs(&self, pod: &Pod) -> bool {
        let health = pod.labels.get("app").and_then(|workload| self.health_of(workload));
        is_healthy(pod) && health.is_some_and(|(healthy, desired)| healthy <= desired)
    }

    /// Whether taking all of these pods away at once would.
    pub fn budget_needs_one_of(&self, pods: &[&Pod]) -> bool {
        pods.iter().filter_map(|pod| pod.labels.get("app")).any(|workload| {
            let own =
                pods.iter().filter(|it| is_healthy(it) && it.labels.get("app") == Some(workload));
            let leaving = BTreeSet::from_iter(own.map(|pod| &pod.meta.key)).len() as u64;
            leaving > 0
                && self
                    .health_of(workload)
                    .is_some_and(|(healthy, desired)| healthy < desired + leaving)
        })
    }

    pub(super) fn sync_budget(&mut self, name: &str) {
        let Some((healthy, desired)) = self.health_of(name) else { return };
        let target = Self::target(Kind::Budget, name);
        let budget = self.get(&target).unwrap();
        let status = json!({
            "observedGeneration": budget["metadata"]["generation"],
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "expectedPods": healthy.max(desired),
            "disruptionsAllowed": healthy.saturating_sub(desired),
        });
        if budget["status"] != status {
            self.merge(&target, &json!({"status": status})).unwrap();
        }
    }

    /// Takes one disruption from the pod's budget, or refuses its eviction.
    ///
    /// Kubernetes goes by the status alone, and so can break a budget whose status is behind. That
    /// would be no fault of localpool's, so here the status is first brought up to date.
    pub(super) fn charge_budget(&mut self, pod: &Key) -> Outcome {
        let pod = self.truth.pod(pod).unwrap().clone();
        let Some(workload) = pod.labels.get("app").filter(|_| is_healthy(&pod)) else {
            return Ok(());
        };
        self.sync_budget(workload);
        let target = Self::target(Kind::Budget, workload);
        let Ok(budget) = self.get(&target) else { return Ok(()) };
        let allowed = budget["status"]["disruptionsAllowed"].as_u64().unwrap();
        let left = allowed.checked_sub(1).ok_or(Refusal::TooManyRequests)?;
        self.merge(&target, &json!({"status": {"disruptionsAllowed": left}}))
    }
}
