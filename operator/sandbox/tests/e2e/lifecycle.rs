//! Installing, upgrading, uninstalling, and starting again from nothing but the disks.

use localpool_sandbox::{Run, workspace};

use crate::{harness::*, mistakes::force_away};

const KUSTOMIZE: &str = "apply --server-side --kustomize operator/deploy";
const HELM: &str = "helm --namespace localpool-system";

/// CRDs and all, which is the most that an uninstall can take.
fn uninstall(case: &Case) {
    case.kubectl("delete --kustomize operator/deploy --ignore-not-found");
}

/// Puts the operator back even if the test fails, since every other test needs it.
struct Reinstall<'a>(&'a Case);

impl Drop for Reinstall<'_> {
    fn drop(&mut self) {
        drop(self.0.try_type(&format!("{HELM} uninstall localpool --wait")));
        eventually("the install", || {
            self.0.try_kubectl(&format!("{KUSTOMIZE} --force-conflicts")).is_ok()
        });
        await_operator();
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn uninstalling_deletes_no_data_and_helm_picks_every_volume_up_unaided() {
    let case = Case::exclusive("reinstall");
    case.serve(json!({}));
    let (pv, checksum) = case.with_data("data", "1Mi");
    let _reinstall = Reinstall(&case);
    assert_eq!(case.kubectl("diff --server-side --kustomize operator/deploy"), "");

    case.kubectl("delete --kustomize operator/deploy --selector app.kubernetes.io/name=localpool");
    assert!(pods_of("agent").is_empty() && !case.get(POOL, "reinstall").is_null());
    uninstall(&case);
    assert_says(&case.try_kubectl("localpool status").unwrap_err(), &["not installed"]);
    let install = "upgrade --install localpool operator/deploy --create-namespace --wait";
    case.try_type(&format!("{HELM} {install} --set image.tag=dev")).unwrap();
    case.serve(json!({}));

    case.assert_data("data", &checksum);
    case.request("data", "2Mi");
    case.has_capacity("data", "2Mi");
    case.remove(CLAIM, "data");
    case.gone(PV, name_of(&pv));
    assert!(!exists(node_of(&pv), &directory_of(&pv)));
    case.try_type(&format!("{HELM} uninstall localpool --wait")).unwrap();
    assert_eq!(name_of(&case.get(POOL, "reinstall")), "reinstall");
}

#[test]
#[ignore = "needs the sandbox"]
fn with_only_the_disks_left_on_another_node_restore_brings_back_every_claim() {
    let case = Case::exclusive("cluster-lost");
    let image = json!({"backend": "Image", "fsType": "ext4"});
    let disk = case.serve_disk(image.clone(), "node1", "ext4", "128M");
    let volumes = ["one", "two"].map(|claim| (claim, case.with_data(claim, "16Mi")));
    let reinstall = Reinstall(&case);

    uninstall(&case);
    case.remove(NAMESPACE, "cluster-lost");
    volumes.iter().for_each(|(_, (pv, _))| force_away(&case, PV, name_of(pv)));
    let moved = case.disk("node2", "moved", "ext4", "128M");
    [&disk, &moved].iter().for_each(|disk| disk.unmount());
    std::fs::rename(disk.image_on_host(), moved.image_on_host()).unwrap();
    moved.mount();

    drop(reinstall);
    case.pool(image);
    case.config("node2", json!({"nodeName": "node2", "paths": [{"path": moved.path}]}));
    case.reports(POOL, "cluster-lost", "Degraded", "has no PV");
    case.runbook("The cluster is lost", &[]).next_step();

    case.apply(object(ACCOUNT, "default"));
    for (claim, (_, checksum)) in &volumes {
        assert_eq!(node_of(&case.bound(claim)), "node2");
        case.assert_data(claim, checksum);
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn upgrading_under_a_writing_pod_disturbs_no_io() {
    let case = Case::exclusive("upgrade");
    case.serve(json!({"backend": "Image", "fsType": "ext4"}));
    case.apply(case.claim("data", "16Mi"));
    let script = "trap exit TERM; i=0; while :; do i=$((i+1)); echo $i >>/data/log; sync /data/log; usleep 50000; done";
    let writer = json!({"command": ["sh", "-ec", script]});
    case.apply(
        pod("writer", &["data"]).spec(container(writer)).spec(json!({"restartPolicy": "Never"})),
    );
    let old = agent_on(&case.running("writer"));

    for workload in ["daemonset/localpool-agent", "deployment/localpool-controller"] {
        case.kubectl(&format!("rollout restart --namespace {SYSTEM} {workload}"));
        case.kubectl(&format!("rollout status --namespace {SYSTEM} {workload}"));
    }

    assert_ne!(uid_of(&agent_on(text(&old["spec"]["nodeName"]))), uid_of(&old));
    let lines = || case.sh("writer", "awk '$1 != NR { exit 1 } END { print NR }' /data/log");
    let so_far = lines();
    until("more writes", lines, |count| *count != so_far);
    case.remove(POD, "writer");
    eventually("the new agent to detach the image", || {
        loop_devices("node1", &case.path).is_empty()
    });
}

/// kustomize writes 1.0 as 1.
fn numbers_as_floats(value: &mut Value) {
    match value {
        Value::Number(number) => *value = json!(number.as_f64()),
        Value::Array(list) => list.iter_mut().for_each(numbers_as_floats),
        Value::Object(fields) => fields.values_mut().for_each(numbers_as_floats),
        _ => {}
    }
}

fn rendered(program: &str, arguments: &str) -> Vec<Value> {
    let mut command = SANDBOX.command(program);
    let yaml = command.current_dir(workspace()).args(arguments.split(' ')).run().unwrap();
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
    objects.iter_mut().for_each(numbers_as_floats);
    objects.retain(|object| object["kind"] != "Namespace");
    objects.sort_by_key(|object| format!("{} {}", object["kind"], name_of(object)));
    objects
}

#[test]
#[ignore = "needs the sandbox"]
fn the_chart_gives_what_the_kustomize_base_does_and_takes_its_values() {
    let template = "template localpool operator/deploy --namespace=localpool-system";
    let (base, chart) = (
        rendered("kubectl", "kustomize operator/deploy"),
        rendered("helm", &format!("{template} --set=image.tag=dev")),
    );
    assert_eq!(base.len(), chart.len());
    base.iter().zip(&chart).for_each(|(base, chart)| assert_eq!(base, chart));

    let values = "kubeletDir=/k0s,image.repository=r/lp,image.pullSecrets[0]=pull,controller.replicas=7,\
        agent.tolerations[0].key=disks,agent.resources.limits.memory=77Mi,podMonitor.enabled=true,\
        prometheusRule.enabled=true";
    let custom = json!(rendered("helm", &format!("{template} --namespace=other --set={values}")))
        .to_string();
    let image = format!("r/lp:{}", localpool_api::VERSION);
    assert_says(
        &custom,
        &[
            "/k0s",
            &image,
            "\"pull\"",
            "\"replicas\":7",
            "disks",
            "77Mi",
            "PodMonitor",
            "LocalpoolClaimLost",
        ],
    );
    assert!(!custom.contains(SYSTEM));
}

#[test]
#[ignore = "needs the sandbox"]
fn every_sample_applies_and_its_workloads_run() {
    let case = Case::exclusive("samples");
    let samples = std::fs::read_dir(workspace().join("samples")).unwrap();
    let mut names: Vec<_> =
        samples.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    // The module `snapshots` runs the backup sample.
    assert_eq!(names, ["argocd", "backup", "database", "flux", "homelab", "quickstart", "tiers"]);
    let disks = [("node1", "/mnt/nvme0", "xfs"), ("node2", "/mnt/hdd0", "ext4")];
    let disks = disks.map(|(node, path, filesystem)| Disk::new(node, path, filesystem, "1G"));
    case.kubectl("label node node1 example.com/nvme=true --overwrite");

    for name in ["quickstart", "homelab", "tiers", "database"] {
        case.kubectl(&format!("apply --server-side --filename samples/{name}"));
        // The diff reads twice, so it can also catch a controller at work.
        until(
            "no diff",
            || case.try_kubectl(&format!("diff --server-side -f samples/{name}")),
            Result::is_ok,
        )
        .unwrap();
    }
    case.kubectl("wait pools --all --for=condition=Ready --timeout=60s");
    case.running("writer");
    case.replicas("ledger", 3);
    case.has_capacity("data-ledger-2", "400Mi");

    // Their kinds belong to tools that are not here, so only what they point to is checked.
    for file in ["flux/localpool.yaml", "argocd/applications.yaml"] {
        let yaml = std::fs::read_to_string(workspace().join("samples").join(file)).unwrap();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
        let paths =
            objects.iter().flat_map(|it| [&it["spec"]["path"], &it["spec"]["source"]["path"]]);
        let paths: Vec<_> = paths.filter_map(Value::as_str).collect();
        assert!(
            paths.len() == 2 && paths.iter().all(|path| workspace().join(path).is_dir()),
            "{paths:?}"
        );
    }
    case.kubectl(
        "apply --dry-run=server --namespace samples --filename samples/argocd/health.yaml",
    );

    case.kubectl("delete statefulsets,pods,pvc --all");
    let patch = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    PV.all().list().iter().for_each(|pv| drop(PV.all().try_patch(name_of(pv), patch.clone())));
    until("the PVs to go", || PV.all().list(), Vec::is_empty);
    case.kubectl("delete nodepathconfigs,pools --all");
    disks.iter().for_each(Disk::remove);
    NODES
        .iter()
        .for_each(|node| remove_trees(node, "/opt/localpool /srv/localpool /mnt/databases"));
}
