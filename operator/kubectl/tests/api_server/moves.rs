//! A cluster that has no VolumeMoves yet, and a user who may not read them.

use serde_json::{Value, json};

use crate::run_plugin;

fn refusal(code: u16) -> Vec<Value> {
    let message = match code {
        403 => "volumemoves.localpool.dev is forbidden: User \"ann\" cannot list them",
        _ => "the server could not find the requested resource",
    };
    vec![json!({"kind": "Status", "status": "Failure", "code": code, "message": message})]
}

fn error_of(arguments: &[&str], items: fn(&str) -> Vec<Value>) -> Option<String> {
    let output = run_plugin(arguments, items);
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into())
}

#[test]
fn only_move_and_drain_need_them() {
    type Server = fn(&str) -> Vec<Value>;
    let servers: [(Server, &str); 2] = [
        (|it| if it.contains("moves?") { refusal(404) } else { Vec::new() }, "upgrade localpool"),
        (|it| if it.contains("moves?") { refusal(403) } else { Vec::new() }, "localpool-mover"),
    ];
    for (server, advice) in servers {
        for command in [&["volumes"][..], &["restore"], &["release", "node1"]] {
            assert_eq!(error_of(command, server), None);
        }
        for command in [["move", "pvc/data"], ["drain", "node1"]] {
            let error = error_of(&command, server).unwrap();
            assert!(error.contains(advice), "{error}");
        }
    }
}

#[test]
fn the_role_in_one_namespace_is_enough_to_move_its_claims() {
    let error = error_of(&["move", "pvc/data"], |request| {
        let is_cluster_wide = request.contains("moves?") && !request.contains("/namespaces/erase/");
        if is_cluster_wide { refusal(403) } else { Vec::new() }
    });
    assert!(error.unwrap().contains("there is no claim erase/data"));
}

#[test]
fn a_flag_that_the_api_server_would_refuse_is_refused_first() {
    let table = [
        (["pvc/data", "--bandwidth=100"], "with a unit"),
        (["pvc/data", "--bandwidth=0Mi"], "with a unit"),
        (["pvc/data", "--path=mnt"], "absolute path"),
        (["pvc/data", "--restart-pods=Some"], "Owned"),
        (["pvc/data", "pod/app"], "write pvc/NAME"),
    ];
    for ([claim, flag], advice) in table {
        let error = error_of(&["move", claim, flag], |_| Vec::new()).unwrap();
        assert!(error.contains(advice), "{error}");
    }
}
