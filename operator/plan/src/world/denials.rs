//! What admission has refused. A denial stands until the same request passes, so nothing is begun
//! and undone over and over. Quotas and policies are not watched, so it is asked again now and then.

use std::time::Duration;

use localpool_api::Bytes;

use super::{Wakes, World};
use crate::{Effect, Kind, Plan, Target, Timestamp, after};

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What was asked for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    Recreate,
    Raise(Bytes),
}

#[derive(Debug)]
pub(super) struct Denial {
    refusal: String,
    pause: Duration,
    ask_again_at: Timestamp,
}

fn question(effect: &Effect) -> Option<(&Target, &String, Question)> {
    let (target, question) = match effect {
        Effect::DryRun(target) => (target, Question::Recreate),
        Effect::Raise(target, size) => (target, Question::Raise(*size)),
        _ => return None,
    };
    Some((target, target.uid.as_ref()?, question))
}

impl World {
    /// Notes that the API server refused an effect. `None` if planners do not ask about such effects.
    pub fn denied(&mut self, effect: &Effect, refusal: &str, now: Timestamp) -> Option<Wakes> {
        let (target, uid, question) = question(effect)?;
        let denials = self.memory.denials.entry(uid.clone()).or_default();
        let before = denials.get(&question);
        let pause = before.map_or(FIRST_PAUSE, |denial| (denial.pause * 2).min(LONGEST_PAUSE));
        let denial = Denial { refusal: refusal.into(), pause, ask_again_at: after(now, pause) };
        denials.insert(question, denial);
        Some(self.wakes_for(target))
    }

    /// Notes that an effect succeeded.
    pub fn admitted(&mut self, effect: &Effect) -> Wakes {
        let lifted = question(effect).and_then(|(target, uid, question)| {
            self.memory.denials.get_mut(uid)?.remove(&question).map(|_| target)
        });
        lifted.map(|target| self.wakes_for(target)).unwrap_or_default()
    }

    fn wakes_for(&self, target: &Target) -> Wakes {
        let claims = match target.kind {
            Kind::Pod => self.pod(&target.key).iter().flat_map(|pod| pod.claim_keys()).collect(),
            _ => vec![target.key.clone()],
        };
        let mut wakes = Wakes::default();
        for claim in &claims {
            self.wake_with_siblings(claim, &mut wakes);
            self.wake_volumes_of(claim, &mut wakes);
        }
        wakes
    }
}

impl Plan {
    /// The refusal that stands against the effect, if any. When it is time, the plan asks again.
    pub(crate) fn denial<'a>(
        &mut self,
        world: &'a World,
        effect: &Effect,
        now: Timestamp,
    ) -> Option<&'a str> {
        let (_, uid, question) = question(effect)?;
        let denial = world.memory.denials.get(uid)?.get(&question)?;
        if self.reached(denial.ask_again_at, now) {
            self.reports.push(effect.clone());
        }
        Some(&denial.refusal)
    }
}
