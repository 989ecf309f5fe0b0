//! What in a pool needs a person: the ATTENTION column, and the events that tell of its changes.

use std::collections::BTreeMap;

use localpool_api::{Cause, PoolStatus, Reason};

#[derive(Default)]
pub(super) struct Attention {
    pub problems: Vec<Cause>,
    /// By heading: the number of problems, and the first of them.
    headings: BTreeMap<String, (u32, Cause)>,
}

impl Attention {
    pub fn add(&mut self, heading: &str, reason: Reason, message: String) {
        let cause = Cause::new(reason, message);
        self.headings.entry(heading.into()).or_insert_with(|| (0, cause.clone())).0 += 1;
        self.problems.push(cause);
    }

    pub fn column(&self) -> String {
        let counts = self.headings.iter().map(|(heading, (count, _))| format!("{count} {heading}"));
        counts.collect::<Vec<_>>().join(", ")
    }

    /// The events for a change of the status. A kind of problem makes one when it first appears;
    /// each claim has events of its own.
    pub fn news(&self, before: Option<&PoolStatus>, after: &PoolStatus) -> Vec<Cause> {
        let column = before.map_or("", |status| &status.attention);
        let was_shown = |heading: &str| {
            column
                .split(", ")
                .any(|entry| entry.split_once(' ').is_some_and(|(_, it)| it == heading))
        };
        let new = self.headings.iter().filter(|(heading, _)| !was_shown(heading));
        let mut news: Vec<Cause> = new.map(|(_, (_, first))| first.clone()).collect();
        if !column.is_empty() && self.headings.is_empty() {
            news.push(Cause::new(Reason::AsExpected, "nothing needs attention any more"));
        }
        if let Some(message) = serving(after).filter(|_| before.and_then(serving).is_none()) {
            news.push(Cause::new(Reason::Serving, message));
        }
        news
    }
}

/// The message of the condition Ready, if that is true.
fn serving(status: &PoolStatus) -> Option<&str> {
    let ready = status.conditions.iter().find(|it| it.type_ == "Ready" && it.status == "True")?;
    Some(&ready.message)
}
