//! Statistics, and what the kernel knows of the operator's processes.

use std::{fmt, time::Duration};

use crate::harness::*;

#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn add(&mut self, value: f64) {
        self.0.push(value);
        self.0.sort_by(f64::total_cmp);
    }

    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    fn p95(&self) -> f64 {
        self.0[(self.0.len() * 95).div_ceil(100) - 1]
    }
}

impl FromIterator<Duration> for Samples {
    fn from_iter<T: IntoIterator<Item = Duration>>(times: T) -> Self {
        let mut samples = Self::default();
        times.into_iter().for_each(|time| samples.add(time.as_secs_f64()));
        samples
    }
}

/// As seconds.
impl fmt::Display for Samples {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:.3} s (p95 {:.3}, n={})", self.median(), self.p95(), self.0.len())
    }
}

/// Runs `work`, and returns the seconds of CPU time that the whole machine has used meanwhile.
pub fn with_cpu_time<T>(work: impl FnOnce() -> T) -> (T, f64) {
    // The first line adds up all cores: user, nice, system, idle, iowait, irq and softirq.
    let busy =
        "awk -v hz=$(getconf CLK_TCK) '{ print ($2+$3+$4+$7+$8) / hz; exit }' OFMT=%.2f /proc/stat";
    let seconds = || on("node1", busy).parse::<f64>().unwrap();
    let before = seconds();
    let outcome = work();
    (outcome, seconds() - before)
}

pub struct Footprint {
    pub resident_mib: f64,
    pub peak_mib: f64,
    pub cpu_seconds: f64,
}

/// The largest among the component's processes.
pub fn footprint(component: &str) -> Footprint {
    let of_pod = |pod: &Value| footprint_on(component, text(&pod["spec"]["nodeName"]));
    let all = pods_of(component).iter().filter_map(of_pod).collect::<Vec<_>>();
    all.into_iter().max_by(|a, b| a.resident_mib.total_cmp(&b.resident_mib)).unwrap()
}

/// That of the component's process on one node, if it is running.
pub fn footprint_on(component: &str, node: &str) -> Option<Footprint> {
    let files = format!("/proc/{}", pid_of(component, node)?);
    let number = |script: &str| on(node, &format!("cd {files}; {script}")).parse::<f64>().unwrap();
    // Its own time in user and kernel mode, and that of the children that have ended.
    let cpu = "awk -v hz=$(getconf CLK_TCK) '{ print ($14 + $15 + $16 + $17) / hz }' stat";
    Some(Footprint {
        resident_mib: number("awk '/^VmRSS/ { print $2 / 1024 }' status"),
        peak_mib: number("awk '/^VmHWM/ { print $2 / 1024 }' status"),
        cpu_seconds: number(cpu),
    })
}
