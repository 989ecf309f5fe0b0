//! The runbook's procedures, run word for word.

use localpool_sandbox::workspace;

use super::fixture::Case;
use crate::harness::cluster::node::on;

const ON_THE_NODE: &str = "# On the node";
/// The node in the runbook's examples. A block that starts with [`ON_THE_NODE`] runs there.
const THE_NODE: &str = "node2";

/// Lists each section of the runbook that has commands: its heading, and its `sh` code blocks.
pub fn procedures() -> Vec<(String, Vec<String>)> {
    let page = std::fs::read_to_string(workspace().join("docs/runbook.md")).unwrap();
    let sections = page.split("\n## ").skip(1).map(|section| {
        let blocks = section.split("```sh\n").skip(1).map(|it| it.split("```").next().unwrap());
        (section.lines().next().unwrap().to_owned(), blocks.map(String::from).collect::<Vec<_>>())
    });
    sections.filter(|(_, blocks)| !blocks.is_empty()).collect()
}

/// The blocks of a procedure that are still to be run. A test must run them all.
pub struct Procedure<'a> {
    case: &'a Case,
    blocks: Vec<String>,
}

impl Case {
    /// Returns the procedure under `heading`. Each pair in `names` replaces an example name in the
    /// runbook with this test's node, path or volume.
    pub fn runbook<'a>(&'a self, heading: &str, names: &[(&str, &str)]) -> Procedure<'a> {
        let (_, blocks) = procedures().into_iter().find(|(found, _)| found == heading).unwrap();
        let filled = blocks.into_iter().rev().map(|block| {
            names.iter().fold(block, |block, (example, real)| block.replace(example, real))
        });
        Procedure { case: self, blocks: filled.collect() }
    }
}

impl Procedure<'_> {
    /// Replaces `old` with `new` in the blocks that have not run yet.
    pub fn rename(&mut self, old: &str, new: &str) {
        self.blocks.iter_mut().for_each(|block| *block = block.replace(old, new));
    }

    /// Runs the next block, answering yes to every question, and returns what it printed.
    #[track_caller]
    pub fn next_step(&mut self) -> String {
        let block = self.blocks.pop().expect("the procedure has another block");
        if block.starts_with(ON_THE_NODE) {
            return on(THE_NODE, &block);
        }
        let outcome = self.case.try_type(&format!("yes | {{\n{block}}}"));
        outcome.unwrap_or_else(|printed| panic!("{block}{printed}"))
    }
}

impl Drop for Procedure<'_> {
    fn drop(&mut self) {
        assert!(self.blocks.is_empty() || std::thread::panicking(), "not run: {:?}", self.blocks);
    }
}
