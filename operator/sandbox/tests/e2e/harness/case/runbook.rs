//! The runbook's procedures, run word for word.

use localpool_sandbox::workspace;

use super::fixture::Case;
use crate::harness::cluster::node::on;

const ON_THE_NODE: &str = "# On the node";
/// The node of the runbook's examples, on which such a block is run.
const THE_NODE: &str = "node2";

/// Each heading of the runbook that has commands, with its blocks.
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
    /// `names` puts this case's nodes, paths and volumes in place of the runbook's examples.
    pub fn runbook<'a>(&'a self, heading: &str, names: &[(&str, &str)]) -> Procedure<'a> {
        let (_, blocks) = procedures().into_iter().find(|(found, _)| found == heading).unwrap();
        let filled = blocks.into_iter().rev().map(|block| {
            names.iter().fold(block, |block, (example, real)| block.replace(example, real))
        });
        Procedure { case: self, blocks: filled.collect() }
    }
}

impl Procedure<'_> {
    /// Has the remaining blocks act on another object than the earlier ones.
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
