//! Carries out an effect on the model's API server, as `localpool-client` does on a real one.
//!
//! A write can be held up on its way. Its sender then sees a timeout and goes on, or dies, and the
//! write is applied later if its preconditions still hold.

use std::time::Duration;

use localpool_api::names;
use localpool_plan::{
    effect::{Check, Effect, Part, saved::Replacement, transition},
    model::{Key, Kind, Pv, Target, Timestamp, after},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    api::{Api, Outcome, Refusal},
    milestone::Milestone,
    oracle::Oracle,
    scheduler::node_of,
};

/// The API server drops a request that it has not finished in this time.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sender {
    Controller,
    Plugin,
}

#[derive(Default)]
pub struct Executor {
    /// It sees every write of the controller and the plugin.
    pub oracle: Oracle,
    /// Holds up this sender's next write to a claim, a pod, a volume or a move for so long.
    pub next_delay: Option<(Sender, Duration)>,
    late_writes: Vec<LateWrite>,
}

struct LateWrite {
    write: Effect,
    sender: Sender,
    arrival: Timestamp,
}

impl Executor {
    /// Returns what an [`Effect::Save`] has stored.
    pub fn execute(
        &mut self,
        effect: &Effect,
        sender: Sender,
        api: &mut Api,
    ) -> Result<Option<Value>, Refusal> {
        match effect {
            Effect::Confirm(check) => holds(check, api).then_some(()).ok_or(Refusal::Conflict)?,
            Effect::Event(event) => api.events.push(event.clone()),
            Effect::CreateNamespace(_) => {}
            Effect::DryRun(target, replacement) => {
                original(target, replacement, api)?;
                api.admit(&target.key.name)?;
                api.recreatable.extend(target.uid.clone());
            }
            Effect::DryRunNew(_, object) => api.admit(&Key::of_json(object).name)?,
            Effect::DryRunGrowth(claim, _, storage) => {
                api.get(claim)?;
                api.admit(&claim.key.name)?;
                let quota = api.storage_quota.map(|limit| {
                    let spec = json!({"hard": {"requests.storage": limit}});
                    Deserialize::deserialize(json!({"metadata": {"name": "storage"}, "spec": spec}))
                        .unwrap()
                });
                storage.check(&claim.key.name, quota.as_slice()).map_err(Refusal::OverQuota)?;
            }
            // This is two requests, and only the second can be late.
            Effect::Save { source, replacement, store } => {
                let new = replacement.build(original(source, replacement, api)?);
                let patch =
                    transition::save_patch(replacement, source.uid.as_deref().unwrap(), &new);
                self.send(&Effect::Merge(store.clone(), Part::Object, patch), sender, api)?;
                return Ok(Some(new));
            }
            write => self.send(write, sender, api)?,
        }
        Ok(None)
    }

    fn send(&mut self, write: &Effect, sender: Sender, api: &mut Api) -> Outcome {
        let is_held_up = |(delayed, _): &mut (Sender, Duration)| {
            let kind = write.written().unwrap().kind;
            *delayed == sender
                && matches!(
                    kind,
                    Kind::Claim
                        | Kind::Pod
                        | Kind::Pv
                        | Kind::PoolVolume
                        | Kind::PoolMove
                        | Kind::Move
                        | Kind::Content
                )
        };
        let Some((_, delay)) = self.next_delay.take_if(is_held_up) else {
            return self.apply(write, sender, api);
        };
        if api.verbose {
            println!("  is held up for {delay:?}");
        }
        let arrival = after(api.now, delay);
        self.late_writes.push(LateWrite { write: write.clone(), sender, arrival });
        Err(Refusal::Timeout)
    }

    /// The API server has stopped, with the requests that it had in hand.
    pub fn drop_late_writes(&mut self) {
        self.late_writes.clear();
    }

    /// Whether a request to create this object is held up.
    pub fn is_creating(&self, object: &Target) -> bool {
        let creates = self.late_writes.iter().filter(|it| matches!(it.write, Effect::Create(..)));
        let mut written = creates.filter_map(|it| it.write.written());
        written.any(|it| (it.kind, &it.key) == (object.kind, &object.key))
    }

    pub fn next_arrival(&self) -> Option<Timestamp> {
        self.late_writes.iter().map(|late| late.arrival).min()
    }

    /// Whether a PV of this name is on its way that names another node.
    pub fn has_late_rival(&self, pv: &Pv) -> bool {
        self.late_writes.iter().any(|late| match &late.write {
            Effect::Create(Kind::Pv, rival) => {
                Key::of_json(rival) == pv.meta.key
                    && rival["metadata"]["annotations"][names::NODE_NAME] != node_of(pv).as_str()
            }
            _ => false,
        })
    }

    /// Applies the late writes that arrive by `time`.
    pub fn deliver_until(&mut self, time: Timestamp, api: &mut Api) {
        let due: Vec<_> = self.late_writes.extract_if(.., |late| late.arrival <= time).collect();
        for LateWrite { write, sender, .. } in due {
            if api.verbose {
                println!("{sender:?}, late: {write:?}");
            }
            let outcome = self.apply(&write, sender, api);
            if let (Effect::Create(Kind::Pv, pv) | Effect::Recreate(Kind::Pv, pv), Ok(())) =
                (&write, &outcome)
            {
                self.oracle.late_pvs.insert(Key::of_json(pv).name.into());
            }
            self.oracle.reached.insert(match outcome {
                Ok(()) => Milestone::LateWriteApplied(sender),
                Err(_) => Milestone::LateWriteRefused(sender),
            });
        }
    }

    fn apply(&mut self, write: &Effect, sender: Sender, api: &mut Api) -> Outcome {
        match write {
            Effect::Create(kind, object) => {
                api.create(*kind, object.clone())?;
                let name = Key::of_json(object).name;
                // Its PoolVolume has been deleted since the plan was made.
                if *kind == Kind::Pv
                    && api.truth.copies().all(|it| it.name.volume().as_str() != name)
                {
                    self.oracle.late_pvs.insert(name.into());
                }
                Ok(())
            }
            Effect::Recreate(kind, object) => {
                // A namesake counts as done.
                if api.get(&Target::named(*kind, Key::of_json(object))).is_ok() {
                    return Ok(());
                }
                api.admit(&Key::of_json(object).name)?;
                api.create(*kind, object.clone())?;
                if *kind == Kind::Pv {
                    self.oracle.localpool_replaces_pv(
                        &Key::of_json(object).name.into(),
                        sender,
                        api,
                    );
                }
                Ok(())
            }
            Effect::SetRequest(target, size) => {
                api.admit(&target.key.name)?;
                api.merge(target, &Effect::request_patch(*size))?;
                self.oracle.reached.insert(Milestone::ClaimRaisedForStatefulSet);
                Ok(())
            }
            Effect::Merge(target, _, patch) => api.merge(target, patch),
            Effect::Patch(target, _, operations) => {
                let patch = json_patch::Patch::deserialize(json!(operations)).unwrap();
                api.update(target, |object| json_patch::patch(object, &patch).unwrap())
            }
            Effect::Delete(target) | Effect::Evict(target) => {
                api.get(target)?;
                if matches!(write, Effect::Evict(_)) {
                    api.charge_budget(&target.key).inspect_err(|_| {
                        self.oracle.reached.insert(Milestone::EvictionRefused);
                    })?;
                }
                self.oracle.localpool_deletes(target, sender, api);
                api.delete(target)
            }
            Effect::ForceDelete(target) => {
                api.get(target)?;
                api.force_deleted.extend(target.uid.clone());
                api.force(target);
                Ok(())
            }
            other => unreachable!("{other:?} is no write"),
        }
    }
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
        Check::PodServing(target) => {
            let pod = api.truth.pod(&target.key).filter(|_| api.get(target).is_ok());
            pod.and_then(|pod| Some(api.truth.node(pod.node.as_ref()?)?.serves(pod))) == Some(true)
        }
        Check::NodeLost(name) => api.truth.is_node_lost(name),
        Check::NoUnscheduledPod(claim) => !has_pod(claim, false),
        Check::NoScheduledPod(claim) => !has_pod(claim, true),
        Check::NoOtherPod { claim, node, uids } => api.truth.pods_naming(claim).all(|pod| {
            pod.finished || pod.node.as_ref() != Some(node) || uids.contains(&pod.meta.uid)
        }),
    }
}
