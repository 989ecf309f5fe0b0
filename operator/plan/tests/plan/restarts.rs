//! Pods in the way of a resize: when they are evicted, and how that ends if it does not help.

use std::time::Duration;

use localpool_api::{Bytes, ClaimState::*, Reason::*};
use localpool_plan::{
    model::{Kind, after},
    rules::invariants::breach::Breach,
};
use serde_json::json;

use crate::{
    model::{Api, Cluster, Command, Exit},
    objects::{self, requesting},
};

fn cluster() -> Cluster {
    Cluster::new(0, json!({"backend": "Image", "fsType": "ext4"}))
}

fn running() -> Cluster {
    let mut cluster = cluster();
    cluster.deploy("a", &[1]);
    cluster.settle();
    cluster
}

fn raise(api: &mut Api, claim: &str) {
    api.edit(Kind::Claim, claim, json!({"spec": {"resources": requesting(2)}}));
}

#[test]
fn a_pod_is_evicted_only_once_it_could_return_to_its_node() {
    let taint = json!({"taints": [{"key": "draining", "effect": "NoSchedule"}]});
    for (spec, reason) in [(json!({"unschedulable": true}), NodeCordoned), (taint, NodeTainted)] {
        let mut cluster = running();
        cluster.api.edit(Kind::Node, "node1", json!({"spec": spec}));

        raise(&mut cluster.api, "a0");
        cluster.settle();
        assert_eq!(cluster.api.state("a0"), (FsResizePending, reason));
        assert_eq!(cluster.api.told("a", "evicted"), 0);

        cluster.api.edit(Kind::Node, "node1", json!({"spec": null}));
        cluster.settle();
        assert_eq!(cluster.api.state("a0"), (Healthy, InUse));
        assert_eq!(cluster.api.told("a", "evicted"), 1);
    }
}

#[test]
fn storage_that_has_grown_counts_against_room_though_its_pool_volume_is_rebuilt() {
    let mut cluster = running();
    cluster.api.cordon("node1");
    raise(&mut cluster.api, "a0");
    cluster.settle();

    // The claim stays under its pod, and asks for nothing any more. The PV had yet to follow.
    cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
    let name = cluster.api.claim("a0").unwrap().volume_name();
    cluster.api.edit(Kind::Pv, name.as_str(), json!({"spec": {"capacity": {"storage": "1Gi"}}}));
    cluster.api.force(&Api::target(Kind::PoolVolume, name.as_str()));
    cluster.settle();

    assert_eq!(cluster.api.volume_of("a0").unwrap().promised(), Bytes::gib(2));
}

#[test]
fn a_pod_is_never_evicted_for_its_ephemeral_volume() {
    let mut cluster = cluster();
    let mut pod = objects::pod("a", &[]);
    pod["spec"]["volumes"] = json!([{"name": "scratch", "ephemeral": {}}]);
    cluster.api.create(Kind::Claim, objects::claim("a-scratch", 1)).unwrap();
    cluster.api.create(Kind::Pod, pod).unwrap();
    cluster.settle();

    raise(&mut cluster.api, "a-scratch");
    cluster.settle();

    assert_eq!(cluster.api.state("a-scratch"), (FsResizePending, RestartNotAllowed));
    assert_eq!(cluster.api.told("a-scratch", "ephemeral volume"), 1);
    assert_eq!(cluster.api.runs_on("a"), Some("node1"));
}

#[test]
fn with_a_mount_that_never_goes_the_pod_returns_at_each_deadline_and_tries_end() {
    let mut cluster = running();
    cluster.nodes[0].disk.values_mut().for_each(|it| it.mounts.extend(["backup".into()]));

    raise(&mut cluster.api, "a0");

    let mut returned = None;
    for _ in 0..3 {
        assert!(cluster.reaches(|api| api.runs_on("a").is_none()));
        let rested = returned.map(|time| after(time, Duration::from_secs(300)));
        assert!(Some(cluster.api.now) >= rested, "the pod had no time to run");
        let hold = cluster.api.volume_of("a0").unwrap().spec.hold_mounts_until.clone().unwrap();
        assert!(cluster.reaches(|api| api.runs_on("a").is_some()));
        assert_eq!(cluster.api.now, hold.0);
        returned = Some(hold.0);
    }
    assert!(!cluster.reaches(|api| api.runs_on("a").is_none()));
    assert_eq!(cluster.api.state("a0"), (FsResizePending, TriesExhausted));
    assert_ne!(cluster.api.told("a0", "something besides its pods"), 0);
}

#[test]
fn a_try_that_evicted_no_pod_does_not_blame_another_mount() {
    let mut cluster = running();
    raise(&mut cluster.api, "a0");
    assert!(cluster.reaches(|api| api.claim("a0").unwrap().restart().is_some()));
    cluster.api.cordon("node1");
    cluster.wait(240);

    cluster.api.edit(Kind::Node, "node1", json!({"spec": null}));
    cluster.wait(10);

    assert_eq!(cluster.api.state("a0"), (FsResizePending, GrowthFailed));
    assert_eq!(cluster.api.told("a0", "ended before pod a could be evicted"), 1);
    assert_eq!(cluster.api.told("a0", "something besides its pods"), 0);
    cluster.settle();
    assert_eq!(cluster.api.state("a0"), (Healthy, InUse));
}

fn running_bare() -> Cluster {
    let pool = json!({"backend": "Image", "fsType": "ext4", "resize": {"restartPods": "Any"}});
    let mut cluster = Cluster::new(0, pool);
    let mut pod = objects::pod("a", &["a0".into()]);
    pod["metadata"]["ownerReferences"] = json!([]);
    cluster.api.create(Kind::Claim, objects::claim("a0", 1)).unwrap();
    cluster.api.create(Kind::Pod, pod).unwrap();
    cluster.settle();
    cluster
}

#[test]
fn a_bare_pod_comes_back_from_an_eviction_that_arrives_after_it_was_called_off() {
    let mut cluster = running_bare();
    raise(&mut cluster.api, "a0");
    assert!(cluster.reaches(|api| !api.volume_of("a0").unwrap().spec.saved_pods.is_empty()));
    let evicted = cluster.api.pod("a").unwrap().meta.target();
    cluster.api.forbidden.insert("a".into());
    cluster.wait(50);
    assert!(cluster.api.volume_of("a0").unwrap().mounts_held_until().is_none());

    cluster.api.delete(&evicted).unwrap();
    cluster.settle();

    assert!(cluster.api.runs_on("a").is_some());
    assert_ne!(cluster.api.pod("a").unwrap().meta.target(), evicted);
}

#[test]
fn restore_waits_until_an_evicted_bare_pod_is_back() {
    let mut cluster = running_bare();
    let volume = cluster.api.claim("a0").unwrap().volume_name();
    raise(&mut cluster.api, "a0");
    assert!(cluster.reaches(|api| api.pod("a").is_some_and(|pod| pod.meta.terminating)));
    cluster.force_away_pv(&volume);

    cluster.start(Command::Restore(volume, "a0".into()));
    assert!((0..20).all(|_| cluster.step_plugin().is_none()));

    assert_eq!(cluster.finish_command(usize::MAX), Exit::Done);
    cluster.settle();
    assert!(cluster.api.runs_on("a").is_some());
}

#[test]
fn a_bare_pod_is_not_evicted_and_nothing_is_held_while_it_could_not_be_created_again() {
    let at_once: fn(&Api) -> bool = |_| true;
    let once_saved: fn(&Api) -> bool =
        |api| !api.volume_of("a0").unwrap().spec.saved_pods.is_empty();
    for stage in [at_once, once_saved] {
        let mut cluster = running_bare();
        raise(&mut cluster.api, "a0");
        assert!(cluster.reaches(stage));

        cluster.api.forbidden.insert("a".into());
        cluster.wait(100);

        let spec = &cluster.api.volume_of("a0").unwrap().spec;
        assert!(spec.hold_mounts_until.is_none() && spec.saved_pods.is_empty());
        assert_eq!(cluster.api.told("a", "evicted"), 0);
        assert_eq!(cluster.api.told("a0", "could not be created again"), 1);
        cluster.settle();
        assert_eq!(cluster.api.state("a0"), (Healthy, InUse));
        assert_eq!(cluster.api.runs_on("a"), Some("node1"));
    }
}

#[test]
fn a_pod_is_not_evicted_under_another_controllers_finalizer() {
    let mut cluster = running();
    cluster.api.edit(Kind::Pod, "a", json!({"metadata": {"finalizers": ["example.com/x"]}}));

    raise(&mut cluster.api, "a0");
    cluster.settle();

    assert_eq!(cluster.api.state("a0"), (FsResizePending, RestartNotAllowed));
    assert_eq!(cluster.api.told("a0", "finalizer example.com/x"), 1);
    assert_eq!(cluster.api.told("a", "evicted"), 0);
}

#[test]
fn a_filesystem_that_waits_for_an_unscheduled_pod_is_no_stuck_resize() {
    let mut cluster = running();
    raise(&mut cluster.api, "a0");
    assert!(cluster.reaches(|api| api.claim("a0").unwrap().fs_resize_pending()));
    cluster.api.force(&Api::target(Kind::Pod, "a"));
    cluster.api.create(Kind::Pod, objects::pod("a", &["a0".into(), "missing".into()])).unwrap();

    assert_eq!(cluster.api.state("a0"), (FsResizePending, WaitingForKubelet));
    cluster.assert_holds(|violation| violation.kind == Breach::StuckResizing);
}
