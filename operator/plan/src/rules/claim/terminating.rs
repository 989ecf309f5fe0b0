//! What becomes of a claim that is being deleted. It is the last chance to keep its data.

use localpool_api::ReclaimPolicy;

use crate::model::{Claim, Pv, World};

/// What the claim waits for, and what then happens to its data. It follows the claim's name.
pub fn describe(world: &World, claim: &Claim) -> String {
    let users = world.pods_naming(&claim.meta.key).filter(|pod| pod.node.is_some());
    let users: Vec<_> = users.map(|pod| pod.meta.name()).collect();
    let wait = match (users.as_slice(), &claim.foreign_finalizer) {
        ([], None) => String::new(),
        ([], Some(finalizer)) => format!(", and waits for the finalizer {finalizer}"),
        _ => format!(", and stays until these pods are gone: {}", users.join(", ")),
    };
    let pv = world
        .pv(&claim.volume_name())
        .filter(|pv| pv.ours.is_some() && pv.claim.uid == claim.meta.uid);
    let fate = pv.map(|pv| format!(". {}", fate_of_data(world, pv))).unwrap_or_default();
    let purpose = match pv.is_some_and(|pv| pv.releasing.is_some()) {
        true => " by an automatic release, which creates it again empty",
        false => "",
    };
    format!("is being deleted{purpose}{wait}{fate}")
}

fn fate_of_data(world: &World, pv: &Pv) -> String {
    let name = &pv.name;
    let restore =
        format!("`kubectl localpool restore {name}` brings it back once the claim has gone");
    let retention = world.active_copy(name).and_then(|copy| copy.spec.volume.trash_retention);
    match (pv.reclaim_policy, retention.filter(|span| !span.duration().is_zero())) {
        (ReclaimPolicy::Retain, _) => format!("Its data is retained, and {restore}"),
        (ReclaimPolicy::Delete, Some(span)) => {
            format!("Its data then goes to the trash for {span}, and {restore}")
        }
        (ReclaimPolicy::Delete, None) => {
            let patch =
                serde_json::json!({ "spec": { "persistentVolumeReclaimPolicy": "Retain" } });
            format!(
                "Its data is then erased for good. To keep it, first run `kubectl patch pv {name} -p '{patch}'`"
            )
        }
    }
}
