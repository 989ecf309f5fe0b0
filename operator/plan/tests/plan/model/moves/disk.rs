//! The states that a move gives a copy on the model's disk.

use localpool_api::{Cause, Reason};
use localpool_plan::agent::{Findings, Step, Stored, Superseded};

use crate::model::node::OnDisk;

impl OnDisk {
    /// Takes a step of a move. `token` is one that has never been used.
    ///
    /// The real disk refuses a step in the wrong state, and the agent must never ask for one.
    pub fn take_move_step(
        &mut self,
        step: Step,
        token: String,
        findings: &mut Findings,
    ) -> Result<(), Cause> {
        let found = &mut self.found;
        match (step, found.state) {
            (Step::MarkFilled(token), Stored::Filling) => {
                (found.state, found.filled_from) = (Stored::Filled, Some(token));
            }
            (Step::ResumeFilling, Stored::Filled) => {
                (found.state, found.filled_from) = (Stored::Filling, None);
            }
            (Step::Commit, Stored::Filled) if found.is_snapshot() => {
                (found.state, found.filled_from) = (Stored::Snapshot, None);
            }
            (Step::Commit, Stored::Filled) => {
                (found.state, found.filled_from, found.mounted_once) = (Stored::Ready, None, true);
            }
            (Step::SetAside(_), Stored::Ready) if !self.mounts.is_empty() => {
                return Err(Cause::new(Reason::StillMounted, "a pod has it mounted"));
            }
            (Step::SetAside(successor), Stored::Ready | Stored::SetAside) => {
                found.superseded.get_or_insert(Superseded { token, successor: Some(successor) });
                (found.state, findings.is_set_aside) = (Stored::SetAside, true);
            }
            (Step::PutBack, Stored::SetAside) => {
                (found.state, found.superseded) = (Stored::Ready, None);
            }
            (step, state) => panic!("{step:?} is asked of a copy that is {state:?}"),
        }
        Ok(())
    }

    /// Whether kubelet finds it in `directory`, without asking the agent.
    pub fn lies_in(&self, directory: &str) -> bool {
        self.found.state == Stored::Ready && self.found.manifest.volume.directory == directory
    }
}
