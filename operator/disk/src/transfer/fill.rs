//! The stages in which a round brings the target's tree up to date with the source's list.

use super::{
    links::link,
    list::{Entry, Reader},
    meter::SnapshotSize,
    neighbour::Neighbour,
    plan::{Action, Options, Plan, Planner},
    receiver::Receiver,
    room,
    rsync::Batch,
    saved_list::NextList,
    tree::Tree,
    verify::verify,
};
use crate::{Error, Result};

struct Fill<'a> {
    receiver: &'a Receiver<'a>,
    tree: &'a Tree<'a>,
    list: &'a NextList<'a>,
    /// The source, if it is on this node.
    neighbour: Option<Neighbour>,
    can_reflink: bool,
}

impl Receiver<'_> {
    pub(super) fn fill_tree(
        &self,
        list: &NextList<'_>,
        neighbour: Option<Neighbour>,
    ) -> Result<()> {
        let tree = &Tree::open(&self.copy)?;
        let can_reflink = neighbour.as_ref().is_some_and(|it| it.can_reflink_to(&self.copy));
        let fill = Fill { receiver: self, tree, list, neighbour, can_reflink };
        let mut plan = fill.plan(true)?;
        match fill.carry_out(&mut plan) {
            // A patched file can take more space than a new one: Btrfs keeps the whole of an extent
            // that is partly overwritten, and one file may grow before another gets its holes.
            Err(Error::NoSpace { .. }) if plan.has_reused_files => {
                drop(plan);
                fill.carry_out(&mut fill.plan(false)?)?;
            }
            outcome => outcome?,
        }
        if self.resume_source()? || self.round.last.is_some() {
            verify(tree, fill.read_list()?, self.wire)?;
        }
        tree.sync().inspect_err(|_| {
            // Pages that could not be written count as clean, and would pass the next comparison.
            let _ = tree.clear(self.wire);
        })
    }
}

impl Fill<'_> {
    fn plan(&self, reuses_files: bool) -> Result<Plan> {
        let (block_size, can_reflink) = (room::block_size(self.tree)?, self.can_reflink);
        let options = Options { block_size, is_local: self.neighbour.is_some(), reuses_files };
        let plan = Planner::new(self.tree, self.receiver.wire, options).run(self.read_list()?)?;
        self.receiver.round.meter.set(plan.kept, plan.total);
        let size = SnapshotSize {
            needed: plan.needed,
            held: plan.held,
            shares_blocks: can_reflink,
            tree: Some(plan.totals),
        };
        room::admit(self.receiver.round, self.tree.copy, size)?;
        room::check(self.tree, &plan, can_reflink)?;
        Ok(plan)
    }

    fn carry_out(&self, Plan { actions, first_names, .. }: &mut Plan) -> Result<()> {
        let Self { receiver, tree, .. } = *self;
        self.each(actions, Action::Patch, |entry, action| {
            let is_whole =
                receiver.patch_file(tree, &entry, self.neighbour.as_ref(), self.can_reflink)?;
            *action = if is_whole { Action::Send } else { Action::Keep };
            Ok(())
        })?;
        for wanted in [Action::Compare, Action::Send, Action::SendAgain] {
            let mut batch = Batch::new(receiver, tree, wanted == Action::Compare);
            self.each(actions, wanted, |entry, action| {
                if entry.is_special() {
                    *action = Action::SendAgain;
                }
                batch.add(&entry)
            })?;
            batch.flush()?;
        }
        let mut earlier = self.read_list()?;
        self.each(actions, Action::Link, |entry, _| {
            let first = entry.shared_inode().and_then(|inode| first_names.get(&inode));
            let first = earlier.at(first.ok_or_else(|| receiver.wire.confused())?.offset);
            link(tree, &first.map_err(tree.copy.failed("read the file list of"))?.path, &entry.path)
        })
    }

    /// Calls `work` for each entry whose action is `wanted`.
    fn each(
        &self,
        actions: &mut [Action],
        wanted: Action,
        mut work: impl FnMut(Entry, &mut Action) -> Result<()>,
    ) -> Result<()> {
        let Some(last) = actions.iter().rposition(|it| *it == wanted) else { return Ok(()) };
        let (wire, mut entries) = (self.receiver.wire, self.read_list()?);
        for action in &mut actions[..=last] {
            wire.check()?;
            let entry = entries.next().map_err(self.tree.copy.failed("read the file list of"))?;
            if *action == wanted {
                work(entry.ok_or_else(|| wire.confused())?, action)?;
            }
        }
        Ok(())
    }

    fn read_list(&self) -> Result<Reader> {
        self.list.read().map_err(self.tree.copy.failed("read the file list of"))
    }
}
