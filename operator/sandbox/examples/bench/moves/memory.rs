//! The memory of an agent together with the processes that it has started.

use std::{
    fs,
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::harness::*;

const INTERVAL: Duration = Duration::from_millis(100);

/// What the processes of one container hold at one moment.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// Pages that the processes share count once for each.
    pub resident_mib: f64,
    pub processes: usize,
}

/// Samples the agent of one node in the background.
pub struct PeakMeter {
    pub at_rest: Usage,
    stop: Sender<()>,
    sampler: JoinHandle<Usage>,
}

impl PeakMeter {
    pub fn start(node: &str) -> Self {
        let agent = agent_on(node);
        let id = text(&agent["status"]["containerStatuses"][0]["containerID"]);
        let container = id.strip_prefix("containerd://").unwrap().to_owned();
        let at_rest = usage_of(&container);
        assert!(at_rest.processes > 0, "the agent of {node} has no process");

        let (stop, stopped) = channel();
        let sampler = thread::spawn(move || {
            let mut peak = at_rest;
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let now = usage_of(&container);
                assert!(now.processes > 0, "the agent has died");
                if now.resident_mib > peak.resident_mib {
                    peak = now;
                }
            }
            peak
        });
        Self { at_rest, stop, sampler }
    }

    /// Ends the sampling, and returns the largest sample.
    pub fn peak(self) -> Usage {
        drop(self.stop);
        self.sampler.join().unwrap()
    }
}

/// A container's ID is in the name of its cgroup.
fn usage_of(container: &str) -> Usage {
    let resident_kib = |process: fs::DirEntry| {
        let read = |file| fs::read_to_string(process.path().join(file)).ok();
        read("cgroup").filter(|cgroups| cgroups.contains(container))?;
        let status = read("status")?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
        line.split_whitespace().next()?.parse::<f64>().ok()
    };
    let all: Vec<f64> = fs::read_dir("/proc").unwrap().flatten().filter_map(resident_kib).collect();
    Usage { resident_mib: all.iter().sum::<f64>() / 1024.0, processes: all.len() }
}
