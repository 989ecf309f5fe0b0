//! Pods that may have started on somebody else's directory.
//!
//! kubelet mounts whatever is at the path of a local or hostPath PV. So if files appear where a copy
//! is due to go, a pod can start on them, and keeps them even after they are moved away.

use localpool_api::{MoveStage, Reason, VolumeType};

use super::{facts::MoveFacts, pods};
use crate::{
    effect::{Plan, move_transition},
    model::{Pod, VolumeCopy},
    rules::moves::pods::in_the_way,
};

/// Notes the pods that wait for a copy whose directory is taken. Returns whether it planned that.
pub(super) fn note(facts: &MoveFacts, plan: &mut Plan) -> bool {
    let spec = &facts.record.spec;
    let is_blocked = |copy: &&VolumeCopy| {
        copy.spec.volume.volume_type != VolumeType::Csi
            && copy.fault().is_some_and(|fault| fault.reason == Reason::DirectoryTaken)
    };
    let named_by_pvs = facts.volumes.iter().filter_map(|volume| match spec.stage {
        MoveStage::Switching | MoveStage::Committed => volume.target,
        _ => volume.source.filter(|_| facts.record.is_switching_back()),
    });
    let nodes: Vec<_> = named_by_pvs.filter(is_blocked).map(|copy| &copy.spec.node).collect();
    let is_new = |pod: &&&Pod| {
        pod.node.as_ref().is_some_and(|node| nodes.contains(&node))
            && !pods::is_old(facts, pod)
            && !spec.stand_in_pods.contains(&pod.meta.uid)
    };
    let uids: Vec<String> =
        facts.pods.iter().filter(is_new).map(|it| it.meta.uid.clone()).collect();
    if uids.is_empty() {
        return false;
    }
    plan.push(move_transition::note_stand_in_pods(facts.record, uids));
    true
}

/// Evicts the noted pods, once their replacements would find the volume. Returns whether any is left.
pub(super) fn evict(facts: &MoveFacts, plan: &mut Plan) -> bool {
    let mut noted = in_the_way(&facts.pods);
    noted.retain(|pod| facts.record.spec.stand_in_pods.contains(&pod.meta.uid));
    if plan.effects.is_empty() {
        pods::evict(
            facts,
            &noted,
            "since it may have mounted a directory that does not hold its volume's data",
            plan,
        );
    }
    !noted.is_empty()
}
