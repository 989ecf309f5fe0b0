//! The plugin in the hands of people who are not cluster admins.

use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn the_role_view_is_enough_for_why_and_volumes_and_shows_no_other_namespace() {
    let case = Case::new("viewer");
    case.serve(json!({}));
    case.apply(stateful_set(1, &pod("db", &[]), &case.claim("data", "4Mi")));
    case.apply(case.claim("big", "1Ei").annotated("localpool.dev/unstick-resiz", "true"));
    case.apply(pod("app", &["big"]));
    let other = case.second_namespace();
    CLAIM.within(&other).apply(&case.claim("secret", "4Mi"));
    case.kubectl("create rolebinding viewers --clusterrole view --group shop-team");
    let as_viewer = |command: &str| {
        case.try_kubectl(&format!("localpool {command} --as ann --as-group shop-team"))
    };
    let (node, message) = (case.running("db-0"), case.state("big", "pending", "NoRoom"));
    case.state("data-db-0", "healthy", "InUse");

    let table = as_viewer("volumes").unwrap();
    assert_says(&table, &["big", "NoRoom", "data-db-0", "healthy", &node]);
    let why = as_viewer("why pod/app").unwrap();
    assert_says(
        &why,
        &["is pending (NoRoom)", &message, "nearest known one is localpool.dev/unstick-resize"],
    );
    assert_says(&as_viewer("why sts/db").unwrap(), &["1 of 1 pods Ready", "data-db-0 is healthy"]);
    assert!(!table.contains("secret") && !why.contains("secret"));

    assert_says(&as_viewer(&format!("volumes -n {other}")).unwrap_err(), &["forbidden"]);
    for command in ["volumes -A", "status", "doctor"] {
        assert_says(&as_viewer(command).unwrap_err(), &["localpool-reader"]);
    }
    assert_says(&case.try_kubectl("localpool volumes --as ann").unwrap_err(), &["forbidden"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn the_role_localpool_reader_reads_everything_and_changes_nothing() {
    let case = Case::new("reader");
    case.serve(json!({"trashRetention": "1h"}));
    let (pv, _) = case.with_data("data", "4Mi");
    let bind = |how: &str| {
        case.kubectl(&format!(
            "create {how} --user bob --dry-run=client -o yaml | kubectl apply -f -"
        ))
    };
    bind("clusterrolebinding readers --clusterrole localpool-reader");
    bind(&format!("rolebinding readers -n {SYSTEM} --role localpool-reader"));
    let as_reader = |command: &str| case.try_kubectl(&format!("localpool {command} --as bob"));

    let on_its_node = || as_reader(&format!("volumes -A --pool reader --node {}", node_of(&pv)));
    let table = until("the use", on_its_node, |it| it.as_ref().is_ok_and(|it| it.contains(" 26%")))
        .unwrap();
    assert_eq!(table.lines().count(), 2, "{table}");
    assert_says(&as_reader("volumes --node none").unwrap(), &["No claims"]);
    assert_says(&as_reader("status reader").unwrap(), &[&case.path, "# is written"]);
    assert_says(&as_reader("why pvc/data").unwrap(), &[&directory_of(&pv)]);
    // Other tests have faults of their own.
    let report = as_reader("doctor -n reader").unwrap_or_else(|report| report);
    assert!(report.contains("Volumes checked") && !report.contains("may not read"), "{report}");

    case.remove(CLAIM, "data");
    case.listed(node_of(&pv), name_of(&pv), "Trash");
    assert_says(&as_reader("purge --trash -n reader --yes").unwrap_err(), &["forbidden"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn the_flags_alone_reach_the_cluster() {
    let case = Case::new("flags");
    case.kubectl("create rolebinding viewers --clusterrole view --serviceaccount flags:default");
    let authority = SANDBOX.dir().join("tmp/flags-ca.crt").display().to_string();
    let read =
        "config view --flatten -o 'jsonpath={.clusters[0].cluster.certificate-authority-data}'";
    case.kubectl(&format!("{read} | base64 -d >{authority}"));
    let (server, token) = (case.server(), case.kubectl("create token default"));
    let with = |flags: &str| {
        case.try_type(&format!("KUBECONFIG=/none kubectl localpool volumes -n flags -s {server} --request-timeout 20 {flags}"))
    };

    for trust in
        [format!("--certificate-authority {authority}"), "--insecure-skip-tls-verify".into()]
    {
        let answer = until("the role", || with(&format!("--token {token} {trust}")), Result::is_ok);
        assert_says(&answer.unwrap(), &["No claims of localpool in namespace flags"]);
    }
    assert_says(&with(&format!("--token {token}")).unwrap_err(), &["certificate"]);
    let other_name =
        format!("--token {token} --certificate-authority {authority} --tls-server-name other");
    assert_says(&with(&other_name).unwrap_err(), &["certificate"]);
    assert_says(&case.try_kubectl("localpool version --cluster nope").unwrap_err(), &["nope"]);
    assert_says(&case.try_kubectl("localpool version --user nope").unwrap_err(), &["nope"]);

    let [certificate, key] = ["client-certificate", "client-key"].map(|flag| {
        let file = SANDBOX.dir().join(format!("tmp/flags-{flag}")).display().to_string();
        let read = format!("config view --raw -o 'jsonpath={{.users[0].user.{flag}-data}}'");
        case.kubectl(&format!("{read} | base64 -d >{file}"));
        format!("--{flag} {file}")
    });
    let trust = format!("--certificate-authority {authority}");
    assert_says(&with(&format!("{trust} {certificate} {key}")).unwrap(), &["No claims"]);

    // The service account may act as this user, and with no UID.
    case.kubectl("create rolebinding ann --clusterrole view --user ann");
    for object in [
        "clusterrole act-as-ann --verb impersonate --resource users --resource-name ann",
        "clusterrolebinding act-as-ann --clusterrole act-as-ann --serviceaccount flags:default",
    ] {
        case.kubectl(&format!("create {object} --dry-run=client -o yaml | kubectl apply -f -"));
    }
    let as_ann = format!("{trust} --token {token} --as ann");
    until("the roles", || with(&as_ann), Result::is_ok).unwrap();
    assert_says(&with(&format!("{as_ann} --as-uid 7")).unwrap_err(), &["forbidden", "uids"]);
}
