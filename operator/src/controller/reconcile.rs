//! One piece of work: plan it, apply the plan, and say when to look again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use localpool_api::{Cause, Reason};
use localpool_client::ApiError;
use localpool_plan::{
    effect::Effect,
    model::{Event, Kind, Timestamp, Work},
    reconcile::dispatch,
};

use super::{cache::Cache, leader::Leader};
use crate::{metrics, queue::Again, watch::parse_version};

pub async fn reconcile(cache: Arc<Cache>, leader: Arc<Leader>, work: Work) -> Again {
    let begun = Instant::now();
    let plan = {
        let mut world = cache.world.lock();
        let plan = dispatch::plan(&world, &work, Timestamp::now());
        cache.apply(&mut world, |world| world.begin(&plan.memos));
        plan
    };
    let mut run = Run { cache: &cache, leader: &leader, written: Vec::new() };
    let mut failure = None;
    for effect in &plan.effects {
        match run.apply(effect).await {
            Ok(Outcome::Done) => continue,
            Ok(Outcome::Denied) => {}
            Err(error) => failure = Some(error),
        }
        break;
    }
    for report in &plan.reports {
        failure = failure.or(run.apply(report).await.err());
    }
    if let Some(ApiError::Refused(message)) = &failure {
        run.tell_of_refusal(&work, message).await;
    }
    if !plan.is_quiet() {
        let failed = matches!(failure, Some(ApiError::Refused(_) | ApiError::Unavailable(_)));
        metrics::count_operation(operation(&work), begun, failed);
    }
    cache.catch_up(&run.written).await;
    cache.apply(&mut cache.world.lock(), |world| world.end(&plan.memos));

    let (first, longest) = match failure {
        None => {
            let wait = |time: Timestamp| {
                time.duration_since(Timestamp::now()).try_into().unwrap_or_default()
            };
            return plan.wake_at.map_or(Again::WhenWoken, |time| Again::After(wait(time)));
        }
        Some(error @ (ApiError::NotFound(_) | ApiError::Conflict(_))) => {
            tracing::debug!(?work, %error, "the cache was behind");
            (Duration::from_millis(50), Duration::from_secs(10))
        }
        Some(error) => {
            tracing::warn!(?work, %error, "a write failed, and is planned again");
            (Duration::from_millis(500), Duration::from_secs(20))
        }
    };
    Again::Backoff { first, longest }
}

fn operation(work: &Work) -> &'static str {
    match work {
        Work::Claim(_) => "reconcile_claim",
        Work::Volume(_) => "reconcile_volume",
        Work::Node(_) => "reconcile_node",
        Work::StatefulSet(_) => "reconcile_stateful_set",
        Work::Config(_) => "reconcile_config",
        Work::Pool(_) => "reconcile_pool",
        Work::Move(_) | Work::MoveQueue | Work::OwnMoves => "reconcile_move",
        Work::Release(_) => "reconcile_release",
        Work::Snapshot(_) | Work::SnapshotClass => "reconcile_snapshot",
    }
}

struct Run<'a> {
    cache: &'a Cache,
    leader: &'a Leader,
    written: Vec<(Kind, u64)>,
}

enum Outcome {
    Done,
    /// Admission said no. The world knows, and the next plan tells of it and says when to ask again.
    Denied,
}

impl Run<'_> {
    async fn apply(&mut self, effect: &Effect) -> Result<Outcome, ApiError> {
        // A deletion's answer has no version; the next change of that kind stands in for it.
        let next = effect.written().map(|it| (it.kind, self.cache.version(it.kind) + 1));
        let version = match self.leader.execute(effect).await {
            Err(ApiError::Refused(refusal)) => return self.note_refusal(effect, refusal),
            other => other?.version.map(|version| parse_version(Some(&version))),
        };
        self.written.extend(next.map(|(kind, next)| (kind, version.unwrap_or(next))));
        if let Effect::Event(event) = effect {
            self.cache.world.lock().note_event(event);
        }
        if let Some(request) = effect.admission_request() {
            self.cache.apply(&mut self.cache.world.lock(), |world| world.note_admitted(request));
        }
        Ok(Outcome::Done)
    }

    fn note_refusal(&self, effect: &Effect, refusal: String) -> Result<Outcome, ApiError> {
        let Some(request) = effect.admission_request() else {
            return Err(ApiError::Refused(refusal));
        };
        let mut world = self.cache.world.lock();
        self.cache
            .apply(&mut world, |world| world.note_denied(request, &refusal, Timestamp::now()));
        Ok(Outcome::Denied)
    }

    /// Writes an event about a refused write, so that the object's owner sees the quota or policy.
    async fn tell_of_refusal(&mut self, work: &Work, message: &str) {
        let event = {
            let world = self.cache.world.lock();
            let cause = Cause::new(Reason::WriteRefused, message);
            let event = world.object_of(work).map(|meta| Event { about: meta.target(), cause });
            event.filter(|event| !world.has_warned(event))
        };
        if let Some(event) = event
            && let Err(error) = self.apply(&Effect::Event(event)).await
        {
            tracing::warn!(?work, %error, "cannot write an event");
        }
    }
}
