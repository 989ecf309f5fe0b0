//! Why a volume that is there is not fit for use, and the command that mends that.

use localpool_api::{Bytes, Cause, Reason, names};

use super::facts::ClaimFacts;
use crate::{
    model::{Key, VolumeCopy, move_command},
    rules::{offer, trash},
};

const DELETE_FILES: &str =
    "Or delete files that you can afford to lose, but never a database's own";

/// What is wrong with the volume's disk. The agent reports that as a fault of a copy that is ready.
pub(super) fn sick_disk(facts: &ClaimFacts) -> Option<Cause> {
    let copy = facts.copy.filter(|copy| copy.stage().is_in_service())?;
    let fault = copy.fault().filter(|fault| fault.reason != Reason::NotDeleted)?;
    Some(Cause::new(fault.reason, format!("on {}: {}", copy.spec.node, fault.message)))
}

pub(super) fn cause(facts: &ClaimFacts) -> Option<Cause> {
    let copy = facts.copy.filter(|copy| copy.stage().is_in_service())?;
    sick_disk(facts).or_else(|| of_agent(facts, copy)).or_else(|| over_size(facts, copy))
}

fn of_agent(facts: &ClaimFacts, copy: &VolumeCopy) -> Option<Cause> {
    let Cause { reason, message } = copy.degradation()?;
    let message = match reason {
        Reason::VolumeFull | Reason::OutOfInodes => {
            format!("{message}; {}. {DELETE_FILES}", how_to_grow(facts, copy, Bytes::ZERO))
        }
        Reason::DiskFull => format!(
            "{message}; free some space on it, or move the volume with {}{}",
            move_command(&facts.claim.meta.key),
            trash::advice(facts.world, &copy.spec.volume.pool, [&copy.spec.node])
        ),
        _ => message.clone(),
    };
    Some(Cause::new(*reason, message))
}

fn over_size(facts: &ClaimFacts, copy: &VolumeCopy) -> Option<Cause> {
    let (held, size) = (copy.status.as_ref()?.over_size?, facts.claim.capacity);
    let message = format!(
        "the volume holds {held}, more than its {size}, and can fill the disk for others, since \
         the Directory backend enforces no size; {}. {DELETE_FILES}",
        how_to_grow(facts, copy, held)
    );
    Some(Cause::new(Reason::OverSize, message))
}

/// Names a size that the node has room for, and that is well above what the volume has or `held`.
fn how_to_grow(facts: &ClaimFacts, copy: &VolumeCopy, held: Bytes) -> String {
    let ClaimFacts { world, claim, .. } = *facts;
    let (key, node) = (&claim.meta.key, &copy.spec.node);
    let Key { namespace, name } = key;
    if facts.class.is_none_or(|class| class.object.allow_volume_expansion != Some(true)) {
        return format!(
            "it can grow once its class {:?} exists and has allowVolumeExpansion: true",
            claim.class
        );
    }
    let ledger = offer::ledger(world, node);
    let fits = |size: &Bytes| {
        let more = *size - copy.promised();
        ledger.as_ref().is_none_or(|it| it.admit_growth(&copy.spec.volume, more).is_ok())
    };
    let larger =
        |percent| Bytes::mib(held.max(claim.capacity).scaled(percent, 100).0.div_ceil(1 << 20));
    let Some(size) = [200, 150, 125].map(larger).into_iter().find(fits) else {
        return format!(
            "{node} has no room to grow it, so first move it with {}, and then raise its request",
            move_command(key)
        );
    };
    let size = String::from(size);
    match world.sized_by(key) {
        Some((set, template)) => format!(
            "grow it with `kubectl annotate statefulset {} -n {namespace} --overwrite \
             {}{template}={size}`",
            set.meta.name(),
            names::SIZE_PREFIX
        ),
        None => {
            let patch =
                serde_json::json!({ "spec": { "resources": { "requests": { "storage": size } } } });
            format!("grow it with `kubectl patch pvc {name} -n {namespace} -p '{patch}'`")
        }
    }
}
