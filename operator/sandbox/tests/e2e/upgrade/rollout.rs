//! Applies the working tree's manifests over the earlier release, one workload at a time.

use std::collections::BTreeSet;

use localpool_api::VERSION;

use crate::harness::*;

const APPLY: &str = "apply --server-side --kustomize operator/deploy";

#[derive(Clone, Copy, Debug)]
pub enum Component {
    Controller,
    Agents,
}

pub struct Rollout<'a> {
    case: &'a Case,
    /// The version that was installed at the start.
    earlier: String,
}

impl<'a> Rollout<'a> {
    pub fn from_installed(case: &'a Case) -> Self {
        let earlier = until("a leader", controller_version, |version| !version.is_empty());
        assert_ne!(earlier, VERSION, "the working tree needs a version other than the release's");
        await_versions(&earlier, &earlier);
        Self { case, earlier }
    }

    /// Applies everything but the other workload. CRDs and roles come first in any upgrade.
    pub fn upgrade_only(&self, component: Component) {
        let (held_back, controller, agents) = match component {
            Component::Controller => ("agent", VERSION, self.earlier.as_str()),
            Component::Agents => ("controller", self.earlier.as_str(), VERSION),
        };
        self.apply(&format!("--selector 'app.kubernetes.io/component!={held_back}'"));
        await_versions(controller, agents);
    }

    pub fn finish(&self) {
        self.apply("");
        await_versions(VERSION, VERSION);
    }

    fn apply(&self, options: &str) {
        self.case.kubectl(&format!("{APPLY} {options}"));
        for workload in ["deployment/localpool-controller", "daemonset/localpool-agent"] {
            let status = format!("rollout status --namespace {SYSTEM} --timeout=120s {workload}");
            self.case.kubectl(&status);
        }
    }
}

/// Goes by what the processes themselves report, and not by their pods' images.
fn await_versions(controller: &str, agents: &str) {
    until("the controller's version", controller_version, |version| version == controller);
    let right = |versions: &BTreeSet<String>| versions.iter().eq([agents]);
    until("the agents' version", agent_versions, right);
}

fn controller_version() -> String {
    annotation(&LEASE.within(SYSTEM).get(names::LEASE), names::VERSION).into()
}

fn agent_versions() -> BTreeSet<String> {
    NODES.map(|node| text(&POOL_NODE.all().get(node)["status"]["version"]).to_owned()).into()
}
