//! What a user types: kubectl, and commands in pods.

use localpool_sandbox::Run;
use serde_json::Value;

use super::fixture::Case;
use crate::harness::cluster::api::{SANDBOX, items};
use crate::harness::cluster::shell::run_shell;
use crate::harness::wait::until;

impl Case {
    /// Runs a shell command line as a user would type it, with kubectl in this test's namespace.
    /// Returns its stdout and stderr together, as an error if it failed.
    pub fn try_type(&self, line: &str) -> Result<String, String> {
        run_shell(&self.name, line)
    }

    pub fn try_kubectl(&self, arguments: &str) -> Result<String, String> {
        self.try_type(&format!("kubectl {arguments}"))
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.try_kubectl(arguments).unwrap_or_else(|error| panic!("kubectl {arguments}: {error}"))
    }

    /// The faults that `doctor` finds.
    pub fn doctor(&self) -> Vec<Value> {
        let report = self.try_type("kubectl localpool doctor -o json 2>/dev/null || true");
        items(&serde_json::from_str::<Value>(&report.unwrap()).unwrap()["faults"]).to_vec()
    }

    /// The command beginning with `start` that `why` prints for `subject`, once it prints one.
    #[track_caller]
    pub fn advice(&self, subject: &str, start: &str) -> String {
        let find = |answer: &String| {
            let mut commands = answer.split('`').skip(1).step_by(2);
            commands.find(|command| command.starts_with(start)).map(String::from)
        };
        let why = || self.kubectl(&format!("localpool why {subject}"));
        find(&until(&format!("`why` to advise {start}"), why, |it| find(it).is_some())).unwrap()
    }

    /// Types that command as it is printed, and answers yes.
    #[track_caller]
    pub fn follow_advice(&self, subject: &str, start: &str) -> String {
        let command = self.advice(subject, start);
        self.try_type(&format!("yes | {command}"))
            .unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    /// The API server's URL.
    pub fn server(&self) -> String {
        self.kubectl("config view -o 'jsonpath={.clusters[0].cluster.server}'")
    }

    /// Runs kubectl, and prints the command and its output for `cargo sandbox demo`.
    #[track_caller]
    pub fn show(&self, arguments: &str) -> String {
        let output = self.kubectl(arguments);
        println!("$ kubectl {arguments}\n{output}\n");
        output
    }

    /// Runs a shell script in a pod, and returns its stdout.
    pub fn try_sh(&self, pod: &str, script: &str) -> Result<String, String> {
        let mut kubectl = SANDBOX.kubectl();
        kubectl.args(["exec", "--namespace", &self.name, pod, "--", "sh", "-ec", script]);
        kubectl.run().map(|text| text.trim_end().to_owned()).map_err(|error| error.to_string())
    }

    #[track_caller]
    pub fn sh(&self, pod: &str, script: &str) -> String {
        self.try_sh(pod, script).unwrap_or_else(|error| panic!("in pod {pod}: {error}"))
    }

    /// Writes and syncs a MiB of random data in `/<claim>`, and returns its checksum.
    #[track_caller]
    pub fn write(&self, pod: &str, claim: &str) -> String {
        self.sh(pod, &format!("dd if=/dev/urandom of=/{claim}/file bs=64k count=16 conv=fsync"));
        self.checksum(pod, claim)
    }

    #[track_caller]
    pub fn checksum(&self, pod: &str, claim: &str) -> String {
        self.sh(pod, &format!("sha256sum </{claim}/file"))
    }

    /// The size that `df` gives for `/<claim>`.
    #[track_caller]
    pub fn df_mib(&self, pod: &str, claim: &str) -> u64 {
        let script = format!("df -Pm /{claim} | awk 'NR == 2 {{ print $2 }}'");
        self.sh(pod, &script).parse().unwrap()
    }
}
