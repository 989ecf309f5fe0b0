//! The stages in which a round brings the target's tree up to date with the source's list.

use linux_raw_sys::general::{BTRFS_SUPER_MAGIC, XFS_SUPER_MAGIC};

use super::{
    links::link,
    list::{Entry, Reader},
    plan::{Action, Options, Plan, Planner},
    receiver::Receiver,
    room,
    rsync::Batch,
    saved_list::NextList,
    tree::Tree,
    verify::verify,
};
use crate::{Error, Result, store::OpenCopy};

struct Fill<'a> {
    receiver: &'a Receiver<'a>,
    tree: &'a Tree<'a>,
    list: &'a NextList<'a>,
    /// The source, if its files can be reflinked.
    neighbour: Option<Tree<'a>>,
}

impl Receiver<'_> {
    pub(super) fn fill_tree(
        &self,
        list: &NextList<'_>,
        source: Option<&OpenCopy<'_>>,
    ) -> Result<()> {
        let tree = &Tree::open(&self.copy)?;
        let neighbour =
            source.filter(|it| may_reflink(it, &self.copy)).map(Tree::open).transpose()?;
        let fill = Fill { receiver: self, tree, list, neighbour };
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
        if self.round.last.is_some() {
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
        let (block_size, can_reflink) = (room::block_size(self.tree)?, self.neighbour.is_some());
        let options = Options { block_size, can_reflink, reuses_files };
        let plan = Planner::new(self.tree, self.receiver.wire, options).run(self.read_list()?)?;
        self.receiver.round.meter.set(plan.kept, plan.total);
        room::check(self.tree, &plan, can_reflink)?;
        Ok(plan)
    }

    fn carry_out(&self, Plan { actions, first_names, .. }: &mut Plan) -> Result<()> {
        let Self { receiver, tree, .. } = *self;
        self.each(actions, Action::Patch, |entry, action| {
            let is_whole = receiver.patch_file(tree, &entry, self.neighbour.as_ref())?;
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
            link(tree, &first.map_err(tree.copy.failed("read the list of"))?.path, &entry.path)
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
            let entry = entries.next().map_err(self.tree.copy.failed("read the list of"))?;
            if *action == wanted {
                work(entry.ok_or_else(|| wire.confused())?, action)?;
            }
        }
        Ok(())
    }

    fn read_list(&self) -> Result<Reader> {
        self.list.read().map_err(self.tree.copy.failed("read the list of"))
    }
}

/// Only plain files are reflinked. An image that shared its blocks would have none reserved.
fn may_reflink(source: &OpenCopy<'_>, target: &OpenCopy<'_>) -> bool {
    let filesystem = |copy: &OpenCopy<'_>| {
        let kind = rustix::fs::fstatfs(&copy.data).ok()?.f_type as u32;
        let has_reflinks = [XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC].contains(&kind);
        let space = copy.store.space().ok()?;
        (has_reflinks && !copy.record.backend.is_image()).then_some(space.filesystem)
    };
    filesystem(source).is_some_and(|theirs| Some(theirs) == filesystem(target))
}
