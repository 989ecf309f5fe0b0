//! `adopt --directory`.

use crate::harness::*;

fn adopt(case: &Case, directory: &str, options: &str) -> Result<String, String> {
    case.try_kubectl(&format!(
        "localpool adopt --directory 'node1:{}/{directory}' {options}",
        case.path
    ))
}

#[test]
#[ignore = "needs the sandbox"]
fn a_directory_becomes_a_volume_that_grows_moves_and_outlasts_its_claim() {
    let case = Case::new("own-files");
    case.serve(json!({}));
    let directory = format!("{}/old data/photos", case.path);
    on(
        "node1",
        &format!(
            "mkdir -p '{directory}'; cd '{directory}'; echo holiday >note; chown -R 7:8 .; chmod 750 ."
        ),
    );
    let listing = || on("node1", &format!("cd '{directory}'; stat -c '%n %a %u %g %i %Y' . *"));
    let before = listing();
    case.apply(pod("app", &["photos"]));
    let options = "--claim photos --size 8Mi";

    assert_says(
        &adopt(&case, "old data/photos", &format!("{options} --dry-run")).unwrap(),
        &["Retain", "fsGroup"],
    );
    assert!(case.get(CLAIM, "photos").is_null());
    adopt(&case, "old data//photos/", &format!("{options} --yes")).unwrap();

    assert_eq!(
        (case.running("app"), case.sh("app", "cat /photos/note")),
        ("node1".into(), "holiday".into())
    );
    assert_eq!(listing(), before);
    assert_says(&adopt(&case, "old data/photos", options).unwrap(), &["Nothing to do"]);
    case.request("photos", "16Mi");
    case.has_capacity("photos", "16Mi");
    case.remove(POD, "app");

    case.kubectl("localpool move pvc/photos --node node2 --yes");
    let pv = case.bound("photos");
    assert_eq!(pv["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    case.remove(CLAIM, "photos");
    case.remove(PV, name_of(&pv));
    case.listed("node2", annotation(&pv, names::COPY), "Released");
    assert_eq!(on("node2", &format!("cat '{}/note'", directory_of(&pv))), "holiday");
}

#[test]
#[ignore = "needs the sandbox"]
fn only_a_real_and_free_directory_is_taken_and_a_refusal_leaves_the_claim_as_it_was() {
    let case = Case::new("not-files");
    case.serve(json!({"backend": "Image"}));
    let taken = case.place("taken", "300Mi", "node1");
    on(
        "node1",
        &format!(
            "cd {0}; mkdir good {0}-outside; echo kept >good/note; touch file; ln -s {0}-outside link",
            case.path
        ),
    );
    case.apply(case.claim("from-git", "8Mi"));
    let rows = [
        ("missing", "no such directory"),
        ("file", "no such directory"),
        ("link", "no such directory"),
        (".localpool", "reserved"),
        ("good/../..", "without .."),
        ("", "a pool's path itself"),
        (annotation(&taken, names::DIRECTORY), "not-files/taken"),
    ];
    for (directory, why) in rows {
        for claim in ["new", "from-git"] {
            let refusal = adopt(&case, directory, &format!("--claim {claim} --size 8Mi --yes"));
            assert_says(&refusal.unwrap_err(), &[why]);
        }
        case.gone(CLAIM, "new");
    }
    let rows = [
        ("--claim taken --size 8Mi", "has the volume"),
        ("--claim from-git --size 4Mi", "at least that"),
        ("--claim new --size 8", "with a unit"),
        ("--claim New_One --size 8Mi", "no claim can be named"),
        ("--size 8Mi", "--claim"),
        ("--claim new --size 8Mi -n typo", "namespace typo"),
    ];
    for (options, why) in rows {
        assert_says(&adopt(&case, "good", &format!("{options} --yes")).unwrap_err(), &[why]);
    }

    assert_says(
        &adopt(&case, "good", "--claim from-git --size 8Mi --yes").unwrap(),
        &["not enforced"],
    );

    case.run("app", &["from-git"]);
    assert_eq!(case.sh("app", "cat /from-git/note"), "kept");
}
