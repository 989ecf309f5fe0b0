//! Carries out an effect on the model's API server, as `localpool-client` does on a real one.

use localpool_plan::{
    effect::{Check, Effect, saved::Replacement, transition},
    model::{Key, Target},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    api::{Api, Refusal},
    oracle::Oracle,
};

/// Returns what an [`Effect::Save`] has stored.
pub fn execute(effect: &Effect, api: &mut Api, oracle: &Oracle) -> Result<Option<Value>, Refusal> {
    let name_of = |object: &Value| Key::of_json(object).name;
    match effect {
        Effect::Confirm(check) => holds(check, api).then_some(()).ok_or(Refusal::Conflict)?,
        Effect::Event(event) => api.events.push(event.clone()),
        Effect::Create(kind, object) => api.create(*kind, object.clone())?,
        Effect::CreateNamespace(_) => {}
        Effect::Recreate(kind, object) => {
            api.admit(&name_of(object))?;
            // A namesake counts as done.
            api.create(*kind, object.clone()).ok();
        }
        Effect::DryRun(target, replacement) => {
            original(target, replacement, api)?;
            api.admit(&target.key.name)?;
            api.recreatable.extend(target.uid.clone());
        }
        Effect::DryRunNew(_, object) => api.admit(&name_of(object))?,
        Effect::Raise(target, size) => {
            api.admit(&target.key.name)?;
            api.merge(target, &json!({"spec": {"resources": {"requests": {"storage": size}}}}))?;
        }
        Effect::Merge(target, _, patch) => api.merge(target, patch)?,
        Effect::Patch(target, _, operations) => {
            let patch = json_patch::Patch::deserialize(json!(operations)).unwrap();
            api.update(target, |object| json_patch::patch(object, &patch).unwrap())?;
        }
        Effect::Save { source, replacement, store } => {
            let new = replacement.build(original(source, replacement, api)?);
            let uid = source.uid.as_deref().unwrap();
            api.merge(store, &transition::save_patch(replacement, uid, &new))?;
            return Ok(Some(new));
        }
        Effect::Delete(target) | Effect::Evict(target) => {
            api.get(target)?;
            oracle.controller_deletes(target, api);
            api.delete(target)?;
        }
        Effect::ForceDelete(target) => {
            api.get(target)?;
            api.force(target);
        }
    }
    Ok(None)
}

fn original<'a>(
    target: &Target,
    replacement: &Replacement,
    api: &'a Api,
) -> Result<&'a Value, Refusal> {
    let live = api.get(target)?;
    let is_terminating = !live["metadata"]["deletionTimestamp"].is_null();
    (!is_terminating || replacement.allows_terminating()).then_some(live).ok_or(Refusal::NotFound)
}

fn holds(check: &Check, api: &Api) -> bool {
    let has_pod = |claim: &Key, scheduled| {
        api.truth.pods_naming(claim).any(|pod| pod.node.is_some() == scheduled)
    };
    match check {
        Check::Present(target) => api.get(target).is_ok(),
        Check::Absent(target) => api.get(target).is_err(),
        Check::NotTerminating(target) => {
            api.get(target).is_ok_and(|live| live["metadata"]["deletionTimestamp"].is_null())
        }
        Check::PodWaiting(target) => {
            api.get(target).is_ok() && api.truth.pod(&target.key).unwrap().is_waiting()
        }
        Check::NoUnscheduledPod(claim) => !has_pod(claim, false),
        Check::NoScheduledPod(claim) => !has_pod(claim, true),
    }
}
