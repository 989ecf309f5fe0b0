//! Whatever changes something shows its plan and asks first.

use clap::Args;

use crate::{
    error::{Error, Result},
    output::{note, say, spinner},
};

#[derive(Args, Clone, Copy)]
pub struct Consent {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Show the plan and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// One thing to do, to one volume or disk.
pub trait Task {
    /// What it concerns, in a few words.
    fn subject(&self) -> String;
    /// What will happen, as a line of the plan.
    fn describe(&self) -> String;
}

impl Consent {
    /// Whether to go on with a plan that has been shown. Asks only if that `changes` something.
    pub fn confirm(self, changes: bool) -> Result<bool> {
        if self.dry_run {
            return say("Dry run: nothing was changed.").map(|()| false);
        }
        if changes && !self.yes {
            ask()?;
        }
        Ok(true)
    }

    /// Shows the plan, asks, and does each task. One that is refused or fails stops no other.
    pub fn carry_out<T: Task>(
        self,
        plan: Vec<Result<T>>,
        mut perform: impl FnMut(&T) -> Result,
    ) -> Result {
        let total = plan.len();
        let (mut tasks, mut errors) = (Vec::new(), Vec::new());
        for entry in plan {
            match entry {
                Ok(task) => tasks.push(task),
                Err(error) if total == 1 => return Err(error),
                Err(error) => errors.push(error),
            }
        }
        errors.iter().for_each(|error| note(format!("left out: {error}")));
        tasks.iter().try_for_each(|task| say(task.describe()))?;
        if total == 0 {
            return say("Nothing to do.");
        }
        if !self.confirm(!tasks.is_empty())? {
            return Ok(());
        }
        for (number, task) in (1..).zip(&tasks) {
            let progress = spinner(format!("{} ({number} of {})", task.subject(), tasks.len()));
            let outcome = perform(task);
            progress.finish_and_clear();
            match outcome {
                Ok(()) => say(format!("{}: done", task.subject()))?,
                Err(error) if total == 1 => return Err(error),
                Err(error) => {
                    note(format!("{}: {error}", task.subject()));
                    errors.push(error);
                }
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(Error::Partly(errors.len(), total)) }
    }
}

fn ask() -> Result {
    note("Go ahead? [y/N]");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).map_err(|error| Error::Io("stdin".into(), error))?;
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::Declined),
    }
}
