//! When the next round of a fill runs, and what the rounds so far amount to.
//!
//! None of this is stored. After a restart the next round starts at once, and finds on the disk
//! what the earlier ones have copied.

use std::time::Duration;

use localpool_api::{Bytes, Cause, FillStatus, Reason};

use crate::model::Timestamp;

/// A round that takes less shows that the copy has caught up.
const SHORT_ROUND: Duration = Duration::from_secs(2);
/// A copy that has caught up rests this long, or [`REST_PER_ROUND`] times as long as its round took.
const SHORTEST_REST: Duration = Duration::from_secs(5);
const REST_PER_ROUND: u32 = 4;
/// A copy has fallen behind once a round has run this long, and three times as long as the last.
const LONG_ROUND: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// Failures that pass sooner are not reported. The source may not have heard of the move yet.
const PASSING_FAILURE: Duration = Duration::from_secs(3);
/// After this many rounds in a row have failed at copying, receiving bytes is no sign of progress.
const FUTILE_ROUNDS: u32 = 3;
/// After this many instants have been spoiled, the copy is refused.
const PAUSE_TRIES: u32 = 3;
/// The wait after a round that asked for a pause, and got none or a spoiled one.
const REST_AFTER_PAUSE: Duration = Duration::from_millis(500);
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// The rounds of one copy, since the agent started or made the copy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rounds {
    /// When the round that runs began.
    running_since: Option<Timestamp>,
    /// The token of the round that runs or ran last, if that is a last round.
    token: Option<String>,
    /// When the latest round ended, and how long the next one waits.
    pause: Option<(Timestamp, Duration)>,
    /// How long the latest round that finished took.
    took: Option<Duration>,
    /// Whether the latest round has finished, and none has begun since.
    has_finished: bool,
    is_caught_up: bool,
    failing: Option<Failing>,
    refusal: Option<Cause>,
    /// The figures for the status, and when they were taken.
    shown: Option<(Timestamp, Figures)>,
    /// What the status said had been received when the first of these rounds began.
    received_before: Option<Bytes>,
    /// Set in rounds towards an instant: whether the one that runs or ran last may pause the source.
    may_pause: Option<bool>,
    spoiled: u32,
    instant: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
struct Failing {
    since: Timestamp,
    rounds: u32,
    /// Those of them that reached the source.
    rounds_at_copying: u32,
    /// Set once the failures have lasted.
    fault: Option<Cause>,
}

/// What the disk has counted for a copy, over all of its [`Rounds`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub copied: Bytes,
    pub total: Bytes,
    pub received: Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RoundEnd {
    Finished,
    /// It has finished, and the copy is what its source was at this time.
    Instant(Timestamp),
    /// It has finished, and was meant to hold one instant. The cause says what would help.
    Spoiled(Cause),
    /// The agent stopped it.
    Cancelled,
    /// Another round may succeed.
    Failed(Cause),
    /// No other round can succeed.
    Refused(Cause),
}

impl Rounds {
    /// Notes that a round has begun. `reported` is what the PoolVolume's status says.
    pub fn begin(&mut self, token: Option<String>, reported: Option<&FillStatus>, now: Timestamp) {
        self.received_before.get_or_insert(reported.map_or(Bytes::ZERO, |fill| fill.received));
        (self.running_since, self.token, self.has_finished) = (Some(now), token, false);
    }

    /// As [`Self::begin`], for a round towards an instant.
    pub fn begin_instant(
        &mut self,
        may_pause: bool,
        reported: Option<&FillStatus>,
        now: Timestamp,
    ) {
        self.begin(None, reported, now);
        self.may_pause = Some(may_pause);
    }

    /// Takes in the figures of the round that runs. They reach the status every 2 s at most, and not
    /// at all while a copy that has caught up is only compared with its source.
    pub fn note_progress(&mut self, figures: Figures, now: Timestamp) {
        let Some(began) = self.running_since else { return };
        if since(began, now) >= LONG_ROUND.max(self.took.unwrap_or_default().saturating_mul(3)) {
            self.is_caught_up = false;
        }
        let is_routine = self.is_caught_up && self.token.is_none();
        let is_due = since(began, now) >= PROGRESS_EVERY
            && self.shown.is_none_or(|(taken, _)| since(taken, now) >= PROGRESS_EVERY);
        if is_due && !is_routine {
            self.show(figures, now);
        }
    }

    /// Notes how the round that ran has ended.
    pub fn end(&mut self, end: RoundEnd, figures: Figures, now: Timestamp) {
        let Some(began) = self.running_since.take() else { return };
        let pause = match end {
            RoundEnd::Finished => self.finish(since(began, now), figures, now),
            RoundEnd::Instant(time) => {
                self.instant = Some(time);
                self.finish(since(began, now), figures, now)
            }
            RoundEnd::Spoiled(cause) => {
                (self.spoiled, self.failing) = (self.spoiled + 1, None);
                self.refusal = (self.spoiled >= PAUSE_TRIES).then_some(cause);
                REST_AFTER_PAUSE
            }
            RoundEnd::Cancelled => Duration::ZERO,
            RoundEnd::Failed(cause) => self.fail(cause, now),
            RoundEnd::Refused(cause) => {
                self.refusal = Some(cause);
                Duration::ZERO
            }
        };
        self.pause = Some((now, pause));
    }

    fn finish(&mut self, took: Duration, figures: Figures, now: Timestamp) -> Duration {
        let is_unchanged = |(_, shown): (_, Figures)| {
            (shown.copied, shown.total) == (figures.copied, figures.total)
        };
        self.failing = None;
        if !self.is_caught_up || !self.shown.is_some_and(is_unchanged) {
            self.show(figures, now);
        }
        let is_no_shorter = self.took.is_some_and(|before| took >= before / 5 * 4);
        // It stays so if a later round is shorter still.
        self.is_caught_up |= took < SHORT_ROUND || is_no_shorter;
        (self.took, self.has_finished) = (Some(took), true);
        match self.may_pause {
            Some(true) => REST_AFTER_PAUSE,
            None if self.is_caught_up && self.token.is_none() => {
                SHORTEST_REST.max(took.saturating_mul(REST_PER_ROUND))
            }
            _ => Duration::ZERO,
        }
    }

    fn fail(&mut self, cause: Cause, now: Timestamp) -> Duration {
        self.is_caught_up = false;
        let first = Failing { since: now, rounds: 0, rounds_at_copying: 0, fault: None };
        let failing = self.failing.get_or_insert(first);
        let pause = FIRST_RETRY * 2u32.pow(failing.rounds.min(8));
        failing.rounds = failing.rounds.saturating_add(1);
        if cause.reason != Reason::PeerUnreachable {
            failing.rounds_at_copying = failing.rounds_at_copying.saturating_add(1);
        }
        failing.fault = (since(failing.since, now) >= PASSING_FAILURE).then_some(cause);
        pause.min(LONGEST_RETRY)
    }

    fn show(&mut self, mut figures: Figures, now: Timestamp) {
        let before = self.shown.map(|(_, shown)| shown).unwrap_or_default();
        match &mut self.failing {
            // Otherwise a last round that fails again and again would never be called off.
            Some(failing) if failing.rounds_at_copying >= FUTILE_ROUNDS => {
                figures.received = before.received;
            }
            Some(failing) if figures.received > before.received => {
                failing.fault.take_if(|fault| fault.reason == Reason::PeerUnreachable);
            }
            _ => {}
        }
        self.shown = Some((now, figures));
    }

    /// Whether the next round may pause the source. That needs a round just before it which left
    /// little to copy, so two such rounds never follow each other.
    pub(super) fn is_ready_for_pause(&self) -> bool {
        self.is_caught_up && self.has_finished && self.may_pause == Some(false)
    }

    /// The instant that the copy holds, as the latest round has left it.
    pub(super) fn instant(&self) -> Option<Timestamp> {
        self.instant.filter(|_| self.has_finished)
    }

    pub fn is_running(&self) -> bool {
        self.running_since.is_some()
    }

    /// Whether the round that runs or ran last is the one for this token, or for none.
    pub(super) fn is_for(&self, token: Option<&str>) -> bool {
        self.token.as_deref() == token
    }

    /// Whether the copy is as the last round for `token` has left it.
    pub(super) fn has_finished_last(&self, token: &str) -> bool {
        self.has_finished && self.is_for(Some(token))
    }

    /// How long until the next round is due. A last round waits for no earlier round's pause.
    pub(super) fn due_in(&self, token: Option<&str>, now: Timestamp) -> Duration {
        let pause = self.pause.filter(|_| self.is_for(token));
        pause.map_or(Duration::ZERO, |(ended, pause)| pause.saturating_sub(since(ended, now)))
    }

    /// How long until there may be news: fresh figures, or a round to start.
    pub(super) fn next_look(&self, token: Option<&str>, now: Timestamp) -> Duration {
        if self.is_running() { PROGRESS_EVERY } else { self.due_in(token, now) }
    }

    pub(super) fn refusal(&self) -> Option<&Cause> {
        self.refusal.as_ref()
    }

    pub(super) fn fault(&self) -> Option<&Cause> {
        self.failing.as_ref()?.fault.as_ref()
    }

    /// The progress to report. Until a round has figures, those that were `reported` stand.
    pub(super) fn status(&self, reported: Option<&FillStatus>) -> FillStatus {
        let mut status = reported.cloned().unwrap_or_default();
        if let Some((_, figures)) = self.shown {
            let received = self.received_before.unwrap_or_default() + figures.received;
            status.received = status.received.max(received);
            if figures.total > Bytes::ZERO || self.took.is_some() {
                (status.copied, status.total) = (figures.copied, figures.total);
            }
        }
        FillStatus { caught_up: self.is_caught_up, complete: None, ..status }
    }
}

/// The time between the two. If the clock was set back, that counts as time too.
fn since(earlier: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(earlier).unsigned_abs()
}
