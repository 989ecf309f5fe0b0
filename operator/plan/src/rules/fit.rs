//! Whether a pod can run on a node: the scheduler's rules that need no view of other nodes.
//!
//! Messages continue a sentence that begins with the node's name.

use k8s_openapi::api::core::v1::{Taint, Toleration};
use localpool_api::{Bytes, Cause, Reason};

use super::selector;
use crate::model::{Key, Node, Pod, Resources, World};

/// What keeps the pod off the node.
pub fn obstacle(world: &World, pod: &Pod, node: &Node) -> Option<Cause> {
    permanent_obstacle(pod, node).or_else(|| shortage(world, pod, node))
}

/// One of a pod's claims whose volume is out of the node's reach.
pub fn distant_volume(
    world: &World,
    claims: impl IntoIterator<Item = Key>,
    node: &Node,
) -> Option<Cause> {
    claims.into_iter().find_map(|key| {
        let claim = world.claim(&key)?;
        let (home, affinity) = match world.pv(&claim.volume_name()) {
            Some(pv) if pv.claim_key() != key => return None,
            Some(pv) => (pv.ours.as_deref().map(|ours| &ours.node), pv.node_affinity.as_ref()),
            // Its PV is lost, and would be restored where the data is.
            None => {
                let copy = world.active_copy(claim.volume.as_ref()?);
                (copy.filter(|it| it.claim_key() == key).map(|it| &it.spec.node), None)
            }
        };
        let place = match (home, affinity) {
            (Some(on), _) if *on != node.name => on.as_str(),
            (_, Some(terms)) if !selector::matches_node(terms, node) => "other nodes",
            _ => return None,
        };
        let message = format!("cannot reach claim {key} on {place}");
        Some(Cause::new(Reason::NodeAffinity, message))
    })
}

/// What would keep a pod like this one off the node however empty it were.
pub fn permanent_obstacle(pod: &Pod, node: &Node) -> Option<Cause> {
    let name = &pod.meta.key;
    let tolerated = |taint: &Taint| pod.tolerations.iter().any(|t| tolerates(t, taint));
    let cordon = Taint {
        key: "node.kubernetes.io/unschedulable".into(),
        effect: "NoSchedule".into(),
        ..Taint::default()
    };
    if node.not_ready_since.is_some() {
        return Some(Cause::new(Reason::NodeNotReady, "is NotReady"));
    }
    if node.cordoned && !tolerated(&cordon) {
        return Some(Cause::new(Reason::NodeCordoned, "is cordoned"));
    }
    // The cordon's taint outlives the cordon by a moment.
    if let Some(taint) = node.taints.iter().find(|t| t.key != cordon.key && !tolerated(t)) {
        let Taint { key, effect, .. } = taint;
        let message = format!("has the taint {key}:{effect}, which pod {name} does not tolerate");
        return Some(Cause::new(Reason::NodeTainted, message));
    }
    let selected = pod.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
        && pod.node_affinity.as_ref().is_none_or(|terms| selector::matches_node(terms, node));
    (!selected).then(|| {
        let message = format!("does not match the nodeSelector or node affinity of pod {name}");
        Cause::new(Reason::NodeAffinity, message)
    })
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    let unset_or = |field, wanted: &str| text(field).is_empty() || text(field) == wanted;
    unset_or(&toleration.effect, &taint.effect)
        && unset_or(&toleration.key, &taint.key)
        && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
}

/// What the node lacks to run all of the pods besides those that it has.
pub(crate) fn shortage_for_all(world: &World, pods: &[&Pod], node: &Node) -> Option<Cause> {
    let requests = pods.iter().fold(Resources::default(), |sum, pod| sum.plus(&pod.requests));
    shortage(world, &Pod { requests, ..(*pods.first()?).clone() }, node)
}

fn shortage(world: &World, pod: &Pod, node: &Node) -> Option<Cause> {
    let others: Vec<&Pod> = world.pods_on(&node.name).filter(|p| p.meta != pod.meta).collect();
    if others.len() as u64 >= node.allocatable.get("pods") {
        let message = format!("already runs its limit of {} pods", others.len());
        return Some(Cause::new(Reason::InsufficientResources, message));
    }
    pod.requests.0.iter().find_map(|&(ref resource, needed)| {
        let taken = others.iter().map(|p| p.requests.get(resource)).fold(0, u64::saturating_add);
        let free = node.allocatable.get(resource).saturating_sub(taken);
        let show = |amount: u64| match resource.as_str() {
            "cpu" => format!("{amount}m"),
            "memory" | "ephemeral-storage" => Bytes(amount).to_string(),
            _ => amount.to_string(),
        };
        (needed > free).then(|| {
            let (free, needed, name) = (show(free), show(needed), &pod.meta.key);
            let message = format!("has {free} of {resource} free, pod {name} needs {needed}");
            Cause::new(Reason::InsufficientResources, message)
        })
    })
}
