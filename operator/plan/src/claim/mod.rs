//! What a claim needs: classify it, then act on its state.

mod classify;
mod earlier_data;
mod evict;
mod mark;
mod placement;
mod prospects;
mod provision;
mod refuse;
mod released;
mod replace;
mod resize;
mod restart;
mod stateful;
mod stranded;
mod unstick;

use localpool_api::{Cause, ClaimState, Reason};
pub use prospects::prospects;
pub(crate) use provision::{pending_set, steer_ceiling};
pub(crate) use stateful::{annotated_size, check_sizes};

use crate::{
    Plan, Timestamp, World,
    view::{Binding, Claim, Class, Key, Pod, Pool, Pv, Volume},
    volume_type,
    world::Note,
};

/// A claim's state, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub state: ClaimState,
    pub cause: Cause,
}

/// A claim, with everything that its planners look at.
#[derive(Clone)]
struct Subject<'a> {
    world: &'a World,
    now: Timestamp,
    claim: &'a Claim,
    class: Option<&'a Class>,
    pods: Vec<&'a Pod>,
    pv: Option<&'a Pv>,
    volume: Option<&'a Volume>,
}

impl<'a> Subject<'a> {
    fn new(world: &'a World, claim: &'a Claim, now: Timestamp) -> Self {
        let name = claim.volume_name();
        // Anybody can write another claim's PV into spec.volumeName.
        let volume = world.volume(&name).filter(|volume| volume.claim_key() == claim.meta.key);
        let pv = world.pv(&name).filter(|pv| pv.claim_key() == claim.meta.key);
        let (class, pods) = (world.class(&claim.class), world.pods_of(claim));
        Self { world, now, claim, class, pods, pv, volume }
    }

    fn is_ours(&self) -> bool {
        match self.pv {
            Some(pv) => pv.ours.is_some(),
            None => self.volume.is_some() || self.class.is_some_and(Class::is_ours),
        }
    }

    /// The pool of its volume.
    fn pool(&self) -> Option<&'a Pool> {
        self.world.pool(&self.volume?.spec.volume.pool)
    }
}

/// The verdict that the controller reaches, or `None` for a claim that it leaves alone.
pub fn explain(world: &World, claim: &Claim, now: Timestamp) -> Option<Verdict> {
    decide(&Subject::new(world, claim, now), &mut Plan::default())
}

pub(crate) fn plan(world: &World, key: &Key, now: Timestamp, plan: &mut Plan) {
    if let Some(steer) = world.steers().get(key) {
        let waiting = world.claim(key).is_some_and(|c| world.pv(&c.volume_name()).is_none());
        if !waiting || plan.reached(refuse::forgotten_at(steer), now) {
            plan.remember(Note::Steer(key.clone(), None));
        }
    }
    let Some(claim) = world.claim(key) else { return };
    let subject = Subject::new(world, claim, now);
    let verdict = decide(&subject, plan);
    unstick::remove_mount_pod(&subject, verdict.as_ref(), plan);
    if !claim.meta.terminating {
        released::inherit(&subject, plan);
        mark::plan(&subject, verdict, plan);
        stateful::raise(&subject, plan);
    }
}

fn decide(subject: &Subject, plan: &mut Plan) -> Option<Verdict> {
    if subject.claim.meta.terminating {
        return None;
    }
    let wait = if subject.is_ours() { None } else { Some(unstick::opted_in(subject, plan)?) };
    let Verdict { state, cause } = classify::classify(subject, plan);
    replace::plan(subject, state, plan);
    let growth = (wait.is_none() && subject.claim.binding == Binding::Bound)
        .then(|| {
            warn_of_other_type(subject, plan);
            resize::plan(subject, plan)
        })
        .flatten();
    let detail = match (state, wait) {
        (ClaimState::Pending, None) => Some(provision::plan(subject, plan)),
        (ClaimState::Resizing, None) => growth,
        (ClaimState::FsResizePending, _) => Some(restart::plan(subject, wait, plan)),
        (_, Some(wait)) if cause.reason == Reason::ResizeNeedsPod => {
            unstick::mount(subject, wait, plan)
        }
        _ => None,
    };
    if state != ClaimState::FsResizePending {
        restart::wind_down(subject, plan);
    }
    Some(Verdict { state, cause: detail.unwrap_or(cause) })
}

/// A PV's type cannot change, so an annotation added or edited later has no effect.
fn warn_of_other_type(subject: &Subject, plan: &mut Plan) {
    let Some(record) = subject.pv.and_then(|pv| pv.ours.as_ref()).map(|ours| &ours.1) else {
        return;
    };
    let claim = subject.claim;
    let cause = match volume_type::asked_by_claim(claim) {
        Ok(Some(asked)) if asked != record.volume_type => Cause::new(
            Reason::VolumeTypeMismatch,
            format!(
                "the claim asks for a {asked} volume, and its PV {} is {}, as the {} chose; a PV's type cannot change, so copy the data to a new claim or remove the annotation",
                claim.volume_name(),
                record.volume_type,
                record.volume_type_from,
            ),
        ),
        Ok(_) => return,
        Err(cause) => cause,
    };
    plan.warn(subject.world, &claim.meta, cause);
}
