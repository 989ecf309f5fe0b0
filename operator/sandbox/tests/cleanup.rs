//! However a sandbox ends, it leaves nothing on the machine and takes nothing of anybody else's.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use localpool_sandbox::{Run, Sandbox};
use tempfile::TempDir;

/// A sandbox in a directory of its own.
struct Trial {
    dir: TempDir,
}

impl Trial {
    fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap() }
    }

    fn cli(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_localpool-sandbox"));
        command.env("LOCALPOOL_SANDBOX_DIR", self.dir.path()).args(words.split(' '));
        command
    }

    fn sandbox(&self) -> Sandbox {
        Sandbox::at(self.dir.path()).unwrap()
    }

    fn on_node(&self, script: &str) -> String {
        self.sandbox().exec("node1").unwrap().args(["sh", "-ec", script]).run().unwrap()
    }

    /// Starts `up`, and returns while the API server is starting.
    fn start_halfway(&self) -> Child {
        let up = self.cli("up --bare --nodes=1").stderr(Stdio::null()).spawn().unwrap();
        eventually("the API server", || self.dir.path().join("logs/kube-apiserver.log").exists());
        up
    }

    /// The host's processes that were told to use this sandbox.
    fn processes(&self) -> Vec<PathBuf> {
        let setting = format!("LOCALPOOL_SANDBOX_DIR={}\0", self.sandbox().dir().display());
        let all = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
        all.filter(|process| read(&process.join("environ")).contains(&setting)).collect()
    }

    fn cgroup_name(&self) -> String {
        let cgroups: String = self.processes().iter().map(|it| read(&it.join("cgroup"))).collect();
        let is_ours = |path: &&str| path.ends_with("/relay");
        cgroups.lines().find(is_ours).unwrap().rsplit('/').nth(1).unwrap().into()
    }

    /// A cgroup cannot be removed while it has a process, nor an anonymous namespace outlive one.
    fn leftovers(&self, cgroup: &str) -> String {
        let found =
            Command::new("find").args(["/sys/fs/cgroup", "-name", cgroup]).output().unwrap();
        let mut left = String::from_utf8(found.stdout).unwrap();
        let dir = self.dir.path().to_str().unwrap();
        left.extend(read(Path::new("/proc/self/mountinfo")).lines().filter(|it| it.contains(dir)));
        let disks = Some(self.dir.path().join("cluster")).filter(|disks| disks.exists());
        left.extend(self.processes().iter().chain(&disks).map(|it| format!("{}\n", it.display())));
        left
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        let _ = self.cli("down").run();
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn eventually(what: &str, done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(120), "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn signal(name: &str, pid: impl ToString) {
    Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &pid.to_string()]).run().unwrap();
}

/// How many loop devices have a backing file with `tag` in its name.
fn attached(tag: &str) -> usize {
    Command::new("losetup")
        .args(["--list", "--output=BACK-FILE"])
        .run()
        .unwrap()
        .matches(tag)
        .count()
}

/// Attaches eight loop devices: on the root, in ext4, btrfs and tmpfs, and one of a deleted file.
fn attach_disks(trial: &Trial, tag: &str) {
    trial.on_node(&format!(
        "cd /mnt
         attach() {{ truncate -s ${{2:-16M}} $1; losetup --find --show $1; }}
         format() {{ mkfs.${{3:-ext4}} -q $1 >/dev/null; mkdir -p $2; mount $1 $2; }}
         attach {tag}-plain
         format $(attach {tag}-outer) outer; attach outer/{tag}-nested
         mkdir -p memory; mount -t tmpfs tmpfs memory
         format $(attach memory/{tag}-volatile) inner; attach inner/{tag}-nested
         rm -f {tag}-btrfs; format $(attach {tag}-btrfs 128M) tree btrfs; attach tree/{tag}-nested
         attach {tag}-deleted; rm {tag}-deleted"
    ));
    assert_eq!(attached(tag), 8);
}

#[test]
#[ignore = "needs root: cargo sandbox test"]
fn stopping_a_node_and_down_remove_what_is_ours_and_nothing_else() {
    let (trial, tag) = (Trial::new(), format!("ours{}", std::process::id()));
    let stranger = tempfile::Builder::new().prefix("stranger").tempfile().unwrap();
    stranger.as_file().set_len(1 << 20).unwrap();
    let device =
        Command::new("losetup").args(["--find", "--show"]).arg(stranger.path()).run().unwrap();
    trial.cli("up --bare --nodes=1").run().unwrap();
    let cgroup = trial.cgroup_name();

    trial.on_node("echo kept >/opt/file");
    attach_disks(&trial, &tag);
    trial.cli("node stop node1").run().unwrap();
    assert_eq!(attached(&tag), 0);
    trial.cli("node start node1").run().unwrap();
    assert_eq!(trial.on_node("cat /opt/file; findmnt /mnt/outer || echo gone"), "kept\ngone\n");

    attach_disks(&trial, &tag);
    trial.cli("down").run().unwrap();
    let strangers = attached(stranger.path().to_str().unwrap());
    Command::new("losetup").args(["--detach", device.trim()]).run().unwrap();
    assert_eq!((attached(&tag), strangers), (0, 1));
    assert_eq!(trial.leftovers(&cgroup), "");
}

#[test]
#[ignore = "needs root: cargo sandbox test"]
fn down_removes_a_disk_that_was_left_frozen() {
    let (trial, tag) = (Trial::new(), format!("frozen{}", std::process::id()));
    trial.cli("up --bare --nodes=1").run().unwrap();
    trial.on_node(&format!(
        "cd /mnt; truncate -s 16M {tag}; mkfs.ext4 -q {tag}; mkdir disk; mount -o loop {tag} disk
         mountpoint -q disk; fsfreeze --freeze disk"
    ));
    assert_eq!(attached(&tag), 1);

    trial.cli("down").run().unwrap();

    assert_eq!(attached(&tag), 0);
}

#[test]
#[ignore = "needs root: cargo sandbox test"]
fn ctrl_c_cleans_up_before_the_command_ends() {
    let trial = Trial::new();
    let mut up = trial.start_halfway();
    let cgroup = trial.cgroup_name();

    signal("INT", up.id());

    assert_eq!(up.wait().unwrap().code(), Some(130));
    assert_eq!(trial.leftovers(&cgroup), "");
}

#[test]
#[ignore = "needs root: cargo sandbox test"]
fn a_killed_run_is_cleaned_up_unasked() {
    let trial = Trial::new();
    let mut up = trial.start_halfway();
    let cgroup = trial.cgroup_name();

    up.kill().unwrap();
    up.wait().unwrap();

    eventually("the clean-up", || trial.leftovers(&cgroup).is_empty());
}

#[test]
#[ignore = "needs root: cargo sandbox test"]
fn down_finds_a_crashed_run_whose_files_are_gone() {
    let trial = Trial::new();
    let mut up = trial.start_halfway();
    let cgroup = trial.cgroup_name();
    // Frozen first, or it would clean up on seeing its step fail.
    signal("STOP", up.id());
    for step in ["SweepAfterLease", "StartControlPlane"] {
        let performs = |process: &PathBuf| read(&process.join("cmdline")).contains(step);
        let process = trial.processes().into_iter().find(performs).unwrap();
        signal("KILL", process.file_name().unwrap().display());
    }
    up.kill().unwrap();
    up.wait().unwrap();
    // etcd is still starting, and may create its data directory during the removal or after it.
    eventually("the removal", || fs::remove_dir_all(trial.dir.path()).is_ok());
    assert_ne!(trial.leftovers(&cgroup), "");
    fs::create_dir_all(trial.dir.path().join("cluster/etcd")).unwrap();

    // A file that the cluster cannot have made still keeps the sandbox out.
    let stranger = trial.dir.path().join("tmp");
    fs::write(&stranger, "precious").unwrap();
    let refusal = trial.cli("down").run().unwrap_err().to_string();
    assert!(refusal.contains("holds other files"), "{refusal}");
    fs::remove_file(stranger).unwrap();

    trial.cli("down").run().unwrap();

    eventually("the clean-up", || trial.leftovers(&cgroup).is_empty());
}
