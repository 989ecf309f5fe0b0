//! The kinds of fault: how each is inflicted, and how an administrator heals it.

use super::storage::{Slot, copy_of};
use crate::harness::*;

/// XFS refuses a request that is too large as a whole, so this takes the room in ever smaller bites.
const FILL: &str = "touch filler
for bite in 256M 16M 1M 64K 4K; do
    while fallocate --offset $(stat -c %s filler) --length $bite filler 2>/dev/null; do :; done
done
test -s filler";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Freeze,
    ShutDown,
    ReadOnly,
    KillController,
    KillAgent,
    /// The agent has been stopped while it had a volume paused.
    KillAgentInPause,
    KillApiServer,
    PowerOff,
    Unmount,
    Fill,
    EmptyRecord,
    CutRecord,
    DeleteRecord,
}

impl Fault {
    /// These leave a disk mounted and of no use.
    pub const OF_SICK_DISKS: [Self; 3] = [Self::Freeze, Self::ShutDown, Self::ReadOnly];
    pub const OTHERS: [Self; 9] = [
        Self::KillController,
        Self::KillAgent,
        Self::KillApiServer,
        Self::PowerOff,
        Self::Unmount,
        Self::Fill,
        Self::EmptyRecord,
        Self::CutRecord,
        Self::DeleteRecord,
    ];

    pub fn any(rng: &mut fastrand::Rng) -> Self {
        rng.choice([&Self::OF_SICK_DISKS[..], &Self::OTHERS].concat()).unwrap()
    }

    pub fn damages_a_record(self) -> bool {
        matches!(self, Self::EmptyRecord | Self::CutRecord | Self::DeleteRecord)
    }

    pub fn choose_slot(self, rng: &mut fastrand::Rng) -> Slot {
        match self {
            Self::ReadOnly => Slot::Second,
            _ => rng.choice(Slot::BOTH).unwrap(),
        }
    }

    /// A fault of a node or a process takes only the node from `disk`, if anything. `victim` is a PV
    /// on the disk, which damage to a record needs.
    pub fn inflict(self, disk: &Disk, victim: Option<&Value>) {
        let Disk { node, path } = disk;
        match self {
            Self::Freeze => disk.freeze(),
            Self::ShutDown => disk.shut_down(),
            Self::ReadOnly => disk.remount("ro"),
            Self::KillController => pods_of("controller").iter().for_each(kill),
            Self::KillAgent | Self::KillAgentInPause => kill(&agent_on(node)),
            Self::KillApiServer => {
                SANDBOX.stop_apiserver().unwrap();
                SANDBOX.start_apiserver().unwrap();
            }
            Self::PowerOff => SANDBOX.stop_node(node).unwrap(),
            Self::Unmount => drop(on(node, &format!("mountpoint -q {path}; umount --lazy {path}"))),
            Self::Fill => drop(on(node, &format!("mountpoint -q {path}; cd {path}; {FILL}"))),
            Self::EmptyRecord => damage_a_record(disk, victim.unwrap(), "truncate --size=0"),
            Self::CutRecord => damage_a_record(disk, victim.unwrap(), "truncate --size=100"),
            Self::DeleteRecord => damage_a_record(disk, victim.unwrap(), "rm"),
        }
    }

    pub fn heal(self, disk: &Disk, case: &Case) {
        let Disk { node, path } = disk;
        match self {
            Self::Freeze => disk.thaw(),
            // Pods hold the dead filesystem, so mounting it again takes a reboot.
            Self::ShutDown => {
                SANDBOX.stop_node(node).unwrap();
                SANDBOX.start_node(node).unwrap();
            }
            Self::ReadOnly => disk.remount("rw"),
            Self::KillController
            | Self::KillAgent
            | Self::KillAgentInPause
            | Self::KillApiServer => {}
            Self::PowerOff => SANDBOX.start_node(node).unwrap(),
            Self::Unmount => disk.mount(),
            // Without the sync, a shutdown of the disk would bring the file back.
            Self::Fill => drop(on(node, &format!("rm {path}/filler; sync --file-system {path}"))),
            Self::EmptyRecord | Self::CutRecord | Self::DeleteRecord => {
                // The agent may not be back from an earlier fault yet.
                let mend = || case.try_kubectl(&format!("localpool mend {node}:{path} --yes"));
                until("the record to be mended", mend, Result::is_ok).unwrap();
            }
        }
    }
}

/// With SIGKILL, and its pod too, so that kubelet's back-off does not grow.
fn kill(pod: &Value) {
    let component = text(&pod["metadata"]["labels"]["app.kubernetes.io/component"]);
    if let Some(process) = pid_of(component, text(&pod["spec"]["nodeName"])) {
        drop(try_on(text(&pod["spec"]["nodeName"]), &format!("kill -KILL {process}")));
    }
    if !pod.is_null() {
        drop(POD.within(SYSTEM).kill(name_of(pod)));
    }
}

/// Runs `command` on the record of the copy that a PV names.
fn damage_a_record(disk: &Disk, pv: &Value, command: &str) {
    let record = format!("{}/.localpool/volumes/{}.json", disk.path, copy_of(pv));
    on(&disk.node, &format!("test -s {record}; {command} {record}"));
}
