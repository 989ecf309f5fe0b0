//! One piece of work: plan it, apply the plan, and say when to look again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use localpool_api::{Cause, Reason};
use localpool_plan::{Effect, Kind, Notice, Timestamp, Work};

use super::{
    cache::Cache,
    execute::{Executor, written_kind},
};
use crate::{client::ApiError, metrics, queue::Again};

pub async fn reconcile(cache: Arc<Cache>, executor: Arc<Executor>, work: Work) -> Again {
    let begun = Instant::now();
    let plan = {
        let mut world = cache.world.lock();
        let plan = localpool_plan::plan(&world, &work, Timestamp::now());
        cache.apply(&mut world, |world| world.begin(&plan));
        plan
    };
    let mut run = Run { cache: &cache, executor: &executor, written: Vec::new() };
    let mut failure = None;
    for effect in &plan.effects {
        match run.apply(effect).await {
            Ok(Applied::Done) => continue,
            Ok(Applied::Denied) => {}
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
    cache.apply(&mut cache.world.lock(), |world| world.end(&plan));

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
    }
}

struct Run<'a> {
    cache: &'a Cache,
    executor: &'a Executor,
    written: Vec<(Kind, u64)>,
}

enum Applied {
    Done,
    /// Admission said no. The world knows, and the next plan tells of it and says when to ask again.
    Denied,
}

impl Run<'_> {
    async fn apply(&mut self, effect: &Effect) -> Result<Applied, ApiError> {
        // A deletion's answer has no version; the next change of that kind stands in for it.
        let next = written_kind(effect).map(|kind| (kind, self.cache.version(kind) + 1));
        let version = match self.executor.execute(effect).await {
            Err(ApiError::Refused(refusal)) => return self.note_refusal(effect, refusal),
            other => other?,
        };
        self.written.extend(next.map(|(kind, next)| (kind, version.unwrap_or(next))));
        match effect {
            Effect::Announce(notice) => self.cache.world.lock().announced(notice),
            Effect::DryRun(_) | Effect::Raise(..) => {
                self.cache.apply(&mut self.cache.world.lock(), |world| world.admitted(effect));
            }
            _ => {}
        }
        Ok(Applied::Done)
    }

    fn note_refusal(&self, effect: &Effect, refusal: String) -> Result<Applied, ApiError> {
        let mut world = self.cache.world.lock();
        let wakes = world.denied(effect, &refusal, Timestamp::now());
        let wakes = wakes.ok_or(ApiError::Refused(refusal))?;
        self.cache.apply(&mut world, |_| wakes);
        Ok(Applied::Denied)
    }

    /// A quota or an admission policy in the way is for the object's owner to see.
    async fn tell_of_refusal(&mut self, work: &Work, message: &str) {
        let notice = {
            let world = self.cache.world.lock();
            let cause = Cause::new(Reason::WriteRefused, message);
            let notice = world.subject(work).map(|meta| Notice { about: meta.target(), cause });
            notice.filter(|notice| !world.has_announced(notice))
        };
        if let Some(notice) = notice
            && let Err(error) = self.apply(&Effect::Announce(notice)).await
        {
            tracing::warn!(?work, %error, "cannot write an event");
        }
    }
}
