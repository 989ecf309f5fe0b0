//! Shows how far moves have got: as bars on a terminal, and elsewhere as a line for each change.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use localpool_api::{MovePhase, Reason};
use localpool_plan::model::{Key, Move};

use crate::{error::Result, output::say};

const BAR: &str = "{prefix} [{bar:20}] {wide_msg}";
/// Moves that only wait for their turn get no bar beyond so many.
const MOST_BARS: usize = 10;
/// A change in the figures alone gets a line this seldom.
const FIGURES_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Progress {
    terminal: MultiProgress,
    bars: BTreeMap<Key, ProgressBar>,
    lines: BTreeMap<Key, Line>,
}

/// What was last printed for a move.
struct Line {
    state: String,
    figures: String,
    at: Instant,
}

impl Progress {
    pub fn show(&mut self, volume_move: &Move) -> Result {
        let (key, status, phase) =
            (&volume_move.meta.key, &volume_move.status, volume_move.phase());
        let message = match status.phase {
            Some(_) => status.message.as_str(),
            None => "the controller has not seen it yet",
        };
        let figures = match status.progress.as_str() {
            "" => String::new(),
            progress => format!(" {progress}"),
        };
        // A bar cuts a message short, so one that asks for a person is printed in full as well.
        if self.terminal.is_hidden() {
            self.print(key, (&phase.to_string(), &figures), message)?;
        } else if status.reason.is_some_and(Reason::is_fault) {
            self.print(key, (&phase.to_string(), ""), message)?;
        }
        // A drain can have more moves in line than the terminal has rows.
        let is_in_line = phase == MovePhase::Waiting
            && status.reason.is_none_or(|reason| reason == Reason::WaitingForTurn);
        if is_in_line && self.bars.len() >= MOST_BARS && !self.bars.contains_key(key) {
            return Ok(());
        }
        let bar = self.bar(key);
        bar.set_length(status.total.unwrap_or_default().0.max(1));
        bar.set_position(status.copied.unwrap_or_default().0);
        bar.set_message(format!("{phase}{figures}: {message}"));
        Ok(())
    }

    pub fn show_outage(&mut self, key: &Key, why: &str) -> Result {
        self.print(key, ("Unknown", ""), &format!("the API server does not answer: {why}"))
    }

    pub fn finish(&mut self, key: &Key, outcome: &str) -> Result {
        if let Some(bar) = self.bars.remove(key) {
            bar.finish_and_clear();
            self.terminal.remove(&bar);
        }
        self.terminal.suspend(|| say(format!("{key}: {outcome}")))
    }

    fn bar(&mut self, key: &Key) -> &ProgressBar {
        self.bars.entry(key.clone()).or_insert_with(|| {
            let style = ProgressStyle::with_template(BAR).unwrap_or(ProgressStyle::default_bar());
            let bar = self.terminal.add(ProgressBar::new(1));
            bar.with_style(style.progress_chars("#>.")).with_prefix(key.name.clone())
        })
    }

    fn print(&mut self, key: &Key, (phase, figures): (&str, &str), message: &str) -> Result {
        let state = format!("{phase}: {message}");
        let is_news = self.lines.get(key).is_none_or(|last| {
            last.state != state
                || (last.figures != figures && last.at.elapsed() >= FIGURES_INTERVAL)
        });
        if !is_news {
            return Ok(());
        }
        self.lines.insert(key.clone(), Line { state, figures: figures.into(), at: Instant::now() });
        self.terminal.suspend(|| say(format!("{key}: {phase}{figures}: {message}")))
    }
}
