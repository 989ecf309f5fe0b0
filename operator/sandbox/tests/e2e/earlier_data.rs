//! A claim that was deleted by mistake, and that git or a StatefulSet has created again.

use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn a_recreated_claim_is_told_of_its_earlier_data_and_one_command_swaps_that_in_and_back() {
    let pools = [
        ("again-trash", json!({"trashRetention": "1h"})),
        ("again-retain", json!({"reclaimPolicy": "Retain"})),
    ];
    for (name, spec) in pools {
        let case = Case::new(name);
        case.serve(spec);
        let claims = ["data", "wal"];
        let from_git = |node| {
            for claim in claims {
                case.apply(case.claim(claim, "4Mi").annotated("meta.helm.sh/release-name", "shop"));
            }
            case.apply(workload(DEPLOYMENT, 1, &pod("db", &claims).spec(preferring(node))));
        };
        let running = || name_of(&case.replicas("db", 1)[0]).to_owned();
        let checksums = || claims.map(|claim| case.checksum(&running(), claim));
        from_git("node1");
        let old = claims.map(|claim| case.write(&running(), claim));
        case.remove(DEPLOYMENT, "db");
        claims.iter().for_each(|claim| case.remove(CLAIM, claim));
        from_git("node2");
        let new = claims.map(|claim| case.write(&running(), claim));
        let replaced = claims.map(|claim| case.bound(claim));
        case.event("data", "Warning EarlierData");

        let command = case.advice("pvc/data", "kubectl localpool restore pvc/data pvc/wal");
        assert_says(&case.kubectl("localpool volumes"), &["EarlierData"]);
        let only_one = case.try_kubectl("localpool restore pvc/data --replace --yes").unwrap_err();
        assert_says(&only_one, &["a mix of old and new data", &command]);
        assert_says(
            &case.try_type(&format!("{command} --dry-run")).unwrap(),
            &["delete pod db-", "trash"],
        );
        assert_eq!(checksums(), new);
        case.try_type(&format!("{command} --yes")).unwrap();
        assert_eq!(checksums(), old);
        assert_eq!(annotation(&case.get(CLAIM, "data"), "meta.helm.sh/release-name"), "shop");
        assert!(!case.kubectl("localpool why pvc/data").contains("EarlierData"));
        replaced.iter().for_each(|pv| case.listed(node_of(pv), name_of(pv), "Trash"));

        // Git still applies, and the command changes nothing a second time.
        from_git("node2");
        assert_says(&case.try_type(&format!("{command} --yes")).unwrap(), &["Nothing to do"]);
        assert_eq!(checksums(), old);

        case.kubectl(&format!(
            "localpool restore {} {} --replace --yes",
            name_of(&replaced[0]),
            name_of(&replaced[1])
        ));
        assert_eq!(checksums(), new);
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn a_stateful_sets_replica_gets_its_earlier_data_back() {
    let case = Case::new("again-set");
    case.serve(json!({"backend": "Image", "fsType": "ext4", "trashRetention": "1h"}));
    case.apply(stateful_set(1, &pod("db", &[]), &case.claim("data", "16Mi")));
    case.running("db-0");
    let (checksum, old) = (case.write("db-0", "data"), case.bound("data-db-0"));
    case.all(CLAIM).delete("data-db-0");
    case.all(POD).delete("db-0");
    case.gone(PV, name_of(&old));
    case.running("db-0");
    assert_eq!(case.sh("db-0", "ls -A /data"), "");

    let refusal = case.try_kubectl("localpool restore pvc/data-db-0 --yes").unwrap_err();
    assert_says(&refusal, &["--replace"]);
    // The pod is replaced while the question is open.
    let command = case.advice("sts/db", "kubectl localpool restore");
    let restart =
        "kubectl delete pod db-0 >&2; until kubectl exec db-0 -- true; do sleep 0.2; done";
    case.try_type(&format!("{{ {restart}; echo y; }} | {command}")).unwrap();
    case.running("db-0");
    assert_eq!(case.checksum("db-0", "data"), checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_restored_claim_has_its_annotations_and_its_latest_labels() {
    let case = Case::new("helm-claim");
    case.serve(json!({"trashRetention": "1h"}));
    case.apply(case.claim("data", "4Mi").annotated("meta.helm.sh/release-name", "shop"));
    let (pv, _) = case.with_data("data", "4Mi");
    case.kubectl("label pvc data app.kubernetes.io/managed-by=Helm");
    case.wait(POOL_VOLUME, name_of(&pv), |it| it["spec"].to_string().contains("managed-by"));
    case.remove(CLAIM, "data");
    case.listed(node_of(&pv), name_of(&pv), "Trash");

    case.kubectl("localpool restore pvc/data --yes");
    let claim = case.get(CLAIM, "data");
    assert_eq!(annotation(&claim, "meta.helm.sh/release-name"), "shop");
    assert_eq!(claim["metadata"]["labels"]["app.kubernetes.io/managed-by"], "Helm");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_claim_whose_directory_holds_its_retained_data_is_told_to_restore_that() {
    let case = Case::new("again-pattern");
    case.serve_disk(json!({}), "node1", "ext4", "32M");
    let parameters = json!({"pool": case.name, "pathPattern": "{{ .PVC.Name }}"});
    case.apply(class("again-pattern-retain", parameters).with(json!({"reclaimPolicy": "Retain"})));
    let from_git = || case.apply(claim("db", "again-pattern-retain", "4Mi"));
    from_git();
    let (pv, checksum) = case.with_data("db", "4Mi");
    for is_pv_deleted in [false, true] {
        case.remove(CLAIM, "db");
        let released = || case.kubectl("localpool volumes --pool again-pattern --node node1");
        assert_says(&until("the PV", released, |it| it.contains("released")), &[name_of(&pv)]);
        if is_pv_deleted {
            case.remove(PV, name_of(&pv));
        }
        from_git();
        case.apply(pod("app", &["db"]));
        assert!(!case.state("db", "pending", "ProvisioningFailed").contains("adopt"));
        case.follow_advice("pod/app", "kubectl localpool restore pvc-");
        case.running("app");
        assert_eq!(case.checksum("app", "db"), checksum);
        case.remove(POD, "app");
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn data_that_an_interrupted_replace_waits_for_is_not_purged() {
    let case = Case::new("again-purge");
    case.serve(json!({"trashRetention": "1h"}));
    let (old, checksum) = case.with_data("data", "4Mi");
    case.remove(CLAIM, "data");
    case.listed(node_of(&old), name_of(&old), "Trash");
    case.apply(case.claim("data", "4Mi"));
    // The command cannot get past this pod, which outlasts its deletion.
    case.apply(slow_pod("app", "data"));
    case.running("app");
    let command = case.advice("pvc/data", "kubectl localpool restore");
    let is_leaving = "kubectl get pod app | grep -q Terminating";
    let interrupted = format!(
        "timeout 120 {command} --yes & \
         while kill -0 $! && ! {is_leaving}; do sleep 0.1; done; kill $!"
    );
    case.try_type(&interrupted).unwrap();

    let refusal =
        case.try_kubectl(&format!("localpool purge {} --yes", name_of(&old))).unwrap_err();
    assert_says(&refusal, &["is not erased", "restore --replace"]);
    // The command may end with its container.
    drop(case.try_sh("app", "touch /data/stop"));
    case.try_type(&format!("{command} --yes")).unwrap();
    case.assert_data("data", &checksum);
}
