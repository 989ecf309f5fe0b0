//! `doctor`: the install, and the invariants that the tests check too.

use std::time::Duration;

use k8s_openapi::api::storage::v1::CSIDriver;
use localpool_api::{VERSION, names};
use localpool_plan::{
    model::{Key, Timestamp, World},
    rules::{
        invariants::{breach::Holds, check::check},
        offer,
    },
};
use serde::Serialize;

use super::version::Versions;
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    output::{View, coloured, spinner},
};

/// What is only under way has passed by then.
const SECOND_LOOK: Duration = Duration::from_secs(3);

#[derive(Serialize)]
struct Report {
    versions: Versions,
    volumes: usize,
    faults: Vec<Fault>,
}

#[derive(Serialize)]
struct Fault {
    kind: String,
    message: String,
    /// Whether it must never occur, not even for a moment.
    grave: bool,
}

pub fn doctor(cluster: &Cluster, view: View) -> Result {
    let mut world = cluster.snapshot()?;
    let mut violations = check(&world, Timestamp::now());
    if !violations.is_empty() {
        // The kinds are read one after another, so one look can catch a change halfway.
        let _progress = spinner("looking again".into());
        std::thread::sleep(SECOND_LOOK);
        world = cluster.snapshot()?;
        let first = std::mem::replace(&mut violations, check(&world, Timestamp::now()));
        violations.retain(|v| first.iter().any(|f| (f.kind, &f.object) == (v.kind, &v.object)));
    }
    // The faults of nodes and disks concern every namespace.
    violations.retain(|it| it.namespace.is_empty() || cluster.includes(&it.namespace));
    let versions = Versions::read(cluster)?;
    let has_driver = cluster.get::<CSIDriver>(&Key::global(names::DRIVER))?.is_some();
    let of_install = install_faults(&world, &versions, has_driver).into_iter();
    let of_install =
        of_install.map(|message| Fault { kind: "Install".into(), message, grave: false });
    let of_state = violations.into_iter().map(|violation| Fault {
        kind: format!("{:?}", violation.kind),
        grave: violation.kind.holds() == Holds::Always,
        message: violation.message,
    });
    let faults = of_install.chain(of_state).collect();
    let report = Report { versions, volumes: world.copies().count(), faults };
    view.show(&report, render)?;
    if report.faults.is_empty() { Ok(()) } else { Err(Error::Faults(report.faults.len())) }
}

fn install_faults(world: &World, versions: &Versions, has_driver: bool) -> Vec<String> {
    let mut faults = Vec::new();
    match versions.controller.as_deref() {
        None => faults.push("no controller holds the lease; look at the Deployment localpool-controller".into()),
        Some(VERSION) => {}
        Some(other) => faults.push(format!(
            "the controller is version {other}, and this plugin is {VERSION}; install the same release of both"
        )),
    }
    if !has_driver {
        faults.push(format!("the CSIDriver {} is missing; apply the install again", names::DRIVER));
    }
    let serves =
        |name| world.pool_node(name).is_some_and(|pool_node| !pool_node.spec.paths.is_empty());
    for node in world.nodes().filter(|node| serves(&node.name)) {
        let name = &node.name;
        if world.agents_on(name).next().is_none() {
            faults.push(format!(
                "{name} has paths and no agent; look at the DaemonSet localpool-agent"
            ));
        } else if let Err(cause) = offer::live_ledger(world, node) {
            faults.push(format!("{name} {}", cause.message));
        }
    }
    for pool in world.pools() {
        let conditions = pool.status.iter().flat_map(|status| &status.conditions);
        let unready = conditions.filter(|c| c.type_ == "Ready" && c.status != "True");
        faults.extend(
            unready.map(|c| format!("pool {} is not Ready: {}", pool.meta.name(), c.message)),
        );
    }
    faults
}

fn render(report: &Report) -> String {
    let faults =
        report.faults.iter().map(|f| format!("{}: {}\n", coloured(&f.kind, true), f.message));
    let mut faults: String = faults.collect();
    if faults.is_empty() {
        faults = coloured("No faults.", false);
    }
    format!("{}\nVolumes checked: {}\n{faults}", report.versions, report.volumes)
}
