//! Runs shell commands on the host, with a `kubectl` that talks to the sandbox.

use std::process::Command;

use localpool_sandbox::workspace;

use super::api::SANDBOX;

/// Runs `line` at the root of the source tree, with `namespace` as kubectl's default.
/// Returns its stdout and stderr together, as an error if it failed.
pub fn run_shell(namespace: &str, line: &str) -> Result<String, String> {
    let output = shell(namespace, &format!("exec 2>&1; {line}")).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).trim_end().to_owned();
    if output.status.success() { Ok(printed) } else { Err(printed) }
}

fn shell(namespace: &str, line: &str) -> Command {
    let context = SANDBOX.dir().join(format!("tmp/{namespace}.kubeconfig"));
    std::fs::create_dir_all(context.parent().unwrap()).unwrap();
    let mut config = kube::config::Kubeconfig::read_from(SANDBOX.kubeconfig()).unwrap();
    config.contexts[0].context.as_mut().unwrap().namespace = Some(namespace.into());
    std::fs::write(&context, serde_json::to_vec(&config).unwrap()).unwrap();
    let mut command = SANDBOX.command("sh");
    command.env("KUBECONFIG", context).current_dir(workspace()).args(["-ec", line]);
    command
}
