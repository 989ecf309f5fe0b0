//! The label, the events, the pool and `why` must tell one story. `at_rest` checks that it is true.

use std::collections::BTreeMap;

use localpool_api::{ClaimState, Reason};
use localpool_plan::{
    model::{Claim, Pod, World},
    rules::claim::node_verdicts::node_verdicts,
};

use super::Cluster;
use crate::objects::POOL;

impl Cluster {
    pub(super) fn assert_everybody_is_told_the_same(&self) {
        let world = self.snapshot();
        let status = world.pool(POOL).and_then(|pool| pool.status.as_ref()).unwrap();
        let mut counts = BTreeMap::new();
        for claim in world.claims().filter(|claim| !claim.meta.terminating) {
            let Some((state, reason)) = claim.mark() else { continue };
            *counts.entry(state.to_string()).or_default() += 1;
            if reason.is_fault() {
                let about_it = self.api.events.iter().filter(|it| it.about == claim.meta.target());
                let key = &claim.meta.key;
                assert!(
                    about_it.into_iter().any(|it| it.cause.reason == reason),
                    "{key} has no event {reason}"
                );
                assert!(
                    status.attention.contains(&state.to_string()),
                    "the pool does not say that {key} is {state}"
                );
            }
        }
        assert_eq!(status.claims, counts, "the pool counts other states than the labels show");
        let is_stuck = |pod: &&Pod| !pod.started && !pod.meta.terminating;
        world
            .pods()
            .filter(is_stuck)
            .for_each(|pod| self.assert_each_node_has_its_obstacle(&world, pod));
    }

    /// `why` never says of a node that it would do, nor leaves it at what the scheduler says, if a
    /// claim of the pod has a fault.
    fn assert_each_node_has_its_obstacle(&self, world: &World, pod: &Pod) {
        let is_obstacle = |(state, reason): (ClaimState, Reason)| {
            matches!(state, ClaimState::Pending | ClaimState::Stranded) && reason.is_fault()
        };
        if !pod
            .claim_keys()
            .filter_map(|key| world.claim(&key).and_then(Claim::mark))
            .any(is_obstacle)
        {
            return;
        }
        for (node, obstacle) in node_verdicts(world, Some(pod), &[], self.api.now) {
            let reason = obstacle.map(|cause| cause.reason);
            assert!(
                reason.is_some_and(
                    |it| it != Reason::Unschedulable || self.shunned.as_ref() == Some(&node)
                ),
                "pod {} is stuck, and `why` has {reason:?} for {node}",
                pod.meta.key
            );
        }
    }
}
