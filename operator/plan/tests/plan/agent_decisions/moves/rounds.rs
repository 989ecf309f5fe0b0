//! The pace of rounds, and what is reported of them.

use std::time::Duration;

use localpool_api::{Bytes, FillStatus, Intent, PoolVolumeStatus, Reason};
use localpool_plan::{
    agent::*,
    model::{VolumeCopy, after},
};

use super::scene::*;

/// A target whose status is written whenever it changes.
struct Filling {
    scene: Scene,
    copy: VolumeCopy,
    findings: Findings,
    figures: Figures,
    writes: usize,
}

impl Filling {
    fn new(token: Option<&str>) -> Self {
        let scene = scene();
        let copy = scene.target(Intent::Fill, token);
        let figures = Figures { total: Bytes(100), ..Figures::default() };
        Self { scene, copy, findings: Findings::default(), figures, writes: 0 }
    }

    fn status(&self) -> &PoolVolumeStatus {
        self.copy.status.as_ref().unwrap()
    }

    fn fill(&self) -> &FillStatus {
        self.status().fill.as_ref().unwrap()
    }

    /// Starts a round if one is due, and writes the status.
    fn reconcile(&mut self) {
        let (found, now) = (self.scene.target_in(Stored::Filling), self.scene.now);
        if let Next::Do(Step::StartRound { last }) =
            next(&self.copy, &present(&found), &self.findings, now)
        {
            let reported = self.copy.status.as_ref().and_then(|status| status.fill.as_ref());
            self.findings.rounds.begin(last, reported, now);
        }
        let status = self.scene.status(&self.copy, &found, &self.findings);
        if let Some(status) = changed_status(&self.copy, status) {
            (self.copy.status, self.writes) = (Some(status), self.writes + 1);
        }
    }

    /// Runs a round of so many half seconds, each of which receives a byte. Returns the pause after it.
    fn round(&mut self, ticks: u32, end: RoundEnd) -> Duration {
        self.reconcile();
        assert!(self.findings.rounds.is_running());
        for _ in 0..ticks {
            self.scene.now = after(self.scene.now, Duration::from_millis(500));
            self.figures.received.0 += 1;
            self.findings.rounds.note_progress(self.figures, self.scene.now);
            self.reconcile();
        }
        self.findings.rounds.end(end, self.figures, self.scene.now);
        self.reconcile();
        if self.findings.rounds.is_running() {
            return Duration::ZERO;
        }
        let retry = next_retry(&self.copy, self.status(), &self.findings, self.scene.now);
        let Some(Retry::After(pause)) = retry else { panic!("{retry:?}") };
        self.scene.now = after(self.scene.now, pause);
        pause
    }
}

#[test]
fn rounds_run_back_to_back_until_one_is_short_or_no_shorter_and_then_rest() {
    // The seconds that each round takes, and those of the pause after it.
    let table: [&[(u32, u64)]; 4] = [
        &[(1, 5), (1, 5)],
        &[(60, 0), (20, 0), (5, 0), (1, 5)],
        &[(60, 0), (10, 0), (8, 32), (4, 16)],
        &[(1, 5), (600, 2400)],
    ];
    for rounds in table {
        let mut filling = Filling::new(None);
        for (took, rest) in rounds {
            let pause = filling.round(took * 2, RoundEnd::Finished);
            assert_eq!(
                (pause.as_secs(), filling.fill().caught_up),
                (*rest, *rest > 0),
                "{rounds:?}"
            );
        }
    }
}

#[test]
fn progress_is_written_every_two_seconds_and_not_at_all_for_an_idle_copy() {
    let mut filling = Filling::new(None);
    filling.round(40, RoundEnd::Finished);
    assert_eq!((filling.writes, filling.fill().received), (11, Bytes(40)));

    filling.round(12, RoundEnd::Finished);
    filling.round(12, RoundEnd::Finished);
    let before = filling.writes;
    for ticks in [12, 8, 14, 1] {
        filling.round(ticks, RoundEnd::Finished);
    }
    assert_eq!(filling.writes, before);

    filling.figures.total = Bytes(200);
    filling.round(1, RoundEnd::Finished);
    assert_eq!((filling.writes, filling.fill().total), (before + 1, Bytes(200)));
}

#[test]
fn a_failure_is_retried_soon_and_reported_only_if_it_lasts() {
    let mut filling = Filling::new(None);
    filling.round(1, RoundEnd::Finished);
    let failure = cause(Reason::PeerUnreachable);

    let tries = (0..8).map(|_| {
        let pause = filling.round(0, RoundEnd::Failed(failure.clone()));
        assert!(!filling.fill().caught_up);
        (pause.as_millis(), filling.status().fault.is_some())
    });

    let (pauses, faults): (Vec<_>, Vec<_>) = tries.unzip();
    assert_eq!(pauses, [100, 200, 400, 800, 1600, 3200, 5000, 5000]);
    assert_eq!(faults, [false, false, false, false, false, true, true, true]);
    filling.round(1, RoundEnd::Finished);
    assert_eq!((&filling.status().fault, filling.fill().caught_up), (&None, true));
}

#[test]
fn a_last_round_that_keeps_failing_stops_counting_as_progress() {
    let mut filling = Filling::new(Some(TOKEN));
    let mut fail = || {
        filling.round(8, RoundEnd::Failed(cause(Reason::CopyFailed)));
        filling.fill().received.0
    };
    assert_eq!([fail(), fail(), fail(), fail(), fail()], [8, 16, 24, 24, 24]);
}

#[test]
fn the_figures_outlast_a_restart_of_the_agent() {
    let mut filling = Filling::new(None);
    filling.round(8, RoundEnd::Finished);

    (filling.findings, filling.figures) = Default::default();
    filling.round(4, RoundEnd::Cancelled);

    assert_eq!((filling.fill().total, filling.fill().received), (Bytes(100), Bytes(12)));
}
