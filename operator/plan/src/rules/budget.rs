//! What PodDisruptionBudgets allow. An eviction's own dry run judges only one pod at a time.

use super::selector;
use crate::model::{Budget, Pod, World};

/// The budgets that select the pod.
pub(crate) fn covering<'a>(world: &'a World, pod: &Pod) -> Vec<&'a Budget> {
    world.budgets_in(&pod.meta.key.namespace).filter(|budget| covers(budget, pod)).collect()
}

/// A budget that does not allow evicting all of the pods at once, with the evictions that it would
/// have to allow. The pods are of one namespace.
pub(crate) fn exceeded<'a>(world: &'a World, pods: &[&Pod]) -> Option<(&'a Budget, usize)> {
    world.budgets_in(&pods.first()?.meta.key.namespace).find_map(|budget| {
        let counts = |pod: &&&Pod| {
            pod.started && covers(budget, pod) && (pod.ready || !budget.allows_unready)
        };
        let needed = pods.iter().filter(counts).count();
        (needed > budget.allowed).then_some((budget, needed))
    })
}

fn covers(budget: &Budget, pod: &Pod) -> bool {
    budget.selector.as_ref().is_some_and(|it| selector::matches_labels(it, &pod.labels))
}
