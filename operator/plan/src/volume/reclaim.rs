//! What becomes of a volume when its claim or its PV goes.
//!
//! The controller only asks. The agent reads the PV itself before it erases anything.

use localpool_api::{Cause, Intent, Phase, Reason, ReclaimPolicy, names};
use serde_json::json;

use crate::{
    Check, Effect, Kind, Part, Plan, Target, World,
    view::{Key, Pv, PvPhase, Volume},
};

pub(super) fn intent(world: &World, pv: &Pv, volume: &Volume) -> Intent {
    let claimed = world.claim(&pv.claim_key()).is_some_and(|claim| claim.meta.uid == pv.claim.uid);
    match volume.spec.intent {
        Intent::Discard if pv.claim.uid == volume.spec.volume.claim.uid => Intent::Discard,
        Intent::Adopt if !volume.in_phase(Phase::Ready) && !pv.meta.terminating => Intent::Adopt,
        Intent::Fence if claimed => Intent::Fence,
        _ if claimed => Intent::Keep,
        Intent::Keep if still_in_use(world, pv, volume).is_some() => Intent::Keep,
        _ if pv.is_deletable() => Intent::Erase,
        _ if pv.meta.terminating && !awaits_release(pv) => Intent::Release,
        _ => Intent::Keep,
    }
}

/// Why a volume that is due for deletion is kept, if a pod has outlived its claim.
pub(crate) fn still_in_use(world: &World, pv: &Pv, volume: &Volume) -> Option<String> {
    let pod = world.pod_left_on(&volume.spec.node, &volume.spec.volume)?;
    pv.is_deletable().then(|| format!("pod {} still uses it; stop that pod", pod.meta.key))
}

/// Kubernetes has yet to notice that the claim is gone.
fn awaits_release(pv: &Pv) -> bool {
    pv.phase == PvPhase::Bound
        || (pv.reclaim_policy == ReclaimPolicy::Delete && !pv.claim.uid.is_empty())
}

/// Lets the PV go once the agent has done its part, or never will.
pub(super) fn finish(world: &World, pv: &Pv, volume: &Volume, plan: &mut Plan) {
    let node = &volume.spec.node;
    match volume.spec.intent {
        Intent::Keep if let Some(why) = still_in_use(world, pv, volume) => {
            let message = format!("{node}:{} is kept: {why}", volume.spec.volume.location());
            plan.warn(world, &pv.meta, Cause::new(Reason::DeleteFailed, message));
        }
        Intent::Create | Intent::Adopt | Intent::Keep | Intent::Fence => {}
        Intent::Release => drop_finalizer(pv, plan),
        Intent::Erase | Intent::Discard if volume.answered(Phase::Done) => {
            match pv.meta.terminating {
                true => drop_finalizer(pv, plan),
                false => plan.push(Effect::Delete(pv.meta.unchanged())),
            }
        }
        Intent::Erase | Intent::Discard => {
            let node_gone = world.node(node).is_none().then(|| {
                Cause::new(
                    Reason::NotDeleted,
                    "the node has been deleted; delete the PV to forget the volume",
                )
            });
            let Some(fault) = node_gone.as_ref().or(volume.answer().and_then(|s| s.fault.as_ref()))
            else {
                return;
            };
            if pv.meta.terminating && fault.reason == Reason::NotDeleted {
                if node_gone.is_some() {
                    plan.confirm(Check::Absent(Target::named(
                        Kind::Node,
                        Key::global(node.as_str()),
                    )));
                }
                return drop_finalizer(pv, plan);
            }
            let message =
                format!("{node}:{} is kept: {}", volume.spec.volume.location(), fault.message);
            plan.warn(world, &pv.meta, Cause::new(fault.reason, message));
        }
    }
}

fn drop_finalizer(pv: &Pv, plan: &mut Plan) {
    let others: Vec<&String> =
        pv.finalizers.iter().filter(|held| *held != names::FINALIZER).collect();
    if others.len() < pv.finalizers.len() {
        let patch = json!({ "metadata": { "finalizers": others } });
        plan.push(Effect::Merge(pv.meta.unchanged(), Part::Object, patch));
    }
}
